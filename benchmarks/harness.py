"""What every benchmark shares: where the corpus is, how to time, and how to print."""

import lzma
import math
import os
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

CORPUS = Path(os.environ.get("MRFSOLVE_CORPUS", Path(__file__).parents[2] / "shared" / "corpus"))


def best_of(repeats, *jobs):
    """For each job, its least time and what it returned. The jobs take turns, after one run to warm up."""
    found = [(math.inf, None)] * len(jobs)
    for repeat in range(repeats + 1):
        for number, job in enumerate(jobs):
            started = time.perf_counter()
            value = job()
            if repeat:
                found[number] = min(found[number][0], time.perf_counter() - started), value
    return found


def once(job):
    started = time.perf_counter()
    value = job()
    return time.perf_counter() - started, value


def geometric_mean(values):
    return math.exp(sum(map(math.log, values)) / len(values))


@cache
def _scratch():
    return tempfile.TemporaryDirectory()


def scratch():
    return Path(_scratch().name)


def unpacked(path):
    """A plain copy of an .xz file, with its evidence beside it, so that neither side pays for unpacking."""
    if path.suffix != ".xz":
        return path
    copy = scratch() / path.stem
    copy.write_bytes(lzma.decompress(path.read_bytes()))
    if (evidence := path.with_suffix(".evid")).exists():
        Path(f"{copy}.evid").write_bytes(evidence.read_bytes())
    return copy


def show(name, *cells):
    print(
        f"  {name:<34}" + "".join(f"{cell:>13}" if isinstance(cell, str) else f"{cell:>13.4g}" for cell in cells),
        flush=True,
    )


def run_sections(*sections, needs_corpus=True):
    """Run the sections named on the command line, or all of them."""
    if needs_corpus and not CORPUS.is_dir():
        sys.exit(f"The corpus is not at {CORPUS}; set MRFSOLVE_CORPUS to its folder.")
    for section in sections:
        if section.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            print(f"{section.__name__}: {section.__doc__}", flush=True)
            section()
