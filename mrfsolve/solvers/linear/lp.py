"""`lp`: the local-polytope relaxation. The bound comes from HiGHS's dual, never from its objective."""

from typing import Any

import highspy
import numpy as np

from mrfsolve.kernels import Array
from mrfsolve.model.indexing import frozen, reduce_rows
from mrfsolve.model.unaries import least_labels
from mrfsolve.solvers.linear import highs as backend
from mrfsolve.solvers.linear.polytope import polytope_of
from mrfsolve.solvers.messages.dual import Dual
from mrfsolve.solvers.monitor import Monitor

COST_RANGE = 1e7  # times a typical table's range: HiGHS's tolerances cannot span more
INTEGRAL = 1 - 1e-6


def solve(monitor: Monitor) -> None:
    relax(monitor)


def relax(monitor: Monitor) -> Array | None:
    """Returns the value of each of the polytope's columns, if the relaxation was solved."""
    monitor.raise_bound_to_floor()
    if monitor.bound == np.inf:
        return None
    dual, unit = Dual(monitor), monitor.scale.typical_range or 1.0
    polytope = polytope_of(monitor, unit, COST_RANGE * unit)
    monitor.offer(dual.round())
    if monitor.model.node_count == 0 or monitor.run.is_over():
        return None
    highs = backend.load(monitor, polytope)
    if not backend.run_relaxation(monitor, highs):
        return None
    solution, status = highs.getSolution(), highs.getModelStatus()
    monitor.run.iterations = max(0, highs.getInfo().simplex_iteration_count)
    if status == highspy.HighsModelStatus.kInfeasible:
        _prove_infeasible(dual, highs, unit)
    elif solution.dual_valid:
        dual.moved[:] = -unit * np.nan_to_num(solution.row_dual[: len(dual.moved)])
        dual.report_bound()
    if status != highspy.HighsModelStatus.kOptimal:
        monitor.run.reason = f"the relaxation was not solved: {highs.modelStatusToString(status).lower()}"
        return None
    columns = np.array(solution.col_value)
    _round(monitor, dual, columns[: len(dual.graph.unary)])
    return columns


def _round(monitor: Monitor, dual: Dual, marginals: Array) -> None:
    graph = dual.graph
    certainty = reduce_rows(np.maximum, marginals, graph.label_start)
    monitor.fractional_nodes = np.flatnonzero(certainty < INTEGRAL)
    monitor.run.reason = f"{len(monitor.fractional_nodes)} of {len(certainty)} nodes are fractional"
    monitor.offer(least_labels(graph.labels, -marginals))
    if len(monitor.fractional_nodes):
        # Label by the dual, but only among the labels that the relaxation uses.
        dual.graph = graph._replace(unary=frozen(np.where(marginals > 1 - INTEGRAL, graph.unary, np.inf)))
        monitor.offer(
            dual.round(order=dual.connected_order[np.argsort(-certainty[dual.connected_order], kind="stable")])
        )
        dual.graph = graph


def _prove_infeasible(dual: Dual, highs: Any, unit: float) -> None:
    """Far enough along the dual ray, the bound exceeds every finite energy."""
    _, found, ray = highs.getDualRay()
    for sign in (-1, 1) if found else ():
        dual.moved[:] = sign * 1e6 * (dual.monitor.useful_range + unit) * np.asarray(ray[: len(dual.moved)])
        dual.report_bound()
