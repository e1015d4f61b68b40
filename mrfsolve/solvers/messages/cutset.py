"""`cutset`: label a few nodes that break every cycle in every way, and solve the forest that is left."""

import numpy as np

from mrfsolve.errors import SolverDeclined
from mrfsolve.kernels import Array, kernel, sized_for, step
from mrfsolve.kernels.heap import Heap, new_heap, pop_least, set_key
from mrfsolve.model.factors import FactorGraph, slots_of
from mrfsolve.model.model import Model
from mrfsolve.model.structure import Traversal, traverse
from mrfsolve.solvers.messages.factor import message_work
from mrfsolve.solvers.messages.forest import solve_forest, sum_forest
from mrfsolve.solvers.monitor import Monitor
from mrfsolve.solvers.run import Run
from mrfsolve.solvers.sums.estimate import Estimate

MAX_WORK = 1e11


def solve(monitor: Monitor) -> None:
    solve_forest(monitor, *_forest_and_cutset(monitor.model.flat, monitor.run))


def marginals(model: Model, run: Run) -> Estimate:
    return sum_forest(model, run, *_forest_and_cutset(model.flat, run))


def _forest_and_cutset(graph: FactorGraph, run: Run) -> tuple[Traversal, Array]:
    chosen = find_cutset(graph)
    digits = np.log10(graph.labels[chosen]).sum()
    if chosen.any() and digits + np.log10(message_work(graph).sum()) > np.log10(MAX_WORK):
        raise SolverDeclined(f"its cutset of {chosen.sum()} nodes has about 10^{digits:.0f} labellings")
    run.reason = f"conditioned on {chosen.sum()} of {len(chosen)} nodes"
    return traverse(graph, skipped=chosen), np.flatnonzero(chosen)


def find_cutset(graph: FactorGraph) -> Array:
    """(N,) flags. Greedy: peel off leaves, and when none is left cut the most factors for the fewest labels."""
    chosen = np.zeros(len(graph.labels), bool)
    with sized_for(10 * len(graph.scope)):
        _peel(graph, np.diff(graph.slot_start), np.diff(graph.scope_start), new_heap(len(chosen)), chosen)
    return chosen


@step
def _priority(graph: FactorGraph, degree: Array, node: int) -> float:
    return -np.inf if degree[node] <= 1 else np.log(np.float64(graph.labels[node])) / (degree[node] - 1)


@kernel
def _peel(graph: FactorGraph, degree: Array, nodes_left: Array, heap: Heap, chosen: Array) -> None:
    for node in range(len(chosen)):
        set_key(heap, node, _priority(graph, degree, node))
    while heap.size[0]:
        node = pop_least(heap)
        chosen[node] = degree[node] > 1
        for slot in slots_of(graph, node):
            factor = graph.factor_of[slot]
            nodes_left[factor] -= 1
            if nodes_left[factor] == 1:
                for other in graph.scope[graph.scope_start[factor] : graph.scope_start[factor + 1]]:
                    if heap.place[other] >= 0:
                        degree[other] -= 1
                        set_key(heap, other, _priority(graph, degree, other))
