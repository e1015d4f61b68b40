"""Keeping the time limit, and answering Ctrl-C, whatever step a solver is in.

Solvers stop between slices of work, but on a large model one step of setting up can take seconds. So a large
model is solved on a thread of its own, which is left behind if it does not stop in time. That also keeps Ctrl-C out of
the compiler, which would swallow it.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from mrfsolve.kernels.threads import on_another_thread
from mrfsolve.solvers.run import Run

if TYPE_CHECKING:
    from concurrent.futures import Future

SMALL_MODEL, LARGE_MODEL = 1000, 100_000  # in `Model.size`
GRACE_SECONDS, LARGE_GRACE_SECONDS = 0.25, 0.1  # what follows takes longer for a large model
GRACE_SHARE = 0.05  # of the time limit
POLL_SECONDS = 0.01

_left_behind: list["Future[None]"] = []


def wait_for_earlier_runs() -> None:
    """Work that was left behind ends at its next check. Until then it would make a new run look slower."""
    for future in list(_left_behind):
        future.exception()


def ends_in_time(run: Run, work: Callable[[], None], size: int) -> bool:
    """Do the work. If it is left behind, it may still be changing anything that it holds."""
    try:
        if size < SMALL_MODEL:
            work()
            return True
        future = on_another_thread(work)
        if _waits_out(future, run, GRACE_SECONDS if size < LARGE_MODEL else LARGE_GRACE_SECONDS):
            future.result()
            return True
    except KeyboardInterrupt:
        run.interrupt()
        return True
    _left_behind.append(future)
    future.add_done_callback(_left_behind.remove)
    return False


def _waits_out(future: "Future[None]", run: Run, least_grace: float) -> bool:
    from concurrent.futures import wait

    grace = max(least_grace, GRACE_SHARE * (run.options.time_limit or 0.0))
    try:
        while not wait([future], POLL_SECONDS).done:
            if min(run.seconds, -run.seconds_left) > grace:
                run.stopped_by = run.stopped_by or "time_limit"
                return False
    except KeyboardInterrupt:
        run.interrupt()
        return bool(wait([future], least_grace).done)
    except BaseException:  # from one of the caller's signal handlers
        run.interrupt()
        raise
    return True
