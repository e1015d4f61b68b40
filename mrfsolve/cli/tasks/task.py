"""What all tasks share. A task and its outcome are plain data, since another process or machine may do the work."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

from mrfsolve.cli.problems import Problem
from mrfsolve.cli.style import Style
from mrfsolve.errors import MrfError
from mrfsolve.formats.results import csv_lines
from mrfsolve.solvers.run import Progress

# Told what is being done, and each improvement that it brings.
Watcher = Callable[[str, Progress | None], None]


@dataclass
class Outcome:
    status: str
    text: bytes  # in the style asked for, without any header
    figures: tuple[float, ...] = ()  # for the problem's one line: two values and the seconds
    complaint: str = ""  # for standard error
    interrupted: bool = False
    traces: dict[str, list[Progress]] = field(default_factory=dict)  # by solver
    files: dict[str, bytes] = field(default_factory=dict)  # to be saved, by path
    evidence_file: str | None = None


Job = tuple[int, Problem]  # with its number in the batch
Outcomes = Generator[tuple[int, Outcome], None, None]  # by that number, as they come


@dataclass(frozen=True)
class Task:
    options: dict[str, Any]
    style: Style

    CSV_COLUMNS: ClassVar[tuple[str, ...]]
    PER_LABEL_COLUMNS: ClassVar[tuple[str, ...]]
    FIGURES: ClassVar[tuple[str, str]]  # the headings of a problem's one line

    def run(self, problem: Problem, watch: Watcher = lambda *_: None) -> Outcome:
        try:
            watch("reading", None)
            return self.answer(problem, watch)
        except MrfError as error:
            return self.failure(problem, str(error))
        except MemoryError:
            return self.failure(problem, f"{problem.name}: out of memory")

    def failure(self, problem: Problem, message: str) -> Outcome:
        return Outcome("error", self.failure_text(problem, message) if self.style.brief else b"", complaint=message)

    def with_share(self, cores: int, memory: int) -> Self:
        """For one of several problems at once, with these resources unless the user set others."""
        share = {"threads": max(1, cores), "memory_limit": memory // 2}
        return replace(self, options=self.options | {key: share[key] for key in share if self.options[key] is None})

    def header(self) -> bytes:
        if self.style.format == "csv":
            return csv_lines([self.PER_LABEL_COLUMNS if self.style.per_label else self.CSV_COLUMNS])
        return self.line_header(self.style) if self.style.is_lines else b""

    def csv_line(self, row: dict[str, Any]) -> bytes:
        """There is no column for the evidence, so the reason names its file."""
        if file := (row.get("evidence") or {}).get("file"):
            row = row | {"reason": f"{row['reason']}; with {file}"}
        return b"" if self.style.per_label else csv_lines([[row[column] for column in self.CSV_COLUMNS]])

    def line_header(self, style: Style) -> bytes:
        from mrfsolve.cli.rendering.lines import line_header

        return line_header(style, *self.FIGURES)

    def line(self, problem: str, outcome: Outcome, style: Style) -> bytes:
        from mrfsolve.cli.rendering.lines import line

        name = f"{problem} (with {outcome.evidence_file})" if outcome.evidence_file else problem
        return line(name, outcome.status, outcome.figures, style, is_bound=self.FIGURES[1] == "bound")

    @property
    def suffix(self) -> str:
        """Of a result's file in an output folder."""
        raise NotImplementedError

    def answer(self, problem: Problem, watch: Watcher) -> Outcome:
        raise NotImplementedError

    def failure_text(self, problem: Problem, message: str) -> bytes:
        """A batch's row for a problem that was not solved."""
        raise NotImplementedError
