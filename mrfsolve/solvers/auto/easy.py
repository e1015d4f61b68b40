"""The models, and the components, that one exact method solves at once."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from mrfsolve.model.restriction import restrict
from mrfsolve.model.structure import cycle_counts, factor_components, members_by_group, traverse
from mrfsolve.solvers.cuts.graph_cut import cut_if_submodular
from mrfsolve.solvers.elimination.buckets import memory_of
from mrfsolve.solvers.elimination.junction_tree import eliminate
from mrfsolve.solvers.elimination.ordering import Ordering, Orderings
from mrfsolve.solvers.elimination.plans import planned_ordering
from mrfsolve.solvers.messages.forest import solve_forest
from mrfsolve.solvers.monitor import Monitor
from mrfsolve.solvers.parts import in_parts

# Table entries that elimination may take: so few that nothing else would be quicker, or, where it would
# also give exact min-marginals, few enough to be hardly noticed.
QUICK_WORK, SMALL_WORK = 1e6, 3e7
WORK_PER_LABEL = 300  # that any other method would take on a large model
WORK_PER_EXACT_LABEL = 500_000  # that a search for each label would take
SMALL_FOREST = 20_000
SMALL_MODEL = 50  # nodes; a cut would find their min-marginals no sooner


def solve_if_easy(monitor: Monitor) -> bool:
    model, run = monitor.model, monitor.run
    walk = traverse(model.flat)
    # A small forest that is only part of the work is eliminated like any other, which spares compiling `tree`.
    suits_messages = (run.solver == "auto" and _is_whole(monitor)) or model.size > SMALL_FOREST
    if suits_messages and not cycle_counts(model.flat, walk).any():
        run.choose("tree", "it has no cycles")
        solve_forest(monitor, walk, np.zeros(0, np.int64))
        return True
    if model.node_count > SMALL_MODEL and cut_if_submodular(monitor):
        return monitor.is_proved or monitor.should_stop()
    ordering = _narrow_ordering(monitor)
    if ordering is None or ordering.left_over or ordering.work > _allowed_work(monitor):
        return False
    if not run.fits(memory_of(model.flat, ordering, 1)):
        return False
    run.choose("junction-tree", f"its treewidth is at most {ordering.width}")
    eliminate(monitor, ordering)
    return True


def _is_whole(monitor: Monitor) -> bool:
    return monitor.parent is None or (monitor.is_only_part and _is_whole(monitor.parent))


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

    return (
        planned_ordering(monitor.run, graph, allowed, find) if _is_whole(monitor) and not monitor.is_proved else find()
    )


@contextmanager
def split_off_easy(monitor: Monitor) -> Iterator[list[Monitor]]:
    """Monitors for the components that are left to solve. The small and the acyclic ones share one."""
    model, graph = monitor.model, monitor.model.flat
    walk = traverse(graph)
    log_sizes = np.bincount(walk.component, np.log(graph.labels))
    is_small = (log_sizes <= math.log(2**14)) | (cycle_counts(graph, walk) == 0)
    group = np.where(is_small, 0, np.cumsum(~is_small) - (not is_small.any()))
    count = int(group.max()) + 1
    if count == 1:
        yield [monitor]
        return
    of_node = group[walk.component]
    members = zip(
        members_by_group(of_node, count),
        members_by_group(factor_components(graph, of_node), count),
        strict=True,
    )
    with in_parts(
        monitor, [restrict(model, None, nodes, factors) for nodes, factors in members], model.constant
    ) as parts:
        yield parts
