import click

from mrfsolve.solvers.table import SOLVERS


@click.command("solvers")
def command() -> None:
    """List the solvers, what each accepts and what it guarantees."""
    from mrfsolve.cli.rendering import text
    from mrfsolve.cli.style import style_for

    table = text.new_table("solver", "accepts", "guarantees", "sums", left=4)
    table.columns[0].no_wrap = True
    for name, solver in SOLVERS.items():
        table.add_row(text.plain(name, "bold"), solver.accepts, solver.guarantees, "yes" if solver.sums else "")
    click.echo(text.rendered(style_for(), table), nl=False)
