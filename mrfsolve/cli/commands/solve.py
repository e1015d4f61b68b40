from typing import Any

import click

from mrfsolve.cli import parameters
from mrfsolve.solvers.table import SOLVERS


@click.command("solve")
@click.argument("files", nargs=-1, required=True, type=click.Path(readable=False), metavar="FILE...")
@click.option(
    "--solver",
    type=click.Choice(list(SOLVERS)),
    default="auto",
    metavar="NAME",
    help="See `mrfsolve solvers`.",
)
@parameters.limits(60)
@parameters.minimising
@click.option("--best", type=click.IntRange(min=1), default=1, metavar="K", help="List the K lowest labellings.")
@click.option("--query", type=click.Path(), help="Marginal MAP: label the nodes in this file, and sum out the rest.")
@parameters.reading
@parameters.writing("table", "json", "csv", "uai")
@parameters.per_label
def command(files: tuple[str, ...], format: str, output: str | None, per_label: bool, **options: Any) -> None:
    """Find the labelling of least energy, with a bound and min-marginals.

    FILE is a model, a folder of models, or - for standard input.
    """
    from mrfsolve.cli.batch import run_batch
    from mrfsolve.cli.problems import problems_from
    from mrfsolve.cli.style import style_for
    from mrfsolve.cli.tasks import SolveTask

    problems, start, query = problems_from(files, options), options.pop("start"), options.pop("query")
    style = style_for(format, output, per_label, brief=len(problems) > 1)
    raise SystemExit(run_batch(SolveTask(options, style, start, query=query), problems, output))
