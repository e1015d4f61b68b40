"""A tree of cliques, each eliminating one node, and the two passes over it."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mrfsolve.kernels import Array, kernel, sized_for, step
from mrfsolve.kernels.arithmetic import fill, position_of_least
from mrfsolve.model.factors import FactorGraph
from mrfsolve.model.indexing import reduce_rows, row_members, starts_of
from mrfsolve.solvers.elimination.contraction import Program, Tables, contract, new_workspace
from mrfsolve.solvers.elimination.ordering import Ordering
from mrfsolve.solvers.run import SLICE


class Cliques(NamedTuple):
    """Children come before their parents. A clique is its node and its separator."""

    node: Array  # (C,)
    separator_start: Array  # (C + 1,)
    separators: Array  # in the order of elimination
    parent: Array  # (C,) -1 if no clique takes its message
    owner: Array  # (N + F,) the clique that takes each unary and each factor, or -1


def cliques_of(graph: FactorGraph, ordering: Ordering) -> Cliques:
    count, starts = len(ordering.order), ordering.separator_start
    rows = np.repeat(np.arange(count), np.diff(starts))
    separators = ordering.separators[
        np.argsort(rows * 2 * len(graph.labels) + ordering.position[ordering.separators])
    ]
    parent = np.full(count, count)
    joined = np.diff(starts) > 0
    parent[joined] = ordering.position[separators[starts[:-1][joined]]]
    owner = np.append(
        ordering.position, reduce_rows(np.minimum, ordering.position[graph.scope], graph.scope_start)
    )
    return Cliques(
        ordering.order,
        starts,
        separators,
        np.where(parent < count, parent, -1),
        np.where(owner < count, owner, -1),
    )


def memory_of(graph: FactorGraph, ordering: Ordering, passes: int) -> float:
    entries = passes * (ordering.message_sizes.sum() + len(graph.unary)) + len(graph.terms.values)
    return 8 * entries + 100 * (len(ordering.separators) + len(graph.scope) + 3 * len(graph.labels))


class Buckets:
    """The tables are numbered: unaries, factors, then for each clique its message in, that message negated,
    its parent's belief on the separator, and its own node's belief."""

    def __init__(self, graph: FactorGraph, cliques: Cliques, passes: int) -> None:
        self.graph = graph
        self.cliques = cliques
        count = len(cliques.node)
        self.messages, self._negated, self._from_parent, self._node_beliefs = len(cliques.owner) + np.arange(
            4 * count
        ).reshape(4, count)
        strides, self.sizes = np.empty_like(cliques.separators), np.empty(count, np.int64)
        with sized_for(len(strides) + count):
            _row_major(graph.labels, cliques.separator_start, cliques.separators, strides, self.sizes)
        self.tables = self._lay_out_tables(strides, passes)
        self._roots = np.flatnonzero(np.diff(cliques.separator_start) == 0)
        taken, children = np.flatnonzero(cliques.owner >= 0), np.flatnonzero(cliques.parent >= 0)
        self._children = children
        self._inputs = (
            np.append(cliques.owner[taken], cliques.parent[children]),
            np.append(taken, self.messages[children]),
        )
        self.inward = self._program(np.arange(count), [self._inputs], [(np.arange(count), self.messages)])

    def pass_inward(self, should_stop: Callable[[], bool]) -> float | None:
        """The sum of the roots' messages, or None if stopped."""
        if not self._run(self.inward, should_stop):
            return None
        roots = self.tables.store[self.tables.origin[self.messages[self._roots]]]
        return math.fsum(roots.tolist())

    def pass_outward(self, total: float, should_stop: Callable[[], bool]) -> Array | None:
        """The min-marginals, flat, given the optimum; None if stopped."""
        every, tables = np.arange(len(self.cliques.node)), self.tables
        tables.store[tables.origin[self._from_parent[self._roots]]] = total
        inputs = [self._inputs, (every, self._negated), (every, self._from_parent)]
        outputs = [
            (self.cliques.parent[self._children], self._from_parent[self._children]),
            (every, self._node_beliefs),
        ]
        if not self._run(self._program(every[::-1], inputs, outputs), should_stop):
            return None
        return tables.store[len(tables.store) - len(self.graph.unary) :].copy()

    def decode(self, labelling: Array) -> None:
        """Fill in the best labels of the eliminated nodes, given those of any others."""
        with sized_for(10 * len(self.inward.operands)):
            _decode(self.inward, self.tables, labelling, np.empty(self.graph.labels.max(initial=1)))

    def _run(self, program: Program, should_stop: Callable[[], bool]) -> bool:
        room, place, stop = new_workspace(program), (0, 0), len(program.output_start)
        with sized_for(
            4 * float(self.sizes @ self.graph.labels[self.cliques.node]) + 10 * len(program.operands)
        ):
            while (place := contract(program, self.tables, room, *place, stop, 8 * SLICE))[0] < stop:
                if should_stop():
                    return False
        return True

    def _lay_out_tables(self, strides: Array, passes: int) -> Tables:
        graph, cliques = self.graph, self.cliques
        nodes, count = len(graph.labels), len(cliques.node)
        given = len(graph.unary) + len(graph.terms.values)
        starts = given + starts_of(np.tile(self.sizes, 2))
        store = np.empty(starts[count] if passes == 1 else starts[-1] + len(graph.unary))
        np.concatenate([graph.unary, graph.terms.values], out=store[:given])
        origins = [graph.label_start[:-1], len(graph.unary) + graph.origin, starts[:count], starts[:-1]]
        arities = [
            np.ones(nodes, np.int64),
            np.diff(graph.scope_start),
            *[np.diff(cliques.separator_start)] * 3,
        ]
        return Tables(
            store=store,
            origin=np.concatenate([*origins, starts[-1] + graph.label_start[cliques.node]]),
            weight=np.concatenate([np.ones(nodes), graph.weight, np.repeat([1.0, -1.0, 1.0, 1.0], count)]),
            start=starts_of(np.concatenate([*arities, np.ones(count, np.int64)])),
            nodes=np.concatenate([np.arange(nodes), graph.scope, *[cliques.separators] * 3, cliques.node]),
            strides=np.concatenate(
                [np.ones(nodes, np.int64), graph.stride, *[strides] * 3, np.ones(count, np.int64)]
            ),
        )

    def _program(
        self, sequence: Array, inputs: list[tuple[Array, Array]], outputs: list[tuple[Array, Array]]
    ) -> Program:
        """One contraction for each clique in the sequence. Operands are given as (cliques, tables)."""
        cliques, count = self.cliques, len(sequence)
        turn = np.empty(count, np.int64)
        turn[sequence] = np.arange(count)
        owners = turn[np.concatenate([owner for owner, _ in inputs + outputs])]
        operands = np.concatenate([tables for _, tables in inputs + outputs])[
            np.argsort(owners, kind="stable")
        ]
        operand_start = starts_of(np.bincount(owners, minlength=count))
        input_counts = np.bincount(owners[: sum(len(owner) for owner, _ in inputs)], minlength=count)
        widths = np.diff(cliques.separator_start)[sequence]
        axes = cliques.separators[row_members(cliques.separator_start, sequence)]
        axes = np.insert(axes, starts_of(widths)[:-1], cliques.node[sequence])
        return Program(
            self.graph.labels,
            starts_of(widths + 1),
            axes,
            operand_start,
            operand_start[:-1] + input_counts,
            operands,
        )


