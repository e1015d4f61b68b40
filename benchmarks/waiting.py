"""Wall time of whole commands: start-up, first solves and batches; and finding an object by its parts."""

import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import CORPUS, best_of, once, run_sections, scratch, show, unpacked

from mrfsolve.images.parts import locate_parts

ROOT = Path(__file__).parent.parent


def command(*arguments, cache=None):
    settings = os.environ | ({"NUMBA_CACHE_DIR": cache} if cache else {})
    return subprocess.run(
        [sys.executable, "-m", "mrfsolve", *map(str, arguments)], capture_output=True, text=True, env=settings
    )


def small_model():
    return unpacked(CORPUS / "map" / "Segmentation_13.uai.xz")


def start_up():
    """Seconds, as the median of nine runs. Only the last has anything compiled."""
    with tempfile.TemporaryDirectory() as empty:
        for name, arguments, cache in (
            ("--help", ["--help"], empty),
            ("solve chain.uai", ["solve", ROOT / "problems" / "chain.uai"], empty),
            ("compare --all-solvers", ["compare", "--all-solvers"], empty),
            ("solve Segmentation_13.uai", ["solve", small_model()], None),
        ):
            runs = [once(lambda arguments=arguments, cache=cache: command(*arguments, cache=cache)) for _ in range(9)]
            assert all(done.returncode == 0 for _, done in runs)
            show(name, np.median([taken for taken, _ in runs]))


def first_solves():
    """Seconds with nothing compiled."""
    for path in (small_model(), CORPUS / "map" / "pedigree34.uai.xz", CORPUS / "vision" / "tsukuba.npz"):
        with tempfile.TemporaryDirectory() as empty:
            taken, done = once(lambda path=path, empty=empty: command("solve", path, cache=empty))
            assert "optimal" in done.stdout
            show(path.name, taken)
            # The helper that compiles ahead must not run into the next measurement.
            command("solve", CORPUS / "map" / "Grids_21.uai.xz", "--time-limit", 1, cache=empty)


def batch():
    """Seconds for 200 copies of Segmentation_13, one of them cut short."""
    (folder := scratch() / "batch").mkdir()
    text = small_model().read_text()
    for number in range(200):
        (folder / f"{number:03}.uai").write_text(text[: len(text) // 2] if number == 77 else text)
    ((taken, done),) = best_of(3, lambda: command("solve", folder, "--jobs", 2, "--format", "json"))
    assert (done.returncode, done.stdout.count('"optimal"'), done.stdout.count('"error"')) == (1, 199, 1)
    show("--jobs 2", taken)


def parts():
    """Seconds for the drawn figure's six parts with min-marginals, and for nine times the positions."""
    figure = runpy.run_path(str(ROOT / "examples" / "locate_figure.py"))
    small = figure["part_costs"](figure["drawn_scene"](np.random.default_rng(0)))
    for costs in (small, np.tile(small, (3, 3))):
        ((taken, _),) = best_of(5, lambda costs=costs: locate_parts(costs, figure["EDGES"], figure["OFFSETS"], 0.2))
        show(" x ".join(map(str, costs.shape)), taken)


if __name__ == "__main__":
    run_sections(start_up, first_solves, batch, parts)
