"""Writing GraphML, for tools that draw and analyse graphs. Tables become JSON text."""

import json
from io import BytesIO
from typing import Any

import networkx
import numpy as np

from mrfsolve.errors import InputError
from mrfsolve.formats.results import array_as_json
from mrfsolve.formats.writers.listing import check_entries
from mrfsolve.model.factors import table_sizes
from mrfsolve.model.model import Model


def write_graphml(model: Model) -> bytes:
    """An edge runs from the node that holds its table's rows. A larger factor is a node, with an edge for each axis."""
    check_entries(table_sizes(model.flat).sum())
    given = model.graph
    graph = networkx.DiGraph(constant=float(model.constant), ceiling=float(model.ceiling))
    for node, attributes in given.nodes(data=True):
        graph.add_node(_name(node), kind="node", unary=_as_json(attributes["unary"]))
        if "labels" in attributes:
            graph.nodes[_name(node)]["labels"] = _as_json(np.array(attributes["labels"], str))
    for node, label in given.graph["evidence"].items():
        graph.nodes[_name(node)]["observed"] = _name(label)
    for _, _, attributes in given.edges(data=True):
        graph.add_edge(*map(_name, attributes["nodes"]), pairwise=_as_json(attributes["pairwise"]))
    for number, factor in enumerate(given.graph["factors"]):
        name = f"factor {number}"
        while name in graph:
            name += "'"
        graph.add_node(name, kind="factor", table=_as_json(factor["table"]))
        graph.add_edges_from((name, _name(node), {"axis": axis}) for axis, node in enumerate(factor["nodes"]))
    stream = BytesIO()
    networkx.write_graphml_xml(graph, stream, named_key_ids=True)
    return stream.getvalue()


def _name(given: object) -> str:
    if not str(given).isprintable():
        raise InputError(f"XML cannot hold the name {str(given)!r}")
    return str(given)


def _as_json(values: Any) -> str:
    return json.dumps(values.tolist()) if values.dtype.kind == "U" else array_as_json(values).decode()
