"""`junction-tree`: exact inference in time and memory exponential in the treewidth alone."""

import numpy as np

from mrfsolve.errors import SolverDeclined
from mrfsolve.resources import format_size
from mrfsolve.solvers.elimination.buckets import Buckets, cliques_of, memory_of
from mrfsolve.solvers.elimination.ordering import Ordering, best_ordering
from mrfsolve.solvers.monitor import Monitor

LARGEST_CLIQUE = 2.0**64  # ordering stops here: the size of anything larger is of no interest


def solve(monitor: Monitor) -> None:
    ordering = best_ordering(
        monitor.model.flat, monitor.should_stop, monitor.options.seed, LARGEST_CLIQUE, effort=1e7
    )
    if monitor.should_stop():
        return
    if ordering.left_over:
        raise SolverDeclined(f"its cliques would need more than {format_size(8 * LARGEST_CLIQUE)} of memory")
    monitor.run.reason = f"width {ordering.width}"
    eliminate(monitor, ordering)


def eliminate(monitor: Monitor, ordering: Ordering) -> None:
    """Solve by a complete ordering. Min-marginals are left out if only the first pass fits in memory."""
    model, graph = monitor.model, monitor.model.flat
    monitor.run.require_memory(memory_of(graph, ordering, 1), f"with width {ordering.width} it")
    passes = 2 if monitor.wants_min_marginals and monitor.run.fits(memory_of(graph, ordering, 2)) else 1
    buckets = Buckets(graph, cliques_of(graph, ordering), passes)
    optimum = buckets.pass_inward(monitor.should_stop)
    if optimum is None:
        return
    labelling = np.zeros(model.node_count, np.int32)
    buckets.decode(labelling)
    monitor.offer(labelling)
    monitor.raise_bound_to_sum(optimum + model.constant)
    if passes == 2 and optimum < np.inf:
        min_marginals = buckets.pass_outward(optimum + model.constant, monitor.run.is_over)
        if min_marginals is not None:
            monitor.offer_min_marginals(min_marginals)