@kernel
def _row_major(labels: Array, starts: Array, nodes: Array, strides: Array, sizes: Array) -> None:
    for table in range(len(sizes)):
        sizes[table] = 1
        for member in range(starts[table + 1] - 1, starts[table] - 1, -1):
            strides[member] = sizes[table]
            sizes[table] *= labels[nodes[member]]


@step
def add_along(tables: Tables, table: int, node: int, labelling: Array, costs: Array) -> None:
    """Add the table's entry for each of the node's labels, with its other nodes at their labels."""
    entry, stride = tables.origin[table], 0
    for member in range(tables.start[table], tables.start[table + 1]):
        if tables.nodes[member] == node:
            stride = tables.strides[member]
        else:
            entry += tables.strides[member] * labelling[tables.nodes[member]]
    for label in range(len(costs)):
        costs[label] += tables.weight[table] * tables.store[entry + stride * label]


@kernel
def _decode(program: Program, tables: Tables, labelling: Array, room: Array) -> None:
    previous = -1
    for clique in range(len(program.output_start) - 1, -1, -1):
        node = program.axes[program.axis_start[clique]]
        costs = room[: program.labels[node]]
        if node != previous:  # mini-buckets give one node several cliques in a row
            fill(costs, 0.0)
        for table in program.operands[program.operand_start[clique] : program.output_start[clique]]:
            add_along(tables, table, node, labelling, costs)
        labelling[node], previous = position_of_least(costs), node
