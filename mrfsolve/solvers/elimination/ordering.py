"""Choosing an elimination order: the best of several greedy ones, tried for as long as they pay."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np

from mrfsolve.kernels import Array, sized_for
from mrfsolve.model.factors import FactorGraph
from mrfsolve.model.indexing import starts_of
from mrfsolve.model.structure import traverse
from mrfsolve.solvers.elimination import triangulation
from mrfsolve.solvers.elimination.triangulation import ELIMINATED, STEPS, Rule, new_moral, triangulate
from mrfsolve.solvers.run import SLICE

ENTRIES_PER_STEP = 3  # table entries that can be processed in the time of one step of ordering
ORDERING_SHARE = 0.3  # of the elimination's work that may go into finding a better order


@dataclass(frozen=True, eq=False)
class Ordering:
    """Nodes too wide to eliminate are left out of `order`."""

    labels: Array  # (N,)
    order: Array
    separator_start: Array  # beside `order`
    separators: Array  # each node's neighbours when it is eliminated
    steps: int  # spent on finding this order

    @property
    def left_over(self) -> int:
        return len(self.labels) - len(self.order)

    @cached_property
    def position(self) -> Array:
        """(N,) each node's place in the order; nodes left over come after all the others."""
        position = len(self.order) + np.arange(len(self.labels))
        position[self.order] = np.arange(len(self.order))
        return position

    @cached_property
    def message_sizes(self) -> Array:
        """The entries of each separator's table, as floats."""
        logs = np.append(0.0, np.cumsum(np.log2(self.labels[self.separators])))
        return np.exp2(np.minimum(np.diff(logs[self.separator_start]), 900))

    @cached_property
    def work(self) -> float:
        """The entries of all the cliques' tables."""
        return float(np.sum(self.message_sizes * self.labels[self.order]))

    @property
    def width(self) -> int:
        return int(np.diff(self.separator_start).max(initial=0))


def best_ordering(
    graph: FactorGraph,
    should_stop: Callable[[], bool],
    seed: int = 0,
    size_limit: float = math.inf,
    effort: float = 3e7,
    kept: Array | None = None,
) -> Ordering:
    """No clique gets more than `size_limit` entries. The nodes flagged in `kept` are not eliminated.

    The first order is finished unless `should_stop` says so; others are tried within `effort` steps.
    """
    best, spent = None, 0
    for rule in _rules(graph, seed, math.log(size_limit) + 1e-6):
        if kept is not None:
            rule = rule._replace(bias=np.where(kept, np.inf, rule.bias))
        if best is not None and best.left_over == 0:
            rule = rule._replace(log_size_limit=min(rule.log_size_limit, math.log(best.work + 1)))
        found = order_by(graph, rule, should_stop)
        spent += found.steps + 5_000
        if best is None or (found.left_over, found.work) < (best.left_over, best.work):
            best = found
        complete = best.left_over == (0 if kept is None else kept.sum())
        worth = ORDERING_SHARE * best.work / ENTRIES_PER_STEP if complete else effort
        if spent + found.steps > min(worth, effort) or should_stop():
            break
    assert best is not None
    return best


def order_by(graph: FactorGraph, rule: Rule, should_stop: Callable[[], bool]) -> Ordering:
    arity = np.diff(graph.scope_start)
    edge_room = int(arity @ (arity - 1)) + 4 * len(graph.labels) + 16
    outcome = triangulation.OUT_OF_ROOM
    with sized_for(20 * edge_room):
        while outcome == triangulation.OUT_OF_ROOM:
            moral, heap = new_moral(graph, edge_room)
            edge_room *= 4
            outcome = triangulate(graph.scope_start, graph.scope, rule, moral, heap, SLICE // 4)
            while outcome == triangulation.RUNNING and not should_stop():
                outcome = triangulate(graph.scope_start, graph.scope, rule, moral, heap, SLICE // 4)
    done = moral.counts[ELIMINATED]
    starts = moral.separator_start[: done + 1]
    return Ordering(
        graph.labels, moral.order[:done], starts, moral.separators[: starts[-1]], int(moral.counts[STEPS])
    )


def min_fill_rule(nodes: int, log_size_limit: float) -> Rule:
    return Rule(np.ones(nodes), np.ones(nodes), 1e-3, np.zeros(nodes), log_size_limit)


def rule_for_order(order: Array, log_size_limit: float = math.inf) -> Rule:
    rank = np.empty(len(order))
    rank[order] = np.arange(len(order))
    return Rule(np.ones(len(order)), np.zeros(len(order)), 0.0, rank, log_size_limit)


def _rules(graph: FactorGraph, seed: int, log_size_limit: float) -> Iterator[Rule]:
    nodes = len(graph.labels)
    ones, labels = np.ones(nodes), np.minimum(graph.labels, 1000).astype(np.float64)
    yield min_fill_rule(nodes, log_size_limit)
    # Min-fill leaves a lattice with a clique half as large again as a sweep across it does.
    yield rule_for_order(np.arange(nodes), log_size_limit)
    walk = traverse(graph)
    far_ends = walk.order[starts_of(np.bincount(walk.component))[1:] - 1]
    yield rule_for_order(traverse(graph, far_ends).order, log_size_limit)
    generator = np.random.default_rng(seed)
    for trial in count():
        noise = (0.05, 0.2, 0.5)[trial % 3]
        size_factor = (1e-3, 0.3, 1.0, 1e-3, 3.0)[trial % 5]
        scales = np.exp(noise * generator.standard_normal(nodes))
        weights, unit = (labels, np.mean(labels) ** 2) if trial % 2 == 0 else (ones, 1.0)
        yield Rule(weights, scales / unit, size_factor, 0.5 * generator.random(nodes), log_size_limit)
