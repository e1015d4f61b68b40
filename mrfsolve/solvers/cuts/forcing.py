"""Kohli and Torr's dynamic cuts: what it costs to force each node across a solved cut."""

import numpy as np

from mrfsolve.kernels import Array, kernel, step
from mrfsolve.solvers.cuts.flow import DEPTH_LIMIT, Network, Search, push_flow, reseat

UNLIMITED = 2**62


@step
def press(network: Network, search: Search, node: int, amount: int) -> int:
    """Add to what the node's sink side costs. Returns the change in the network's bound."""
    before = np.int64(network.excess[node])
    network.excess[node] = before + amount
    reseat(network, search, node)
    return min(before + amount, 0) - min(before, 0)  # type: ignore[return-value]


@kernel
def force_each(
    network: Network,
    search: Search,
    sides: Array,
    force: int,
    start: int,
    stop: int,
    budget: int,
    extra: Array,
) -> int:
    """Fill in `extra`, in units, from `start` until `stop` or the budget, and return the node reached.

    The flow drawn to one node stays there, where the next node finds it close by.
    """
    while start < stop and budget > 0:
        node, side = start + network.arcs.reach, np.int64(sides[start])
        extra[start] = 0
        if side != 0:
            search.state[DEPTH_LIMIT] = 1
            rise = press(network, search, node, -side * force) + (force if side > 0 else 0)
            flow, work = push_flow(network, search, UNLIMITED)
            extra[start] = rise + flow
            press(network, search, node, side * force)
            budget -= work + push_flow(network, search, UNLIMITED)[1]
        budget -= 10
        start += 1
    return start
