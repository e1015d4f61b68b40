"""`auto`: picks its steps from the model's measured structure, and says what it chose."""

from contextlib import closing

import numpy as np

from mrfsolve.solvers.auto.general import general_steps
from mrfsolve.solvers.auto.images import IMAGE_NODES, ImageSolver, is_image
from mrfsolve.solvers.cuts.graph_cut import cut_if_submodular
from mrfsolve.solvers.monitor import Monitor
from mrfsolve.solvers.parts import condensed, regular


def solve(monitor: Monitor) -> None:
    if monitor.model.node_count >= IMAGE_NODES and _solve_as_image(monitor):
        return
    run = monitor.run
    with condensed(monitor) as part, closing(general_steps(part)) as steps:
        run.reason = "every node is fixed" if part.model.node_count == 0 else "no time was left to choose"
        for _ in steps:
            pass


def _solve_as_image(monitor: Monitor) -> bool:
    run, model = monitor.run, monitor.model
    edges = np.count_nonzero(model.lattice.links.weights[:, :100_000]) if model.lattice else len(model.factors.term)
    has_cycles = edges >= min(model.node_count, 100_000 if model.lattice else model.node_count)
    if has_cycles and cut_if_submodular(monitor):
        run.solver, run.reason = "graph-cut", "it is binary and submodular"
        return True
    with regular(monitor) as shaped:
        if not is_image(shaped.model):
            return False
        solver = ImageSolver(shaped)
        try:
            solver.solve()
        finally:
            searched = f", and exact search on {solver.region_nodes} undecided nodes" * bool(solver.region_nodes)
            run.solver, run.reason = (
                "trws",
                f"it is large and wide, so messages for the bound, cuts for the labelling{searched}",
            )
    return monitor.should_stop() or run.counted_out
