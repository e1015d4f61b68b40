"""`expansion`: Boykov, Veksler and Zabih's moves, in which any nodes may take one label."""

from mrfsolve.solvers.cuts.moves import Mover, expand_until_stable, pairwise_form
from mrfsolve.solvers.monitor import Monitor


def solve(monitor: Monitor) -> None:
    with pairwise_form(monitor) as shaped:
        expand_until_stable(Mover(shaped), shaped)
