"""`tree`: exact belief propagation on chains, trees, forests and factor trees."""

import numpy as np

from mrfsolve.errors import SolverDeclined
from mrfsolve.model.structure import cycle_counts, traverse
from mrfsolve.solvers.messages.forest import solve_forest
from mrfsolve.solvers.monitor import Monitor


def solve(monitor: Monitor) -> None:
    graph = monitor.model.flat
    walk = traverse(graph)
    if cycles := int(cycle_counts(graph, walk).sum()):
        raise SolverDeclined(f"the model has {cycles} independent cycle{'s' * (cycles > 1)}")
    solve_forest(monitor, walk, np.zeros(0, np.int64))
