"""`ilp`: the integer program, by HiGHS, from our best labelling.

A branching solver has no dual to check, so its bound is taken with a margin, in units that put the
tolerance of a proof far above HiGHS's own. Its labellings are scored like any other.
"""

import math
import threading
from collections.abc import Iterator
from queue import Empty, SimpleQueue
from typing import Any

import highspy
import numpy as np

from mrfsolve.kernels import Array
from mrfsolve.model.restriction import flags_for
from mrfsolve.model.unaries import least_labels
from mrfsolve.solvers.linear import highs as backend
from mrfsolve.solvers.linear.polytope import BYTES_PER_NONZERO, polytope_of
from mrfsolve.solvers.messages.ascent import ascend
from mrfsolve.solvers.messages.srmp import Srmp
from mrfsolve.solvers.monitor import Monitor
from mrfsolve.solvers.search.icm import descend

UNITS_IN_SCALE = 1e5
LARGEST_COST = 1e9  # in units; larger costs are clipped, which keeps the bound true
MARGIN, MARGIN_PER_COST = 1e-4, 1e-11


def solve(monitor: Monitor) -> None:
    monitor.raise_bound_to_floor()
    if monitor.should_stop():
        return
    ascend(Srmp(monitor), most=8)
    descend(monitor)
    for _ in ilp_steps(monitor):
        if monitor.should_stop():
            break


def ilp_steps(monitor: Monitor) -> Iterator[float]:
    """HiGHS runs only while this generator does."""
    useful_range = math.inf
    while monitor.useful_range < useful_range / 100 and not monitor.should_stop():
        useful_range = monitor.useful_range  # a far better labelling calls for finer units
        yield from _Program(monitor).steps()


class _Program:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        scale = monitor.scale
        self._unit = (min(monitor.useful_range, scale.typical_spread) or 1.0) / UNITS_IN_SCALE
        if scale.survey.whole:
            self._unit = 2.0 ** min(0, math.floor(math.log2(self._unit)))
        polytope = polytope_of(monitor, self._unit, min(monitor.useful_range, LARGEST_COST * self._unit))
        self._margin = MARGIN + MARGIN_PER_COST * polytope.costs.max(initial=0)
        monitor.run.hold(BYTES_PER_NONZERO * len(polytope.rows), self)
        self._rows = len(polytope.totals)
        self._highs = highs = backend.load(monitor, polytope, integer_columns=len(monitor.model.unary))
        highs.setOptionValue("mip_rel_gap", 0.0)
        highs.setOptionValue("mip_abs_gap", 0.0)
        if monitor.labelling is not None:
            chosen = flags_for(monitor.model, monitor.labelling)
            highs.setSolution(len(chosen), np.arange(len(chosen), dtype=np.int32), chosen.astype(np.float64))
        self._news: SimpleQueue[tuple[str, Any]] = SimpleQueue()
        self._may_go_on = threading.Semaphore(0)
        self._is_cancelled = False

    def steps(self) -> Iterator[float]:
        self._highs.cbMipInterrupt.subscribe(self._pause)
        self._highs.cbMipImprovingSolution.subscribe(
            lambda event: self._news.put(("found", np.array(event.data_out.mip_solution)))
        )
        worker = backend.start(self._monitor, self._highs, lambda: self._news.put(("ended", None)))
        try:
            while not self._monitor.should_stop():
                try:
                    kind, value = self._news.get(timeout=backend.POLL_SECONDS)
                except Empty:
                    continue
                if kind == "ended":
                    self._report_end()
                    return
                if kind == "found":
                    self._offer(value)
                    continue
                self._raise_bound(value)
                yield 1000.0 * self._rows
                self._may_go_on.release()
        finally:
            self._is_cancelled = True
            self._may_go_on.release()
            worker.join(backend.GRACE_SECONDS if self._monitor.run.is_over() else 0)

    def _pause(self, event: Any) -> None:
        if not self._is_cancelled:
            self._news.put(("paused", event.data_out.mip_dual_bound))
            self._may_go_on.acquire()
        event.interrupt(self._is_cancelled)

    def _offer(self, columns: Array) -> None:
        model = self._monitor.model
        self._monitor.offer(least_labels(model.labels, -columns[: len(model.unary)]))

    def _raise_bound(self, objective: float) -> None:
        if math.isfinite(objective):
            value = self._monitor.scale.survey.floor + self._unit * (objective - self._margin)
            self._monitor.raise_bound_to_sum(value)

    def _report_end(self) -> None:
        status, solution = self._highs.getModelStatus(), self._highs.getSolution()
        if solution.value_valid:
            self._offer(np.array(solution.col_value))
        if status == highspy.HighsModelStatus.kInfeasible and self._monitor.labelling is None:
            self._monitor.raise_bound(math.inf, 0.0)
        elif status in (highspy.HighsModelStatus.kOptimal, highspy.HighsModelStatus.kTimeLimit):
            self._raise_bound(self._highs.getInfo().mip_dual_bound)
