import click


@click.command("warmup")
def command() -> None:
    """Compile every kernel now, for containers and clusters.

    The code is kept beside the package, or else in the user's cache; NUMBA_CACHE_DIR overrides both.
    """
    import math
    import time

    from mrfsolve.cli.warming import exercises
    from mrfsolve.kernels import sized_for

    started = time.monotonic()
    with sized_for(math.inf):
        for name, exercise in exercises():
            click.echo(f"compiling: {name}", err=True)
            exercise()
    click.echo(f"Every kernel is compiled ({time.monotonic() - started:.0f} s).")
