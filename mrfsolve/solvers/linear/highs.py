"""Handing a polytope to HiGHS, and keeping control of the clock while it runs."""

import threading
from collections.abc import Callable
from typing import Any

import highspy
import numpy as np

from mrfsolve.solvers.linear.polytope import Polytope
from mrfsolve.solvers.monitor import Monitor

POLL_SECONDS = 0.02
GRACE_SECONDS = 0.05


def load(monitor: Monitor, polytope: Polytope, integer_columns: int = 0) -> Any:
    highs = highspy.Highs()
    highs.silent()
    highs.setOptionValue("random_seed", monitor.options.seed % 2**31)
    highs.setOptionValue("threads", 1)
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


def start(monitor: Monitor, highs: Any, on_end: Callable[[], None] = lambda: None) -> threading.Thread:
    """HiGHS checks its clock too rarely to be waited for, so it gets a thread that can be left behind."""
    highs.setOptionValue("time_limit", max(0.0, min(monitor.run.seconds_left, 1e9)))

    def work() -> None:
        try:
            highs.run()
        finally:
            on_end()

    worker = threading.Thread(target=work, name="highs")
    worker.start()
    return worker


def run_relaxation(monitor: Monitor, highs: Any) -> bool:
    """False if HiGHS had to be left behind."""
    cancelled = threading.Event()
    for interrupts in (highs.cbSimplexInterrupt, highs.cbIpmInterrupt):
        interrupts.subscribe(lambda event: event.interrupt(cancelled.is_set()))
    try:
        worker = start(monitor, highs)
        while worker.is_alive() and not monitor.run.is_over():
            worker.join(POLL_SECONDS)
    finally:
        cancelled.set()
    worker.join(GRACE_SECONDS)
    return not worker.is_alive()
