"""Running kernels side by side. They release the GIL, so plain threads are enough."""

import os
from collections.abc import Callable, Sequence
from contextvars import ContextVar, copy_context
from functools import cache, partial
from itertools import pairwise
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

Returned = TypeVar("Returned")

_abandoned: ContextVar[tuple[list[bool], ...]] = ContextVar("abandoned", default=())


@cache
def _pool(process: int) -> "ThreadPoolExecutor":
    """One pool a process: a forked child inherits none of its parent's threads."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(max_workers=1024, thread_name_prefix="mrfsolve")


def on_another_thread(job: Callable[[], Returned]) -> "Future[Returned]":
    return _pool(os.getpid()).submit(copy_context().run, job)


def side_by_side(jobs: Sequence[Callable[[], Returned]], on_error: Callable[[], None] = lambda: None) -> list[Returned]:
    """Run the first job on this thread and each other on its own. All have ended when this returns or raises.

    `on_error` must release any job that waits for another.
    """
    if len(jobs) < 2:
        return [job() for job in jobs]
    abandoned: list[bool] = []
    token = _abandoned.set((*_abandoned.get(), abandoned))
    others = []
    try:
        for job in jobs[1:]:
            others.append(on_another_thread(job))
        return [jobs[0](), *(other.result() for other in others)]
    except BaseException:
        abandoned.append(True)
        on_error()
        for other in others:
            other.exception()
        raise
    finally:
        _abandoned.reset(token)


def is_abandoned() -> bool:
    """Whether this job should give up, because an error or Ctrl-C has ended the call that started it."""
    return any(_abandoned.get())


def over_ranges(job: Callable[[int, int], Returned], count: int, threads: int) -> list[Returned]:
    """Call job(start, stop) on equal shares of range(count), a share a thread."""
    cuts = [count * share // threads for share in range(threads + 1)]
    return side_by_side([partial(job, start, stop) for start, stop in pairwise(cuts)])


def each_on_threads(jobs: Sequence[Callable[[], Returned]], threads: int) -> list[Returned]:
    """Run every job; each thread takes the next one when it is free."""
    waiting, results = list(enumerate(jobs)), {}
    shared = iter(waiting)

    def work() -> None:
        try:
            for number, job in shared:
                results[number] = job()
        finally:
            waiting.clear()  # after an error or Ctrl-C, the other threads take no more

    side_by_side([work] * min(threads, len(jobs)))
    return [results[number] for number in range(len(jobs))]
