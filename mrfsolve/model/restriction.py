"""A smaller model: some nodes, with some of their labels. It keeps the energy of every labelling it has."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mrfsolve.kernels import Array, kernel, sized_for, step
from mrfsolve.kernels.arithmetic import mix
from mrfsolve.model.assembly import assemble, square_sides
from mrfsolve.model.factors import FactorGraph, Factors, table_sizes
from mrfsolve.model.indexing import frozen, reduce_rows, row_members, starts_of
from mrfsolve.model.limits import MAX_ARITY
from mrfsolve.model.model import Model
from mrfsolve.model.terms import TABLE, Tables


@dataclass(frozen=True, eq=False)
class Restriction:
    model: Model
    nodes: Array  # the larger model's node for each node here
    places: Array  # the larger model's flat label index for each flat label here
    label_of: Array  # the same, counted from its node's first label
    fixed_nodes: Array  # nodes left with one label, and so left out
    fixed_labels: Array
    slack = 0.0

    def lift(self, labelling: Array, into: Array) -> None:
        into[self.fixed_nodes] = self.fixed_labels
        into[self.nodes] = self.label_of[starts_of(self.model.labels)[:-1] + labelling]

    def spread(self, values: Array, at_fixed: float, into: Array, label_start: Array) -> None:
        """Put a value for each label here in its place among the larger model's labels."""
        into[self.places] = values
        into[label_start[self.fixed_nodes] + self.fixed_labels] = at_fixed

    def project(self, labelling: Array) -> Array:
        """The larger model's labelling here; a label that was dropped becomes label 0."""
        owner = np.repeat(np.arange(len(self.nodes)), self.model.labels)
        kept = np.flatnonzero(self.label_of == labelling[self.nodes][owner])
        projected = np.zeros(len(self.nodes), np.int32)
        projected[owner[kept]] = kept - starts_of(self.model.labels)[owner[kept]]
        return projected


class _Kept(NamedTuple):
    position: Array  # (N,) each node's row below; set only for the nodes taken
    start: Array  # each taken node's kept labels
    label: Array
    renumbered: Array  # each taken node's number in the smaller model; -1 if it is fixed


def restrict(
    model: Model, keep: Array | None = None, nodes: Array | None = None, factors: Array | None = None
) -> Restriction:
    """Keep the labels flagged in `keep`, at least one a node. Factors on the same nodes become one.

    `nodes` and `factors` select a part, whose factors must lie within its nodes; the constant is left out.
    """
    graph = model.flat
    constant = model.constant if nodes is None else 0.0
    nodes = np.arange(model.node_count) if nodes is None else nodes
    factors = np.arange(len(graph.term)) if factors is None else factors

    places = row_members(graph.label_start, nodes)
    counts = graph.labels[nodes]
    if keep is not None:
        counts = reduce_rows(np.add, keep[places].astype(np.int64), starts_of(counts))
        places = places[keep[places]]
    free = counts > 1
    kept = _Kept(
        np.empty(model.node_count, np.int64),
        starts_of(counts),
        places - np.repeat(graph.label_start[nodes], counts),
        np.where(free, np.cumsum(free) - 1, -1),
    )
    kept.position[nodes] = np.arange(len(nodes))

    with sized_for(4 * table_sizes(graph).sum() if model.size < 10_000 else np.inf):
        smaller = _restrict_factors(graph, factors, kept, counts[free])
    open_label = np.repeat(free, counts)
    unary = smaller.unary + graph.unary[places[open_label]]
    constant = math.fsum([constant, smaller.constant, *graph.unary[places[~open_label]].tolist()])
    smaller = replace(smaller, unary=frozen(unary), constant=constant)
    return Restriction(
        smaller,
        nodes[free],
        places[open_label],
        kept.label[open_label],
        nodes[~free],
        kept.label[~open_label],
    )


def _restrict_factors(graph: FactorGraph, factors: Array, kept: _Kept, labels: Array) -> Model:
    slot_count = (graph.scope_start[factors + 1] - graph.scope_start[factors]).sum()
    start, scope = np.zeros(len(factors) + 1, np.int64), np.empty(slot_count, np.int64)
    target_of, whole_source = np.empty((2, len(factors)), np.int64)
    seen = np.full(2 << len(factors).bit_length(), -1)
    count = _group(graph, factors, kept, start, scope, seen, target_of, whole_source)
    start, scope, whole_source = start[: count + 1], scope[: start[count]], whole_source[:count]

    # A factor that lost nothing and met no other keeps its term, so that sharing and formulas survive.
    intact = whole_source >= 0
    old_terms, old_table = np.unique(graph.term[whole_source[intact]], return_inverse=True)
    sides = square_sides(labels, start, scope)
    old_sides = np.zeros(len(old_terms), np.int64)
    old_sides[old_table] = np.where(graph.terms.form[old_terms[old_table]] == TABLE, 0, -sides[intact])

    sizes = np.ones(count, np.int64)
    joint = np.diff(start) > 0
    sizes[joint] = np.multiply.reduceat(labels[scope], start[:-1][joint]) if len(scope) else 1
    new_start = starts_of(np.where(intact, 0, sizes))
    values = np.zeros(new_start[-1])
    _accumulate(
        graph, factors, kept, target_of, start, scope, new_start, values, np.zeros((3, MAX_ARITY), np.int64)
    )

    tables = Tables(
        np.concatenate([values, graph.terms.values[row_members(graph.terms.start, old_terms)]]),
        starts_of(np.concatenate([np.diff(new_start), np.diff(graph.terms.start)[old_terms]])),
        np.concatenate([sides, old_sides]),
    )
    table, weight = np.arange(count), np.ones(count)
    table[intact], weight[intact] = count + old_table, graph.weight[whole_source[intact]]
    return assemble(labels, Factors(start, scope, table, weight), tables)


