"""A Model as a networkx graph, and back."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import networkx
import numpy as np

from mrfsolve.errors import InputError
from mrfsolve.kernels import Array
from mrfsolve.model.arrays import numbers
from mrfsolve.model.builder import BadFactor, ModelBuilder
from mrfsolve.model.indexing import starts_of
from mrfsolve.model.model import Model
from mrfsolve.resources import without_collection


@without_collection()
def graph_from_model(model: Model) -> networkx.Graph:
    graph = networkx.Graph(factors=[], constant=model.constant, ceiling=model.ceiling)
    graph.graph["evidence"] = {
        model.node_name(node): model.label_name(node, label) for node, label in model.evidence.items()
    }
    for node, (first, end) in enumerate(pairwise(starts_of(model.labels).tolist())):
        if model.mask is None or model.mask[node]:
            graph.add_node(model.node_name(node), unary=model.unary[first:end])
            if model.names and model.names.labels[node] is not None:
                graph.nodes[model.node_name(node)]["labels"] = model.names.labels[node]
    _add_factors(graph, model)
    return graph


def _add_factors(graph: networkx.Graph, model: Model) -> None:
    factors, labels, members = model.factors, model.labels.tolist(), model.factors.nodes.tolist()
    tables: dict[Hashable, Array] = {}
    for (first, end), term, weight in zip(
        pairwise(factors.start.tolist()), factors.term.tolist(), factors.weight.tolist(), strict=True
    ):
        nodes = tuple([model.node_name(node) for node in members[first:end]])
        shape = tuple([labels[node] for node in members[first:end]])
        table = tables.get((term, weight, shape))
        if table is None:
            table = model.terms.table(term, shape)
            table = tables[term, weight, shape] = table if weight == 1 else weight * table
            table.flags.writeable = False  # edges share it
        if len(nodes) > 2:
            graph.graph["factors"].append({"nodes": nodes, "table": table})
        elif (edge := graph.get_edge_data(*nodes)) is None:
            graph.add_edge(*nodes, nodes=nodes, pairwise=table)
        else:
            edge["pairwise"] = edge["pairwise"] + (table if edge["nodes"] == nodes else table.T)


@without_collection()
def model_from_graph(graph: networkx.Graph) -> Model:
    reader = _GraphReader(graph.is_directed())
    place: tuple[str, object] = ("graph", "attributes")
    try:
        for name, attributes in graph.nodes(data=True):
            place = ("node", name)
            reader.add_node(name, attributes, place)
        for first, second, attributes in graph.edges(data=True):
            place = ("edge", (first, second))
            reader.add_edge(first, second, attributes, place)
        for number, factor in enumerate(graph.graph.get("factors", ())):
            place = ("factor", number)
            reader.add_factor(factor, place)
        place = ("graph attribute", "constant")
        reader.builder.add_table([], numbers(graph.graph.get("constant", 0.0), "it"), place)
        place = ("graph attribute", "ceiling")
        ceiling = numbers(graph.graph.get("ceiling", np.inf), "it")
        if ceiling.ndim or np.isnan(ceiling):
            raise InputError("it must be one number")
        place = ("graph attribute", "evidence")
        return replace(reader.builder.build(), ceiling=float(ceiling)).with_evidence(graph.graph.get("evidence", {}))
    except InputError as error:
        kind, which = error.place if isinstance(error, BadFactor) else place
        raise InputError(f"{kind} {which!r}: {error}") from None


class _GraphReader:
    def __init__(self, directed: bool) -> None:
        self.builder = ModelBuilder()
        self._directed = directed
        self._arrays: dict[int, tuple[Array, object]] = {}  # by the id of the attribute, which is kept alive
        self._symmetric: set[int] = set()

    def add_node(self, name: Hashable, attributes: Mapping[str, Any], place: object) -> None:
        labels = attributes.get("labels")
        if "unary" not in attributes and labels is None:
            raise InputError("it has no `unary` attribute")
        unary: Any = self._array(attributes, "unary") if "unary" in attributes else None
        if labels is None:
            labels = np.size(unary)
        node = self.builder.add_node(name, int(labels) if isinstance(labels, int | np.integer) else list(labels))
        if unary is not None:
            self.builder.add_table([node], unary, place)

    def add_edge(self, first: Hashable, second: Hashable, attributes: Mapping[str, Any], place: object) -> None:
        table = self._array(attributes, "pairwise")
        nodes = tuple(attributes.get("nodes", (first, second)))
        if nodes != (first, second) and nodes != (second, first):
            raise InputError(f"its `nodes` attribute is {nodes!r}, which is not this edge")
        if not (self._directed or "nodes" in attributes or id(table) in self._symmetric):
            if not np.array_equal(table, table.T, equal_nan=True):
                raise InputError("its table is not symmetric, so it needs the attribute nodes=(first, second)")
            self._symmetric.add(id(table))
        self.builder.add_table(self.builder.scope_of(nodes), table, place)

    def add_factor(self, factor: Mapping[str, Any], place: object) -> None:
        if not isinstance(factor, Mapping) or "nodes" not in factor:
            raise InputError("it must be a dict with `nodes` and `table`")
        self.builder.add_table(self.builder.scope_of(factor["nodes"]), self._array(factor, "table"), place)

    def _array(self, attributes: Mapping[str, Any], key: str) -> Array:
        if key not in attributes:
            raise InputError(f"it has no `{key}` attribute")
        given = attributes[key]
        if id(given) not in self._arrays:
            self._arrays[id(given)] = numbers(given, key), given
        return self._arrays[id(given)][0]
