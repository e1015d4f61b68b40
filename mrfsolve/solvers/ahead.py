"""Compiling the searches in a second process, while this one compiles what comes before them.

Numba compiles on one core, and a hard model needs so many kernels that a first solve would wait half a minute.
"""

import math
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache
from itertools import combinations, islice

import numpy as np

from mrfsolve.kernels import compilation, sized_for
from mrfsolve.solvers.run import Run


def compile_searches_ahead(run: Run) -> None:
    """Does nothing unless this process has had to compile, which shows that the cache is cold."""
    if compilation.has_compiled and run.threads > 1 and not getattr(sys, "frozen", False):
        _start_helper()


@cache
def _start_helper() -> None:
    with suppress(OSError):
        quiet = subprocess.DEVNULL
        helper = subprocess.Popen([sys.executable, "-P", "-m", __name__], stdin=quiet, stdout=quiet, stderr=quiet)
        threading.Thread(target=helper.wait, daemon=True).start()


def _compile_searches() -> None:
    from mrfsolve.model.model import Model
    from mrfsolve.solvers.messages.tightening import Tightening
    from mrfsolve.solvers.monitor import Monitor
    from mrfsolve.solvers.options import Options
    from mrfsolve.solvers.search import branch_and_bound
    from mrfsolve.solvers.search.and_or import and_or_steps
    from mrfsolve.solvers.search.best_first import best_first_steps
    from mrfsolve.solvers.search.local_search import LocalSearch

    # Too wide for the first mini-buckets, so that they must search.
    clique = Model.from_arrays(np.zeros((14, 2)), list(combinations(range(14), 2)), np.eye(2) / 3)
    methods = best_first_steps, lambda monitor: LocalSearch(monitor, 0).steps(), and_or_steps
    with sized_for(math.inf):
        for steps in (*methods, lambda monitor: Tightening(monitor).round()):
            monitor = Monitor(clique, Run(Options(min_marginals="none")))
            monitor.offer(np.zeros(14))
            list(islice(steps(monitor), 30))
        branch_and_bound.solve(Monitor(clique, Run(Options(time_limit=0.1, threads=1))))


if __name__ == "__main__":
    _compile_searches()
