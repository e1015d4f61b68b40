from typing import Any

import click

from mrfsolve.cli import parameters
from mrfsolve.solvers.table import SOLVERS


@click.command("compare")
@click.argument("files", nargs=-1, type=click.Path(readable=False), metavar="[FILE]...")
@click.option("--all-solvers", is_flag=True, help="Run every solver, as happens when none is named.")
@click.option(
    "--solver",
    "solvers",
    type=click.Choice(list(SOLVERS)),
    multiple=True,
    metavar="NAME",
    help="May be repeated.",
)
@parameters.limits(10)
@parameters.minimising
@parameters.reading
@parameters.writing("table", "json", "csv")
def command(
    files: tuple[str, ...],
    all_solvers: bool,
    solvers: tuple[str, ...],
    format: str,
    output: str | None,
    **options: Any,
) -> None:
    """Put solvers side by side. With no FILE, use the bundled problems."""
    import os
    from dataclasses import replace

    from mrfsolve.bundled import bundled_folder
    from mrfsolve.cli.batch import run_batch
    from mrfsolve.cli.problems import problems_from
    from mrfsolve.cli.style import style_for
    from mrfsolve.cli.tasks import SolveTask

    if all_solvers and solvers:
        raise click.UsageError("--all-solvers and --solver exclude each other.")
    problems, start = problems_from(files or [str(bundled_folder())], options), options.pop("start")
    if not files:
        problems = [replace(problem, name=os.path.basename(problem.path)) for problem in problems]
    if format != "json" and options["min_marginals"] == "auto":
        options["min_marginals"] = "none"  # they would not be shown
    style = style_for(format, output, brief=len(problems) > 1)
    task = SolveTask(options, style, start, tuple(dict.fromkeys(solvers or SOLVERS)))
    raise SystemExit(run_batch(task, problems, output))
