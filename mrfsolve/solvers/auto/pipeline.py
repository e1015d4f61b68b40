"""`auto`: the cheapest exact method that fits each component, else TRW-S with its labelling improved."""

import numpy as np

from mrfsolve.model.regularity import has_one_term
from mrfsolve.model.restriction import restrict
from mrfsolve.model.structure import cycle_counts, factor_components, members_by_group, traverse
from mrfsolve.solvers.cuts.graph_cut import cut_if_submodular
from mrfsolve.solvers.elimination.buckets import memory_of
from mrfsolve.solvers.elimination.junction_tree import eliminate
from mrfsolve.solvers.elimination.ordering import best_ordering
from mrfsolve.solvers.messages import trws
from mrfsolve.solvers.messages.forest import solve_forest
from mrfsolve.solvers.monitor import Monitor
from mrfsolve.solvers.parts import condensed
from mrfsolve.solvers.search.icm import Descent


def solve(monitor: Monitor) -> None:
    run = monitor.run
    if monitor.model.lattice and min(monitor.model.shape) > 20:
        if cut_if_submodular(monitor):
            run.solver = "graph-cut"
        else:
            trws.solve(monitor)
        return
    with condensed(monitor) as part:
        graph = part.model.flat
        walk = traverse(graph)
        if not cycle_counts(graph, walk).any():
            run.solver = "tree"
            solve_forest(part, walk, np.zeros(0, np.int64))
        elif cut_if_submodular(part):
            run.solver = "graph-cut"
        elif not (ordering := best_ordering(graph, part.should_stop, 0, 2**24)).left_over:
            run.solver = "junction-tree"
            eliminate(part, ordering)
        else:
            trws.solve(part)
