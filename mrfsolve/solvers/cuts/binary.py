"""The exact minimum of a binary submodular model, and its min-marginals."""

import math
from functools import partial

import numpy as np

from mrfsolve.kernels import Array, sized_for
from mrfsolve.kernels.threads import each_on_threads
from mrfsolve.model.pairs import Arcs
from mrfsolve.solvers.cuts.cutter import Cutter, edge_sizes
from mrfsolve.solvers.cuts.flow import Network, network_bytes, new_search
from mrfsolve.solvers.cuts.forcing import force_each
from mrfsolve.solvers.cuts.submodular import leanings_of
from mrfsolve.solvers.monitor import Monitor
from mrfsolve.solvers.run import SLICE

SMALL_FOR_MIN_MARGINALS = 5000  # nodes
FORCED_AT_ONCE = 2048  # nodes that a thread takes at a time


def cut(monitor: Monitor, arcs: Arcs, swaps: Array) -> "BinaryCut | None":
    """Solve the model, which `swaps` makes submodular. None if stopped first."""
    sizes = edge_sizes(monitor.model, arcs)
    clip = monitor.scale.forbidding if sizes.has_forbidden else sizes.largest_range
    while True:
        cutter = Cutter(monitor.model, arcs, clip, sizes.whole, monitor.run)
        if not cutter.solve(swaps, 1 - swaps, monitor.should_stop):
            return None
        solved = BinaryCut(monitor, cutter, is_clipped=sizes.has_forbidden or clip < sizes.largest_range)
        # Huge costs make the units coarse, but the labelling just found shows how far they can be clipped.
        if monitor.is_proved or monitor.useful_range > clip / 2:
            break
        clip = monitor.useful_range
    if monitor.wants_min_marginals and monitor.energy < math.inf:
        solved.offer_min_marginals()
    return solved


class BinaryCut:
    def __init__(self, monitor: Monitor, cutter: Cutter, is_clipped: bool) -> None:
        self.monitor = monitor
        self.cutter = cutter
        self._is_clipped = is_clipped
        labelling, gain = cutter.read()
        monitor.offer(labelling)
        self._value = cutter.cost_after(gain)
        model = monitor.model
        is_small = model.unary.dtype == cutter.network.room.dtype == np.int32 and abs(self._value) < 2**50
        if (
            cutter.is_exact
            and is_small
            and np.abs(model.terms.values).max(initial=0) < 2**20
            and not is_clipped
        ):
            self._error = self._lost = 0.0
        else:
            self._error = float(monitor.scale.rounding(self._value, additions=4))
            self._lost = 0.0 if cutter.is_exact else 2 * monitor.scale.survey.tables / cutter.units.per_cost
        monitor.raise_bound(self._value, self._error, self._lost)

    def offer_min_marginals(self) -> None:
        monitor, network = self.monitor, self.cutter.network
        inner = slice(network.arcs.reach, network.arcs.reach + network.arcs.nodes)
        self._sides = np.sign(network.depth[inner]).astype(np.int8)
        self._extra = np.abs(network.excess[inner]).astype(np.int64)  # a lower bound until the node is forced
        self._is_forced = np.zeros(network.arcs.nodes, bool)
        if monitor.options.min_marginals == "exact":
            self._force_all()
        monitor.lower_ends.append(partial(self._ends, lower=True))
        monitor.upper_ends.append(partial(self._ends, lower=False))

    def _force_all(self, within_limit: bool = True) -> None:
        network, run = self.cutter.network, self.monitor.run
        nodes, force = network.arcs.nodes, int(2 * self.cutter.units.node_clip * self.cutter.units.per_cost)
        threads = max(1, min(run.threads, nodes // FORCED_AT_ONCE))
        if not run.fits(threads * network_bytes(network.arcs, network.room.dtype)):
            threads = 1
        idle = [
            (Network(network.arcs, *map(np.copy, network[1:])), new_search(nodes)) for _ in range(threads - 1)
        ]
        idle.append((network, new_search(nodes)))

        def force_range(start: int, stop: int) -> None:
            own = idle.pop()
            while start < stop and not (within_limit and run.is_over()):
                reached = force_each(*own, self._sides, force, start, stop, SLICE, self._extra)
                self._is_forced[start:reached], start = True, reached
            idle.append(own)

        with sized_for(100 * self.monitor.model.size):
            ranges = [
                (start, min(nodes, start + FORCED_AT_ONCE)) for start in range(0, nodes, FORCED_AT_ONCE)
            ]
            each_on_threads([partial(force_range, *span) for span in ranges], threads)

    def _ends(self, nodes: int, lower: bool) -> Array:
        monitor, units = self.monitor, self.cutter.units
        is_due = monitor.options.min_marginals == "auto" and len(self._sides) <= SMALL_FOR_MIN_MARGINALS
        if is_due and not self._is_forced.any() and monitor.run.stopped_by is None:
            self._force_all(within_limit=False)
        sides, extra = self._sides[:nodes], self._extra[:nodes] / units.per_cost
        ends = np.full((nodes, 2), self._value)
        every, forced = (
            np.arange(nodes),
            np.where(sides > 0, self.cutter.choice.one[:nodes], self.cutter.choice.zero[:nodes]),
        )
        unary = monitor.model.unary[: 2 * nodes].reshape(nodes, 2).astype(np.float64)
        beyond_clip = np.maximum(unary[every, forced] - unary[every, 1 - forced] - units.node_clip, 0)
        ends[every, forced] += extra + beyond_clip
        error = self._error + 2 * monitor.scale.rounding(ends, additions=4)
        if self._is_clipped:
            # No labelling below the clip pays a clipped cost, and if only `inf` was clipped, every other does.
            above_floor = self._value + extra - monitor.scale.survey.floor
            doubt = float(monitor.scale.rounding(self._value, additions=8))
            through_clipped = above_floor + (-doubt if lower else doubt) >= 0.75 * units.edge_clip
            if not lower or units.edge_clip >= monitor.scale.forbidding:
                ends[every[through_clipped], forced[through_clipped]] = math.inf
        if lower:
            return (ends - error).reshape(-1)
        ends[every, forced] = np.where(self._is_forced[:nodes], ends[every, forced], math.inf)
        ignored = leanings_of(monitor.model.terms).ignored * np.abs(self.cutter.network.arcs.weights).sum(
            dtype=float
        )
        return (ends + error + self._lost + ignored).reshape(-1)
