"""What a command does with one problem: read it, run on it, and render what came out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mrfsolve.cli import rows
from mrfsolve.cli.problems import Problem
from mrfsolve.cli.style import Style
from mrfsolve.errors import MrfError, SolverDeclined
from mrfsolve.formats import results
from mrfsolve.formats.evidence import read_query
from mrfsolve.formats.labellings import read_labelling
from mrfsolve.formats.source import open_source
from mrfsolve.model.model import Model
from mrfsolve.solvers.result import Interrupted, Result
from mrfsolve.solvers.run import Progress
from mrfsolve.solvers.solving import solve

SECONDS_TO_WRITE_A_LABEL = 1.5e-7  # its two interval ends, in JSON
STATUSES_BEST_FIRST = ("optimal", "infeasible", "feasible", "unknown", "skipped", "error")

Watcher = Callable[[str], Callable[[Progress], None] | None]


@dataclass
class Outcome:
    status: str
    text: bytes  # in the style asked for, without any header
    complaint: str = ""  # for standard error
    interrupted: bool = False


@dataclass(frozen=True)
class Task:
    options: dict[str, Any]
    style: Style

    def run(self, problem: Problem, watch: Watcher) -> Outcome:
        try:
            return self.answer(problem, watch)
        except (MrfError, MemoryError) as error:
            message = str(error) if isinstance(error, MrfError) else f"{problem.name}: out of memory"
            return Outcome("error", self.failure_text(problem, message) if self.style.brief else b"", message)

    def header(self) -> bytes:
        raise NotImplementedError

    def answer(self, problem: Problem, watch: Watcher) -> Outcome:
        raise NotImplementedError

    def failure_text(self, problem: Problem, message: str) -> bytes:
        """A batch's row for a problem that was not solved."""
        raise NotImplementedError


@dataclass(frozen=True)
class SolveTask(Task):
    """`solve`, or with `solvers`, `compare`."""

    start: str | None = None
    solvers: tuple[str, ...] = ()
    query: str | None = None

    def header(self) -> bytes:
        if self.style.format == "csv":
            return results.csv_lines([rows.PER_LABEL_COLUMNS if self.style.per_label else rows.CSV_COLUMNS])
        if self.style.format == "table" and self.style.brief and not self.solvers:
            from mrfsolve.cli.rendering.answer import brief_header

            return brief_header(self.style, "energy", "bound")
        return b""

    def answer(self, problem: Problem, watch: Watcher) -> Outcome:
        model = problem.read()
        start = None if self.start is None else read_labelling(self.start, model, partial=True)
        query = None if self.query is None else read_query(open_source(self.query), model)
        answers: list[Result | dict[str, Any]] = []
        for solver in self.solvers or [self.options["solver"]]:
            options = {**self.options, "solver": solver, "time_limit": self._time_to_solve(model)}
            try:
                answers.append(solve(model, start=start, query=query, on_progress=watch(solver), **options))
            except Interrupted as interruption:
                return self._outcome(problem, [*answers, interruption.result], interrupted=True)
            except (SolverDeclined, MemoryError) as declined:
                reason = str(declined) if isinstance(declined, SolverDeclined) else f"{solver} ran out of memory"
                if not self.solvers:
                    raise SolverDeclined(f"{problem.name}: {reason}") from None
                answers.append(rows.failure_row(problem.name, "skipped", reason.partition(": ")[2] or reason, options))
        return self._outcome(problem, answers)

    def failure_text(self, problem: Problem, message: str) -> bytes:
        return self._render(problem, rows.failure_row(problem.name, "error", message, {"solver": None, **self.options}))

    def _time_to_solve(self, model: Model) -> float:
        """The limit covers the whole problem, so writing every label's interval must fit in it too."""
        limit = self.options["time_limit"]
        if self.options["min_marginals"] == "none" or not (self.style.format == "json" or self.style.per_label):
            return limit
        return limit - min(limit / 2, SECONDS_TO_WRITE_A_LABEL * len(model.unary))

    def _outcome(self, problem: Problem, answers: list[Result | dict[str, Any]], interrupted: bool = False) -> Outcome:
        statuses = [answer.status if isinstance(answer, Result) else answer["status"] for answer in answers]
        status = min(statuses, key=STATUSES_BEST_FIRST.index)
        if self.solvers and self.style.format == "table":
            from mrfsolve.cli.rendering.comparison import comparison

            text = comparison(problem.name, [self._summary(problem, answer) for answer in answers], self.style)
        else:
            text = b"".join(self._render(problem, answer) for answer in answers)
        complaint = f"{problem.name}: none of these solvers applies" if status == "skipped" else ""
        return Outcome(status, text, complaint, interrupted)

    def _summary(self, problem: Problem, answer: Result | dict[str, Any]) -> dict[str, Any]:
        if not isinstance(answer, Result):
            return answer
        row = rows.summary_row(problem.name, answer)
        return {**row, "solver": answer.requested_solver, "chosen_solver": answer.solver} if self.solvers else row

    def _render(self, problem: Problem, answer: Result | dict[str, Any]) -> bytes:
        row, style = self._summary(problem, answer), self.style
        if style.format == "json":
            return results.json_line(
                {**rows.full_row(problem.name, answer), **row} if isinstance(answer, Result) else row
            )
        if style.format == "uai":
            return (results.uai_query_labels if self.query else results.uai_labelling)(row["labelling"])
        if style.per_label:
            return results.csv_lines(rows.per_label_rows(problem.name, answer)) if isinstance(answer, Result) else b""
        if style.format == "csv":
            return results.csv_lines([[row[column] for column in rows.CSV_COLUMNS]])
        from mrfsolve.cli.rendering.answer import brief_answer, full_answer

        return (
            full_answer(problem.name, answer, style)
            if isinstance(answer, Result) and not style.brief
            else brief_answer(row, style)
        )
