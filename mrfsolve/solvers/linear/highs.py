"""Handing a polytope to HiGHS, and keeping control of the clock while it runs."""

import threading
from collections.abc import Callable
from typing import Any

import highspy
import numpy as np

from mrfsolve.solvers.linear.polytope import Polytope
from mrfsolve.solvers.monitor import Monitor

POLL_SECONDS = 0.02
GRACE_SECONDS = 0.1


def load(monitor: Monitor, polytope: Polytope, integer_columns: int = 0) -> Any:
    highs = highspy.Highs()
    highs.silent()
    highs.setOptionValue("random_seed", monitor.options.seed % 2**31)
    columns = len(polytope.costs)
    highs.passModel(
        columns,
        len(polytope.totals),
        len(polytope.rows),
        int(highspy.MatrixFormat.kColwise),
        int(highspy.ObjSense.kMinimize),
        0.0,
        polytope.costs,
        np.zeros(columns),
        polytope.upper,
        polytope.totals,
        polytope.totals,
        polytope.column_start,
        polytope.rows,
        polytope.coefficients,
        (np.arange(columns) < integer_columns).astype(np.int32),
    )
    return highs


def run(monitor: Monitor, highs: Any, should_stop: Callable[[], bool]) -> bool:
    """False if HiGHS had to be left behind. It checks its clock too rarely to be waited for, so it has a thread."""
    highs.setOptionValue("time_limit", highs.getRunTime() + max(0.0, min(monitor.run.seconds_left, 1e9)))
    cancelled = threading.Event()
    for interrupts in (highs.cbSimplexInterrupt, highs.cbIpmInterrupt, highs.cbMipInterrupt):
        interrupts.subscribe(lambda event: event.interrupt(cancelled.is_set()))
    worker = threading.Thread(target=highs.run, name="highs")
    worker.start()
    try:
        while worker.is_alive() and not should_stop():
            worker.join(POLL_SECONDS)
    finally:
        cancelled.set()
    worker.join(GRACE_SECONDS)
    return not worker.is_alive()
