import math
from typing import Any

import click

from mrfsolve.cli import parameters
from mrfsolve.solvers.table import SOLVERS

SUMMING = [name for name, solver in SOLVERS.items() if solver.sums]


@click.command("marginals")
@click.argument("files", nargs=-1, required=True, type=click.Path(readable=False), metavar="FILE...")
@click.option(
    "--solver", type=click.Choice(list(SOLVERS)), default="auto", metavar="NAME", help=", ".join(SUMMING) + "."
)
@click.option(
    "--temperature",
    type=parameters.Number(0, math.inf, True, True),
    default=1.0,
    metavar="T",
    help="Divides every cost.",
)
@click.option("--samples", type=click.IntRange(min=0), default=0, metavar="N", help="Draw exact samples too.")
@click.option("--factors", is_flag=True, help="Add each factor's marginals to the JSON.")
@parameters.limits(60)
@parameters.reading
@parameters.writing("table", "json", "csv", "uai")
@click.option(
    "--task", type=click.Choice(["MAR", "PR", "both"], case_sensitive=False), default="both", help="For --format uai."
)
@parameters.per_label
def command(
    files: tuple[str, ...], format: str, output: str | None, per_label: bool, factors: bool, task: str, **options: Any
) -> None:
    """Find each node's marginals and log Z, where P(x) is exp(-E(x)) / Z."""
    from mrfsolve.cli.batch import run_batch
    from mrfsolve.cli.marginal_task import MarginalTask
    from mrfsolve.cli.problems import problems_from
    from mrfsolve.cli.style import style_for

    if (factors and format != "json") or (options["samples"] and (per_label or format in ("csv", "uai"))):
        raise click.UsageError("--factors needs --format json, and --samples that or a table.")
    problems = problems_from(files, options)
    style = style_for(format, output, per_label, brief=len(problems) > 1)
    raise SystemExit(run_batch(MarginalTask(options, style, factors, task), problems, output))
