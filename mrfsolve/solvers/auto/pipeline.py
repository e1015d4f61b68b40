"""`auto`: picks its steps from the model's measured structure, and says what it chose."""

from contextlib import closing

from mrfsolve.solvers.auto.general import general_steps
from mrfsolve.solvers.monitor import Monitor
from mrfsolve.solvers.parts import condensed


def solve(monitor: Monitor) -> None:
    with condensed(monitor) as part, closing(general_steps(part)) as steps:
        for _ in steps:
            pass
