"""Running a task on each problem, and sending the results where they were asked for."""

import sys
from collections.abc import Sequence
from contextlib import nullcontext

from mrfsolve.cli import exits
from mrfsolve.cli.problems import Problem
from mrfsolve.cli.rendering.progress import LiveProgress
from mrfsolve.cli.tasks import Task
from mrfsolve.formats.saving import whole_file


def run_batch(task: Task, problems: Sequence[Problem], output: str | None) -> int:
    """Returns the exit status."""
    statuses = set()
    with (
        whole_file(output) if output else nullcontext(sys.stdout.buffer) as stream,
        LiveProgress(len(problems)) as live,
    ):
        header = task.header()
        for problem in problems:
            outcome = task.run(problem, live.watcher(problem.name))
            with live.paused():
                if outcome.complaint:
                    exits.complain(outcome.complaint)
                if outcome.text:
                    stream.write(header + outcome.text)
                    stream.flush()
                    header = b""
            if outcome.interrupted:
                return exits.interrupted()
            statuses.add(outcome.status)
    return exits.status_of_batch(statuses)
