"""Multi-label images beside bkgco's GCO. Times run from arrays to labelling."""

import subprocess
import sys

import numpy as np
import scenes
from bkgco import GCO
from harness import CORPUS, best_of, once, run_sections, show

from mrfsolve import Model, solve

HEADINGS = ("GCO s", "1 thread s", "2 threads s", "ratio, 1", "ratio, 2")
# What the Middlebury C++ TRW-S reaches, and in how many seconds on a machine where GCO takes 0.93 s on tsukuba.
REFERENCE = {
    "tsukuba": (369_217, 3.1),
    "venus": (3_047_927.8, 60),
    "teddy": (1_337_047.7, 53),
    "penguin": (15_343_531.9, 25),
    "house": (37_580_012.4, 22),
}


def arrays_of(name):
    return dict(np.load(CORPUS / "vision" / f"{name}.npz"))


def repeats_for(name):
    return 6 if name == "tsukuba" else 1


def gco(arrays, move):
    height, width, labels = arrays["unary"].shape
    with GCO.grid((height, width), labels) as problem:
        problem.set_data_cost(arrays["unary"].reshape(-1, labels))
        vertical, horizontal = (
            np.pad(arrays["vertical"], ((0, 1), (0, 0))),
            np.pad(arrays["horizontal"], ((0, 0), (0, 1))),
        )
        problem.set_smooth_cost_vh(arrays["pairwise"], vertical, horizontal)
        energy = getattr(problem, move)()
        problem.get_labeling()
    return energy


_gco_runs = {}


def gco_run(name):
    if name not in _gco_runs:
        arrays, move = arrays_of(name), "swap" if name == "venus" else "expansion"
        _gco_runs[name] = min(once(lambda: gco(arrays, move)) for _ in range(repeats_for(name)))
    return _gco_runs[name]


def seconds_until(name, solver, threads, is_reached):
    """The best of its runs. Each is cut off by Ctrl-C's own path as soon as it gets there."""
    arrays = arrays_of(name)

    def watch(progress):
        if is_reached(progress):
            raise KeyboardInterrupt

    def run():
        try:
            solve(
                Model.from_grid(**arrays),
                solver,
                threads=threads,
                min_marginals="none",
                on_progress=watch,
                time_limit=90,
            )
        except KeyboardInterrupt:
            return True
        return False

    ((taken, is_there),) = best_of(repeats_for(name), run)
    return taken if is_there else np.inf


def beside_gco(name, solver, is_reached):
    peer = gco_run(name)[0]
    one, two = (seconds_until(name, solver, threads, is_reached) for threads in (1, 2))
    show(name, peer, one, two, peer / one, peer / two)


def expansion():
    """`expansion`, to within 0.1% of GCO's energy."""
    show("", *HEADINGS)
    for name in ("tsukuba", "teddy"):
        beside_gco(name, "expansion", lambda progress, name=name: progress.energy <= 1.001 * gco_run(name)[1])


def auto():
    """`auto`, to GCO's energy or below."""
    show("", *HEADINGS)
    for name in ("tsukuba", "teddy", "venus"):
        beside_gco(name, "auto", lambda progress, name=name: progress.energy <= gco_run(name)[1])


def proofs():
    """`auto`, to a proof; and its gap after 20 s."""
    show("", *HEADINGS)
    for name in ("tsukuba", "venus"):
        beside_gco(name, "auto", lambda progress: progress.lower_bound >= progress.energy)
    for name in ("teddy", "penguin", "house"):
        result = solve(Model.from_grid(**arrays_of(name)), time_limit=20, min_marginals="none")
        show(name, "gap %", 100 * result.relative_gap, "seconds", result.seconds)


def bounds():
    """`trws`, to the bound of the C++ code, whose time is scaled to this machine by GCO's on tsukuba."""
    show("", "C++ s", *HEADINGS[1:], "of GCO's")
    for name, (bound, seconds) in REFERENCE.items():
        peer = seconds * gco_run("tsukuba")[0] / 0.93
        one, two = (
            seconds_until(name, "trws", n, lambda progress, bound=bound: progress.lower_bound >= bound) for n in (1, 2)
        )
        show(
            name, peer, one, two, peer / one, peer / two, two / gco_run(name)[0] if name in ("tsukuba", "teddy") else ""
        )


def _stereo_like(side):
    generator = np.random.default_rng(0)
    truth = np.kron(generator.integers(64, size=(side // 32 + 1,) * 2), np.ones((32, 32), int))[:side, :side]
    unary = generator.integers(12, size=(side, side, 64), dtype=np.int32)
    for row in range(side):
        unary[row] += np.minimum(np.abs(np.arange(64) - truth[row, :, None]), 8).astype(np.int32)
    return Model.from_grid(unary, 3 * np.minimum(np.abs(np.subtract.outer(np.arange(64), np.arange(64))), 3))


def _peak_memory():
    def peak():
        with open("/proc/self/status") as status:
            return next(1024 * int(line.split()[1]) for line in status if line.startswith("VmHWM"))

    solve(_stereo_like(64), "trws", iterations=2)
    before = peak()
    model = _stereo_like(1000)
    solve(model, "trws", iterations=4)
    print((peak() - before) / model.unary.nbytes)


def scale():
    """Nanoseconds a pixel at ten times the size, and the peak memory of `trws` with the caller's unaries."""
    show("", "1x", "10x", "ratio")
    small = scenes.photograph("astronaut", scale=2)
    mirrored = {
        name: np.pad(array, [(0, 2214)] * 2 + [(0, 0)] * (array.ndim - 2), "symmetric")
        for name, array in small.items()
        if name != "pairwise"
    }
    grids = [Model.from_grid(**small), Model.from_grid(pairwise=small["pairwise"], **mirrored)]
    for name, models, options in (
        ("cut, 1 and 10 megapixels", grids, {"solver": "graph-cut"}),
        ("trws, 0.1 and 1 megapixels", [_stereo_like(316), _stereo_like(1000)], {"solver": "trws", "iterations": 10}),
    ):
        runs = best_of(
            1, *(lambda model=model, options=options: solve(model, min_marginals="none", **options) for model in models)
        )
        each = [1e9 * taken / model.node_count for (taken, _), model in zip(runs, models, strict=True)]
        show(name, *each, each[1] / each[0])
    show("peak memory / float32 unaries", float(subprocess.check_output([sys.executable, __file__, "--memory"])))


if __name__ == "__main__":
    if sys.argv[1:] == ["--memory"]:
        _peak_memory()
    else:
        run_sections(expansion, auto, proofs, bounds, scale)
