"""Every command, reader, writer and solver on awkward shapes, at one size and at ten times that.

Times are seconds. "growth" is the larger time over ten times the smaller, so 1 is in proportion to the job.
"""

import subprocess
import sys
from functools import cache, partial

from harness import best_of, once, run_sections, scratch, show
from shapes import SHAPES, chain, grid, high_arity, many_labels, short_chain

from mrfsolve import InputError, Model, SolverDeclined, check_certificate, marginals, read, solve, write
from mrfsolve.formats.table import READABLE, WRITABLE
from mrfsolve.solvers.table import SOLVERS

LIMIT = 5


@cache
def model_of(shape, scale):
    return shape(scale)


def at_both_sizes(name, job_for):
    """`job_for(scale)` prepares, untimed, the job that is timed."""
    try:
        ((small, _),) = best_of(1, job_for(1))
        large, outcome = once(job := job_for(10))
        if large < 3:  # the first use of so much memory is slow in itself
            large = min(large, once(job)[0])
    except (SolverDeclined, InputError):
        return
    show(name, small, large, large / small / 10, getattr(outcome, "status", ""))


def headings():
    show("", "1x", "10x", "growth")


def auto():
    """Building, solving with min-marginals, summing, and checking a certificate."""
    headings()
    for shape in SHAPES:
        name = shape.__name__
        at_both_sizes(f"{name}: solve", lambda scale, shape=shape: partial(solved, model_of(shape, scale)))
        at_both_sizes(
            f"{name}: marginals",
            lambda scale, shape=shape: partial(marginals, model_of(shape, scale), time_limit=LIMIT),
        )
        if shape is not many_labels:  # checking writes every table out
            at_both_sizes(f"{name}: check", partial(checking, shape))
        model_of.cache_clear()


def solved(model):
    result = solve(model, time_limit=LIMIT)
    assert result.min_marginals is not None
    return result


def checking(shape, scale):
    model = model_of(shape, scale)
    return partial(check_certificate, model, solve(model, "trws", iterations=2, certificate=True).certificate)


def solvers():
    """Each solver for two iterations, where it applies."""
    headings()
    for shape in SHAPES:
        for solver in list(SOLVERS)[1:]:
            run = partial(solve, solver=solver, iterations=2, time_limit=LIMIT, min_marginals="none")
            at_both_sizes(
                f"{shape.__name__}: {solver}", lambda scale, run=run, shape=shape: partial(run, model_of(shape, scale))
            )
        model_of.cache_clear()


def path_of(shape, scale, format):
    return scratch() / f"{shape.__name__}{scale}.{format}"


def formats():
    """Writing and reading each format, and networkx. The larger chains have 50,000 and a million nodes."""
    headings()
    for shape in (short_chain, high_arity):
        for format in WRITABLE:
            path = partial(path_of, shape, format=format)
            name = f"{shape.__name__}: {format}"
            at_both_sizes(
                f"{name} out", lambda scale, shape=shape, path=path: partial(write, shape(scale), path(scale))
            )
            if format in READABLE:
                at_both_sizes(f"{name} in", lambda scale, path=path: partial(read, path(scale)))
    at_both_sizes("chain: to networkx", lambda scale: lambda: chain(scale).graph)
    at_both_sizes("chain: from networkx", lambda scale: partial(Model.from_networkx, chain(scale).graph))


def command(*arguments):
    subprocess.run([sys.executable, "-m", "mrfsolve", *map(str, arguments)], stdout=subprocess.DEVNULL, check=True)


def mixed_chain(scale):
    """Its nodes differ in their numbers of labels, so that no result is one array."""
    nodes = 100_000 * scale
    counts = " ".join(["2 3"] * (nodes // 2))
    scopes = "".join(f"2 {node} {node + 1}\n" for node in range(nodes - 1))
    tables = "6 1 2 3 4 5 6\n" * (nodes - 1)
    path = scratch() / f"mixed{scale}.uai"
    path.write_text(f"MARKOV\n{nodes}\n{counts}\n{nodes - 1}\n{scopes}{tables}")
    return path


def saved_grid(scale):
    write(grid(scale), path := path_of(grid, scale, "npz"))
    return path


def commands():
    """Whole commands, on a grid of up to a megapixel and a chain of up to a million nodes."""
    headings()
    result, two = scratch() / "result", ["--iterations", 2]
    for name, make in (("grid", cache(saved_grid)), ("chain", cache(mixed_chain))):
        for label, *arguments in (
            ("table", "solve", *two),
            ("json", "solve", *two, "--format", "json"),
            ("csv", "solve", *two, "--format", "csv"),
            ("per label", "solve", *two, "--per-label"),
            ("marginals json", "marginals", *two, "--format", "json"),
            ("marginals uai", "marginals", *two, "--format", "uai"),
            ("marginals per label", "marginals", *two, "--per-label"),
            ("info", "info"),
        ):
            at_both_sizes(
                f"{name}: {label}",
                lambda scale, arguments=arguments, make=make: partial(command, *arguments, make(scale)),
            )

        def scoring(scale, *options, make=make):
            command("solve", make(scale), *two, "--format", "uai", "--output", result)
            return partial(command, "energy", make(scale), result, *options)

        at_both_sizes(f"{name}: energy", scoring)
        at_both_sizes(f"{name}: energy terms", lambda scale, scoring=scoring: scoring(scale, "--terms"))


if __name__ == "__main__":
    run_sections(auto, solvers, formats, commands, needs_corpus=False)
