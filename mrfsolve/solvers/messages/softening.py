"""Turning a min-sum message into the sum-product one. Each label's minimum keeps its sum within range."""

import numpy as np

from mrfsolve.kernels import Array, by_type, step
from mrfsolve.kernels.arithmetic import least
from mrfsolve.kernels.semirings import MinSum, SumProduct
from mrfsolve.model.factors import FactorGraph, added_at, next_entry, slot_part
from mrfsolve.model.terms import TABLE
from mrfsolve.solvers.messages.pad import MARGIN, Pad


@step
def _leave(_: MinSum, graph: FactorGraph, slot: int, added: Array, pad: Pad, message: Array) -> None:
    pass


@step
def _soften(_: SumProduct, graph: FactorGraph, slot: int, added: Array, pad: Pad, message: Array) -> None:
    factor = graph.factor_of[slot]
    sums = pad.source[MARGIN : MARGIN + len(message)]
    if graph.terms.form[graph.term[factor]] != TABLE and graph.weight[factor] > 0:
        source = slot_part(graph, added, 2 * graph.scope_start[factor] + 1 - slot)
        _sum_band(graph, factor, source, message, sums)
    else:
        _sum_table(graph, slot, added, pad.digits, message, sums)
    for label in range(len(message)):
        message[label] -= np.log(sums[label]) if message[label] < np.inf else 0.0


@step
def _sum_table(graph: FactorGraph, slot: int, added: Array, digits: Array, minima: Array, sums: Array) -> None:
    factor = graph.factor_of[slot]
    for label in range(len(sums)):
        sums[label] = 0.0
    entry, more = graph.origin[factor], True
    while more:
        others = added_at(graph, factor, slot, added, digits)
        for label in range(len(sums) if others < np.inf else 0):
            cost = others + graph.weight[factor] * graph.terms.values[entry + graph.stride[slot] * label]
            sums[label] += np.exp(min(minima[label] - cost, 0.0))
        entry, more = next_entry(graph, factor, slot, digits, entry)


@step
def _sum_band(graph: FactorGraph, factor: int, source: Array, minima: Array, sums: Array) -> None:
    """Every source counts at the profile's cap, and the near ones for what they add to that."""
    profile, weight = graph.terms.values[graph.origin[factor] :], graph.weight[factor]
    radius, low, total = graph.terms.radius[graph.term[factor]], least(source), 0.0
    for cost in source:
        total += np.exp(low - cost)
    for label in range(len(sums)):
        sums[label] = total * np.exp(min(minima[label] - low - weight * profile[radius], 0.0))
    for distance in range(1 - radius, radius):
        cost = weight * profile[abs(distance)]
        beyond_cap = -np.expm1(cost - weight * profile[radius])
        for label in range(max(0, -distance), min(len(sums), len(sums) - distance)):
            sums[label] += beyond_cap * np.exp(min(minima[label] - source[label + distance] - cost, 0.0))


# (pad.semiring, graph, slot, added, pad, message), changing the message in place
soften = by_type({MinSum: _leave, SumProduct: _soften})
