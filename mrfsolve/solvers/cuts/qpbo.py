"""`qpbo`: roof duality's bound and certain nodes, extended by probing, and a labelling improved by it."""

from contextlib import ExitStack

import numpy as np

from mrfsolve.errors import SolverDeclined
from mrfsolve.kernels import Array
from mrfsolve.model.observation import cheapest_labels
from mrfsolve.model.restriction import Followers, Restriction, flags_for, restrict
from mrfsolve.solvers.cuts.roof import Roof
from mrfsolve.solvers.monitor import Monitor
from mrfsolve.solvers.parts import condensed, in_parts

FRUITLESS_IMPROVEMENTS = 5


def solve(monitor: Monitor) -> None:
    model = monitor.model
    if model.labels.max(initial=0) > 2:
        raise SolverDeclined("some nodes have more than two labels")
    if not model.factors.is_pairwise:
        raise SolverDeclined("the model has factors over three or more nodes")
    monitor.offer(cheapest_labels(model))
    generator = np.random.default_rng(monitor.options.seed)
    with ExitStack() as nested:
        part = monitor
        for _ in monitor.iterate():
            smaller = _reduce(part, generator) if part.model.node_count else None
            if smaller is None:
                break
            part = nested.enter_context(in_parts(part, [smaller], keeps_every_labelling=False))[0]
            part = nested.enter_context(condensed(part))
            part.offer(cheapest_labels(part.model))
            part.raise_bound_to_floor()
        part.certain_labels = np.full(part.model.node_count, -1)
    if monitor.is_proved:
        monitor.certain_labels = monitor.labelling
    if monitor.certain_labels is not None:
        monitor.run.reason = f"{np.count_nonzero(monitor.certain_labels >= 0)} of {model.node_count} nodes are certain"


def _reduce(monitor: Monitor, generator: np.random.Generator) -> Restriction | None:
    """A smaller model with the same optimum, if roof duality or probing finds one."""
    roof = Roof(monitor)
    if not roof.is_solved or monitor.should_stop():
        return None
    if (roof.labels() >= 0).any():
        return restrict(monitor.model, flags_for(monitor.model, roof.labels())).lowered(roof.doubt)
    _improve(monitor, roof, generator)
    labels, leader, opposes = _probe_all(monitor, roof)
    nodes = np.flatnonzero((leader != np.arange(len(leader))) & (labels < 0))
    if len(nodes) == 0 and (labels < 0).all():
        return None
    followers = Followers(nodes, leader[nodes], (opposes[nodes, None] ^ np.arange(2)).reshape(-1))
    return restrict(monitor.model, flags_for(monitor.model, labels), followers=followers).lowered(roof.doubt)


def _improve(monitor: Monitor, roof: Roof, generator: np.random.Generator) -> None:
    labelling = cheapest_labels(monitor.model) if monitor.labelling is None else monitor.labelling
    fruitless = 0
    while fruitless < FRUITLESS_IMPROVEMENTS and not monitor.should_stop():
        before = monitor.energy
        labelling = roof.improved(labelling, generator.permutation(len(labelling))).astype(np.int32)
        fruitless = 0 if monitor.offer(labelling) < before else fruitless + 1


def _probe_all(monitor: Monitor, roof: Roof) -> tuple[Array, Array, Array]:
    """Try both labels at each node. What follows from both is certain; what follows the node, merges with it."""
    nodes = monitor.model.node_count
    labels, leader, opposes = np.full(nodes, -1), np.arange(nodes), np.zeros(nodes, np.int64)
    is_grouped = np.zeros(nodes, bool)
    for node in range(nodes):
        if monitor.should_stop():
            break
        if is_grouped[node] or labels[node] >= 0:
            continue
        zero, one = roof.probe(node, 0), roof.probe(node, 1)
        roof.report(min(zero.bound, one.bound))
        decided = np.flatnonzero((zero.labels >= 0) & (one.labels >= 0))
        agreed = zero.labels[decided] == one.labels[decided]
        labels[decided[agreed]] = zero.labels[decided[agreed]]
        if zero.labels[node] == 0 and one.labels[node] == 1:
            followers = decided[~agreed & ~is_grouped[decided]]
            leader[followers], opposes[followers], is_grouped[followers] = node, zero.labels[followers], True
    return labels, leader, opposes
