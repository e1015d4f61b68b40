"""Sending problems to a Dask cluster. Each travels with copies of its files, so no disk need be shared."""

import warnings
from collections import deque
from typing import Any

from mrfsolve.cli.problems import Problem
from mrfsolve.cli.tasks.task import Job, Outcome, Outcomes, Task
from mrfsolve.errors import InputError, needing_extra
from mrfsolve.resources import available_memory

with needing_extra("cluster", "distributed", "--scheduler"):
    import distributed

SECONDS_TO_CONNECT = 10
QUEUED_PER_THREAD = 2


def on_cluster(task: Task, jobs: list[Job], address: str, most: int | None) -> Outcomes:
    """Dask gives a killed worker's problem to another, and gives up on one that kills several."""
    waiting, sent = deque(jobs), dict[Any, Job]()
    with _connect(address) as client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        finished = distributed.as_completed(loop=client.loop)
        while waiting or sent:
            room = most or QUEUED_PER_THREAD * (1 + sum(client.nthreads().values()))
            while waiting and len(sent) < room:
                number, problem = waiting.popleft()
                try:
                    future = client.submit(_run, task, problem.carried(), pure=False)
                except InputError as error:
                    yield number, task.failure(problem, str(error))
                    continue
                sent[future] = number, problem
                finished.add(future)
            if sent:
                future = next(finished)
                number, problem = sent.pop(future)
                yield number, _outcome_of(future, task, problem, client)


def _connect(address: str) -> Any:
    try:
        return distributed.Client(address, timeout=SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"{address}: no Dask scheduler answers there ({error})") from None


def _outcome_of(future: Any, task: Task, problem: Problem, client: Any) -> Outcome:
    try:
        return future.result()
    except distributed.KilledWorker:
        cause = "its workers were killed, perhaps for want of memory"
    except Exception as error:
        if client.status != "running":
            raise InputError("the connection to the Dask scheduler was lost") from None
        cause = f"it failed on the cluster, whose workers need this mrfsolve too: {type(error).__name__}: {error}"
    return task.failure(problem, f"{problem.name}: {cause}")


def _run(task: Task, problem: Problem) -> Outcome:
    """Each of a worker's threads stands for one core, and for its share of the worker's memory."""
    worker = distributed.get_worker()
    memory = min(worker.memory_manager.memory_limit or available_memory(), available_memory())
    return task.with_share(1, memory // worker.state.nthreads).run(problem)
