"""Running a task on each problem, and sending the results, in order, where they were asked for."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from mrfsolve.cli import exits
from mrfsolve.cli.complaints import complain
from mrfsolve.cli.outputs import refuse_to_overwrite, refuse_to_replace_models
from mrfsolve.cli.problems import Problem
from mrfsolve.cli.rendering.progress import LiveProgress
from mrfsolve.cli.style import is_folder, style_for
from mrfsolve.cli.tasks.task import Job, Outcome, Outcomes, Task
from mrfsolve.formats import results
from mrfsolve.formats.whole_files import save, whole_file
from mrfsolve.solvers.run import Progress

if TYPE_CHECKING:
    from mrfsolve.cli.batches.folder import ResultFolder

TRACE_COLUMNS = ("problem", "solver", "seconds", "energy", "lower_bound")


@dataclass(frozen=True)
class Batch:
    output: str | None
    jobs: int | None
    resume: bool
    scheduler: str | None
    trace: str | None = None
    plot: str | None = None  # of the traces

    @classmethod
    def of(cls, options: dict[str, Any], plot: str | None = None) -> "Batch":
        batch = cls(
            options["output"], options["jobs"], options["resume"], options["scheduler"], options.get("trace"), plot
        )
        if batch.resume and not is_folder(batch.output):
            raise click.UsageError("--resume needs an output folder, such as --output results/.")
        if batch.resume and (batch.trace or plot):
            raise click.UsageError("--trace and --plot cover one whole run, so they do not go with --resume.")
        return batch


def run_batch(task: Task, problems: Sequence[Problem], batch: Batch, other_outputs: Sequence[str | None] = ()) -> int:
    """Returns the exit status."""
    file, folder = batch.output, None
    if batch.output and is_folder(batch.output):
        from mrfsolve.cli.batches.folder import ResultFolder

        file, folder = None, ResultFolder(batch.output, task, batch.resume)
    inputs = (path for problem in problems for path in problem.inputs)
    outputs = [file, batch.trace, batch.plot, *other_outputs]
    is_printed = file is None and any(other_outputs)  # they are binary, so cannot share standard output
    refuse_to_overwrite(inputs, outputs + ["-"] * is_printed)
    refuse_to_replace_models(outputs, problems[0].input_format)
    with (
        whole_file(file) if file else nullcontext(sys.stdout.buffer) as stream,
        LiveProgress(len(problems)) as live,
        closing(_outcomes(task, problems, batch, folder, live)) as outcomes,
    ):
        printer = _Printer(task, stream, live, as_lines=folder is not None)
        done = [printer.printed(problems[number].name, outcome) for number, outcome in _in_order(outcomes)]
    for _, outcome in done:
        for path, data in outcome.files.items():
            save(path, data)
    _save_traces(batch, {name: outcome.traces for name, outcome in done if outcome.traces})
    if file and 0 < len(done) < len(problems):
        complain(f"interrupted: {file} holds {len(done)} of the {len(problems)} problems")
    if len(done) < len(problems) or any(outcome.interrupted for _, outcome in done):
        return exits.interrupted()
    return exits.status_of_batch({outcome.status for _, outcome in done})


def _outcomes(
    task: Task, problems: Sequence[Problem], batch: Batch, folder: "ResultFolder | None", live: LiveProgress
) -> Outcomes:
    """They end early only on Ctrl-C."""
    jobs = list(enumerate(problems))
    if folder:
        jobs, finished = folder.claim(jobs)
        if finished:
            with live.paused():
                complain(f"{len(finished)} of {len(problems)} are finished already, and are only listed")
        for number, outcome in finished.items():
            live.finish(number)
            yield number, outcome
    with closing(_run(task, jobs, batch, live)) as outcomes:
        for number, outcome in outcomes:
            if folder:
                folder.store(number, outcome)
            live.finish(number)
            yield number, replace(outcome, traces=outcome.traces if batch.trace or batch.plot else {})


def _run(task: Task, jobs: list[Job], batch: Batch, live: LiveProgress) -> Outcomes:
    if batch.scheduler:
        from mrfsolve.cli.batches.cluster import on_cluster

        yield from on_cluster(task, jobs, batch.scheduler, batch.jobs)
    elif len(jobs) > 1:
        from mrfsolve.cli.batches.workers import in_workers

        yield from in_workers(task, jobs, min(batch.jobs or 1, len(jobs)), live)
    else:
        yield from ((number, task.run(problem, partial(live.show, number, problem.name))) for number, problem in jobs)


def _in_order(outcomes: Iterator[tuple[int, Outcome]]) -> Iterator[tuple[int, Outcome]]:
    early, due = {}, 0
    with suppress(KeyboardInterrupt):
        for number, outcome in outcomes:
            early[number] = outcome
            while due in early:
                yield due, early.pop(due)
                due += 1
    yield from sorted(early.items())


class _Printer:
    def __init__(self, task: Task, stream: BinaryIO, live: LiveProgress, as_lines: bool) -> None:
        self._task = task
        self._stream = stream
        self._live = live
        self._line_style = style_for() if as_lines else None
        self._header = task.line_header(self._line_style) if self._line_style else task.header()

    def printed(self, name: str, outcome: Outcome) -> tuple[str, Outcome]:
        """Returns what is still needed afterwards."""
        style = self._line_style
        text = self._task.line(name, outcome, style) if style else outcome.text
        with self._live.paused() if outcome.complaint or self._stream.isatty() else nullcontext():
            if outcome.complaint:
                complain(outcome.complaint)
            if text:
                self._stream.write(self._header + text)
                self._stream.flush()
                self._header = b""
        return name, replace(outcome, text=b"")


def _save_traces(batch: Batch, traces: dict[str, dict[str, list[Progress]]]) -> None:
    if batch.trace and traces:
        runs = [(name, solver, trace) for name, by_solver in traces.items() for solver, trace in by_solver.items()]
        points = ((name, solver, round(at, 6), *values) for name, solver, trace in runs for at, *values in trace)
        save(batch.trace, results.csv_lines([TRACE_COLUMNS, *points]))
    if batch.plot and traces:
        from mrfsolve.cli.rendering.plots import trace_plot

        save(batch.plot, trace_plot(traces, batch.plot))
