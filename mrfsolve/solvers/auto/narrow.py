"""Whether a model is narrow enough for elimination to be the quickest way."""

import math

import numpy as np

from mrfsolve.solvers.ahead import compile_ahead
from mrfsolve.solvers.elimination.buckets import memory_of
from mrfsolve.solvers.elimination.junction_tree import eliminate
from mrfsolve.solvers.elimination.ordering import Ordering, Orderings
from mrfsolve.solvers.elimination.plans import planned_ordering
from mrfsolve.solvers.monitor import Monitor

# Table entries that elimination may take: so few that nothing else would be quicker, or, where it would
# also give exact min-marginals, few enough to be hardly noticed.
QUICK_WORK, SMALL_WORK = 1e6, 3e7
WORK_PER_LABEL = 300  # that any other method would take on a large model
WORK_PER_EXACT_LABEL = 500_000  # that a search for each label would take


def eliminate_if_narrow(monitor: Monitor) -> bool:
    compile_ahead(monitor.run, "searches")
    ordering = _narrow_ordering(monitor)
    if ordering is None or ordering.left_over or ordering.work > _allowed_work(monitor):
        return False
    if not monitor.run.fits(memory_of(monitor.model.flat, ordering, 1)):
        return False
    monitor.run.choose("junction-tree", f"its treewidth is at most {ordering.width}")
    eliminate(monitor, ordering)
    return True


def _allowed_work(monitor: Monitor) -> float:
    if monitor.wants_min_marginals and monitor.options.min_marginals == "exact":
        return SMALL_WORK + WORK_PER_EXACT_LABEL * len(monitor.model.unary)
    return (SMALL_WORK if monitor.wants_min_marginals else QUICK_WORK) + WORK_PER_LABEL * len(monitor.model.unary)


def _narrow_ordering(monitor: Monitor) -> Ordering | None:
    graph, allowed = monitor.model.flat, _allowed_work(monitor)
    # A clique takes in a node's neighbours, so a model in which even the mean node has too many is not narrow.
    neighbours = np.log(graph.labels[graph.scope]).sum() / len(graph.labels)
    if neighbours > 3 * math.log(allowed) or (not monitor.wants_min_marginals and neighbours > math.log(allowed)):
        return None

    def find() -> Ordering:
        orderings = Orderings(graph, monitor.should_stop, monitor.options.seed, min(allowed, 2**27))
        is_near = orderings.best.left_over < 60 and monitor.wants_min_marginals
        return orderings.best_within(allowed / 3 if is_near else 0)

    return planned_ordering(monitor.run, graph, allowed, find) if monitor.is_whole and not monitor.is_proved else find()
