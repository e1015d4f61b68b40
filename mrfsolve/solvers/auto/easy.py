"""The models, and the components, that one exact method solves at once."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from mrfsolve.model.restriction import restrict
from mrfsolve.model.structure import cycle_counts, factor_components, members_by_group, traverse
from mrfsolve.solvers.messages.forest import solve_forest
from mrfsolve.solvers.monitor import Monitor
from mrfsolve.solvers.parts import in_parts

SMALL_FOREST = 20_000
SMALL_MODEL = 50  # nodes; a cut would find their min-marginals no sooner


def solve_if_easy(monitor: Monitor) -> bool:
    model, run = monitor.model, monitor.run
    walk = traverse(model.flat)
    # A small forest that is only part of the work is eliminated like any other, which spares compiling `tree`.
    suits_messages = (run.solver == "auto" and monitor.is_whole) or model.size > SMALL_FOREST
    if suits_messages and not cycle_counts(model.flat, walk).any():
        run.choose("tree", "it has no cycles")
        solve_forest(monitor, walk, np.zeros(0, np.int64))
        return True
    if model.node_count > SMALL_MODEL:
        from mrfsolve.solvers.cuts.graph_cut import cut_if_submodular

        if cut_if_submodular(monitor):
            return monitor.is_proved or monitor.should_stop()
    from mrfsolve.solvers.auto.narrow import eliminate_if_narrow

    return eliminate_if_narrow(monitor)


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
        members_by_group(of_node, count), members_by_group(factor_components(graph, of_node), count), strict=True
    )
    with in_parts(
        monitor, [restrict(model, None, nodes, factors) for nodes, factors in members], model.constant
    ) as parts:
        yield parts
