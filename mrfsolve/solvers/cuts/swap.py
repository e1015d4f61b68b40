"""`swap`: Boykov, Veksler and Zabih's moves, in which the nodes of two labels are shared out anew."""

from mrfsolve.solvers.cuts.moves import Mover, pairwise_form
from mrfsolve.solvers.monitor import Monitor


def solve(monitor: Monitor) -> None:
    with pairwise_form(monitor) as shaped:
        mover, labels = Mover(shaped), int(shaped.model.labels.max(initial=0))
        moves, last_success = 0, 0
        for _ in shaped.iterate():
            # Near labels first: on ordered labels they gain the most.
            for first, distance in (
                (first, distance) for distance in range(1, labels) for first in range(labels - distance)
            ):
                moves += 1
                if mover.swap(first, first + distance):
                    last_success = moves
                if shaped.should_stop() or moves - last_success >= labels * (labels - 1) // 2:
                    return
            if labels < 2:
                return
