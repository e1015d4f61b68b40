"""`loopy-bp`: min-sum belief propagation, run as if the cycles were not there."""

import numpy as np

from mrfsolve.kernels import Array, kernel, sized_for, step
from mrfsolve.kernels.arithmetic import add_into, copy_into, least
from mrfsolve.model.factors import FactorGraph, node_part, slot_part, slots_of
from mrfsolve.model.indexing import row_members
from mrfsolve.solvers.messages.ascent import is_checkpoint
from mrfsolve.solvers.messages.dual import Dual
from mrfsolve.solvers.messages.factor import message_to, subtract_message
from mrfsolve.solvers.messages.pad import Pad
from mrfsolve.solvers.monitor import Monitor

SETTLED = 1e-7  # the largest change in a message at convergence, as a share of a typical table's range
PATIENCE = 100  # iterations without a better labelling or a smaller change


class _Propagation:
    def __init__(self, monitor: Monitor) -> None:
        self.dual = Dual(monitor)
        graph = self.dual.graph
        self.to_nodes = np.zeros(graph.message_start[-1])
        self.to_factors = graph.unary[row_members(graph.label_start, graph.scope)]
        self.beliefs = graph.unary.copy()

    def iterate(self, backwards: bool) -> float:
        """Update every message, and return the largest change."""
        dual, options = self.dual, self.dual.monitor.options
        # The parallel schedule computes every message from the old ones before any node passes them on.
        stages = [(True, True)] if options.schedule == "sequential" else [(True, False), (False, True)]
        ranges = [(stop - 1, start - 1, -1) for start, stop in dual.slices[::-1]] if backwards else []
        change = 0.0
        for receive, pass_on in stages:
            for nodes in ranges or [(start, stop, 1) for start, stop in dual.slices]:
                if dual.monitor.should_stop():
                    return np.inf
                arrays = self.to_nodes, self.to_factors, self.beliefs
                change = max(
                    change,
                    _sweep(dual.graph, *arrays, *nodes, receive, pass_on, float(options.damping), dual.pad),
                )
        return change

    def report_bound(self) -> None:
        """Spread each belief evenly over its factors, which makes a dual of the messages."""
        graph, cap = self.dual.graph, self.dual.monitor.useful_range
        degree = np.repeat(np.diff(graph.slot_start)[graph.scope], graph.labels[graph.scope])
        shares = np.minimum(self.beliefs, cap)[row_members(graph.label_start, graph.scope)] / degree
        self.dual.moved[:] = shares - np.minimum(self.to_nodes, cap)
        self.dual.report_bound()


def solve(monitor: Monitor) -> None:
    propagation = _Propagation(monitor)
    settled = SETTLED * monitor.scale.typical_range
    best, progressed_at = (np.inf, np.inf), 0
    monitor.converged = False
    with sized_for(20 * propagation.dual.work.sum()):
        for iteration in monitor.iterate():
            change = propagation.iterate(backwards=iteration % 2 == 0)
            monitor.converged = bool(change <= settled)
            if monitor.converged or is_checkpoint(iteration) or iteration == monitor.options.iterations:
                monitor.offer(propagation.dual.round(propagation.to_factors))
            if monitor.energy < best[0] or change < best[1] / 2:
                best, progressed_at = (monitor.energy, min(change, best[1])), iteration
            if monitor.converged or (iteration - progressed_at >= PATIENCE and not monitor.options.iterations):
                break
        monitor.beliefs = propagation.beliefs
        if not monitor.run.is_over():
            propagation.report_bound()


@kernel
def _sweep(
    graph: FactorGraph,
    to_nodes: Array,
    to_factors: Array,
    beliefs: Array,
    start: int,
    stop: int,
    direction: int,
    receive: bool,
    pass_on: bool,
    damping: float,
    pad: Pad,
) -> float:
    change = 0.0
    for node in range(start, stop, direction):
        if receive:
            for slot in slots_of(graph, node):
                fresh = message_to(graph, slot, to_factors, pad)
                change = max(change, _blend(slot_part(graph, to_nodes, slot), fresh, damping))
        if pass_on:
            belief = node_part(graph, beliefs, node)
            copy_into(belief, node_part(graph, graph.unary, node))
            for slot in slots_of(graph, node):
                add_into(belief, slot_part(graph, to_nodes, slot), 1.0)
            _normalise(belief)
            for slot in slots_of(graph, node):
                subtract_message(slot_part(graph, to_factors, slot), belief, slot_part(graph, to_nodes, slot))
    return change


@step
def _normalise(values: Array) -> None:
    low = least(values)
    if low < np.inf:
        for label in range(len(values)):
            values[label] -= low


@step
def _blend(message: Array, fresh: Array, damping: float) -> float:
    _normalise(fresh)
    change = 0.0
    for label in range(len(message)):
        if fresh[label] != message[label]:
            change = max(change, abs(fresh[label] - message[label]))
            kept = damping * (message[label] - fresh[label]) if max(message[label], fresh[label]) < np.inf else 0.0
            message[label] = fresh[label] + kept
    return change
