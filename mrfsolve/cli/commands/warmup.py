import click


@click.command("warmup")
def command() -> None:
    """Compile every kernel now, for containers and clusters.

    The code is kept beside the package, or else in the user's cache; NUMBA_CACHE_DIR overrides both.
    """
    import math
    import time

    from mrfsolve.bundled import bundled_folder
    from mrfsolve.cli.problems import model_files
    from mrfsolve.formats.reading import read
    from mrfsolve.kernels import sized_for
    from mrfsolve.solvers.warming import exercises

    started = time.monotonic()
    with sized_for(math.inf):
        models = [read(path) for path in model_files(str(bundled_folder()))]
    for name, exercise in exercises(models):
        click.echo(f"compiling: {name}", err=True)
        exercise()
    click.echo(f"Every kernel is compiled ({time.monotonic() - started:.0f} s).")
