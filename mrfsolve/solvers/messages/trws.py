"""`trws`: sequential tree-reweighted message passing, which raises a bound and never lowers it."""

from mrfsolve.kernels import sized_for
from mrfsolve.model.regularity import has_one_term
from mrfsolve.solvers.messages.ascent import ascend
from mrfsolve.solvers.messages.pairwise_trws import PairwiseTrws
from mrfsolve.solvers.messages.srmp import Srmp
from mrfsolve.solvers.monitor import Monitor
from mrfsolve.solvers.parts import condensed, regular


def solve(monitor: Monitor) -> None:
    with regular(monitor) as shaped:
        if has_one_term(shaped.model):
            ascend(PairwiseTrws(shaped))
            return
    with condensed(monitor) as part:
        method = Srmp(part)
        with sized_for(20 * method.work.sum()):
            ascend(method)