@kernel
def _group(
    graph: FactorGraph,
    factors: Array,
    kept: _Kept,
    start: Array,
    scope: Array,
    seen: Array,
    target_of: Array,
    whole_source: Array,
) -> int:
    """List the distinct sets of free nodes. whole_source is a target's one unchanged factor, or -1."""
    count = 0
    for position in range(len(factors)):
        factor = factors[position]
        end, code, unchanged = start[count], 0, True
        for slot in range(graph.scope_start[factor], graph.scope_start[factor + 1]):
            row = kept.position[graph.scope[slot]]
            unchanged &= 1 < kept.start[row + 1] - kept.start[row] == graph.labels[graph.scope[slot]]
            if kept.renumbered[row] >= 0:
                scope[end] = kept.renumbered[row]
                code ^= mix(scope[end] + 1)
                end += 1
        start[count + 1] = end
        bucket = code & (len(seen) - 1)
        while seen[bucket] >= 0 and not _same_nodes(start, scope, seen[bucket], count):
            bucket = (bucket + 1) & (len(seen) - 1)
        if seen[bucket] < 0 or end == start[count]:  # constants stay apart, to be summed accurately
            seen[bucket] = count
            whole_source[count] = factor if unchanged else -1
            count += 1
        else:
            whole_source[seen[bucket]] = -1
        target_of[position] = seen[bucket]
    return count


@step
def _same_nodes(start: Array, scope: Array, first: int, second: int) -> bool:
    matches = 0
    for one in range(start[first], start[first + 1]):
        for other in range(start[second], start[second + 1]):
            matches += 1 if scope[one] == scope[other] else 0
    return matches == start[first + 1] - start[first] == start[second + 1] - start[second]


@kernel
def _accumulate(
    graph: FactorGraph,
    factors: Array,
    kept: _Kept,
    target_of: Array,
    start: Array,
    scope: Array,
    table_start: Array,
    values: Array,
    axes: Array,
) -> None:
    """Add each changed factor's kept entries to its target's table."""
    for position in range(len(factors)):
        factor, target = factors[position], target_of[position]
        table = values[table_start[target] : table_start[target + 1]]
        if len(table):
            nodes = scope[start[target] : start[target + 1]]
            base = _align(graph, factor, kept, nodes, axes[0], axes[1])
            _add_entries(graph.terms.values, base, graph.weight[factor], kept, len(nodes), axes, table)


@step
def _align(graph: FactorGraph, factor: int, kept: _Kept, nodes: Array, rows: Array, strides: Array) -> int:
    """Find the factor's row and stride on each of the target's axes, and its entry for the fixed nodes."""
    base = graph.origin[factor]
    for slot in range(graph.scope_start[factor], graph.scope_start[factor + 1]):
        row = kept.position[graph.scope[slot]]
        if kept.renumbered[row] < 0:
            base += graph.stride[slot] * kept.label[kept.start[row]]
        for axis in range(len(nodes)):
            if nodes[axis] == kept.renumbered[row]:
                rows[axis], strides[axis] = row, graph.stride[slot]
    return base


@step
def _add_entries(
    source: Array, base: int, weight: float, kept: _Kept, arity: int, axes: Array, table: Array
) -> None:
    if arity == 0:
        table[0] += weight * source[base]
        return
    rows, strides, digits = axes[0], axes[1], axes[2]
    last = kept.label[kept.start[rows[arity - 1]] : kept.start[rows[arity - 1] + 1]]
    for first in range(0, len(table), len(last)):
        entry = base
        for axis in range(arity - 1):
            entry += strides[axis] * kept.label[kept.start[rows[axis]] + digits[axis]]
        for column in range(len(last)):
            table[first + column] += weight * source[entry + strides[arity - 1] * last[column]]
        for axis in range(arity - 2, -1, -1):
            digits[axis] += 1
            if digits[axis] < kept.start[rows[axis] + 1] - kept.start[rows[axis]]:
                break
            digits[axis] = 0
