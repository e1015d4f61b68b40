"""`swap`: Boykov, Veksler and Zabih's moves, in which the nodes of two labels are shared out anew."""

from collections.abc import Iterator

from mrfsolve.solvers.cuts.moves import Mover, pairwise_form
from mrfsolve.solvers.monitor import Monitor


def solve(monitor: Monitor) -> None:
    with pairwise_form(monitor) as shaped:
        mover, labels = Mover(shaped), int(shaped.model.labels.max(initial=0))
        moves, last_success = 0, 0
        for _ in shaped.iterate() if labels > 1 else ():
            for first, second in _pairs(labels):
                moves += 1
                if mover.swap(first, second):
                    last_success = moves
                if shaped.should_stop() or moves - last_success >= labels * (labels - 1) // 2:
                    return


def _pairs(labels: int) -> Iterator[tuple[int, int]]:
    """Near labels first: on ordered labels they gain the most."""
    return ((first, first + distance) for distance in range(1, labels) for first in range(labels - distance))
