"""Min-sum messages through one pairwise term: target[k] = min over i of source[i] + weight * term[i, k].

Profiles take O(h): a narrow one by shifting vectors, a wide one by Felzenszwalb and Huttenlocher's
distance transforms.
"""

from typing import Any, NamedTuple

import numpy as np

from mrfsolve.kernels import Array, routine, step
from mrfsolve.kernels.arithmetic import least_of_many, lowest, unsigned
from mrfsolve.kernels.machine import (
    LANES,
    Lanes,
    aligned_zeros,
    all_lowest,
    first_lane,
    lesser,
    load,
    load_some,
    slide_down,
    slide_up,
    splat,
    store,
    where_less,
)
from mrfsolve.model.limits import MAX_ARITY
from mrfsolve.model.terms import LINEAR, QUADRATIC, TABLE, Terms, origin_of, row_step_of

MARGIN = LANES  # also the widest band that is slid across


class Pad(NamedTuple):
    """One thread's room for one message."""

    source: Array  # label i is at MARGIN + i, with MARGIN entries of inf on each side; the last block is spare
    target: Array  # entries beyond the last label mean nothing
    apexes: Array  # the labels whose parabolas form the lower envelope
    crossings: Array  # where each of them becomes the lowest
    counting: Array  # 0, 1, 2, ...
    digits: Array  # (MAX_ARITY,) zeros between uses


def new_pad(labels: int, dtype: Any = np.float64) -> Pad:
    source = aligned_zeros(labels + 2 * MARGIN + 2 * LANES, dtype)
    source[:] = np.inf
    spare = labels + 2 * LANES  # also keeps two threads' pads off one cache line
    return Pad(
        source,
        aligned_zeros(spare, dtype),
        np.zeros(spare, np.int64),
        np.zeros(spare),
        np.arange(spare, dtype=dtype),
        np.zeros(MAX_ARITY, np.int64),
    )


class Term(NamedTuple):
    """One row of `Terms`, for two nodes of given sizes."""

    values: Array
    origin: int
    row_step: int
    rows: int
    columns: int
    padded: int  # rows, rounded up to whole blocks of lanes
    form: int
    radius: int
    slope: float
    slack: float


@step
def term_between(terms: Terms, term: int, rows: int, columns: int) -> Term:
    origin, row_step = origin_of(terms, term), row_step_of(terms, term, columns)
    form, radius = terms.form[term], terms.radius[term]
    return Term(
        terms.values,
        origin,
        row_step,
        rows,
        columns,
        -(-rows // LANES) * LANES,
        form,
        radius,
        terms.slope[term],
        terms.slack[term],
    )


@step
def moved(term: Term, by: int, padded: int) -> Term:
    """The term with its origin moved, and with `padded` given afresh."""
    sizes = term.row_step, term.rows, term.columns, padded
    return Term(term.values, term.origin + by, *sizes, term.form, term.radius, term.slope, term.slack)


@step
def fill_source(pad: Pad, values: Array) -> Lanes:
    """Make the values the source, and return the least in every lane."""
    nothing = low = splat(pad.source, np.inf)
    for block in range(0, len(values), LANES):
        lanes = load_some(values, block, len(values) - block, nothing)
        store(pad.source, MARGIN + block, lanes)
        store(pad.source, MARGIN + block + LANES, nothing)
        low = lesser(low, lanes)
    return all_lowest(low)


@step
def send(term: Term, weight: float, to_rows: bool, pad: Pad, source_low: Lanes) -> Lanes:
    """Fill the target, which is the first node if `to_rows`, and return its least entry in every lane."""
    is_profile = term.form != TABLE and weight > 0
    if is_profile and term.radius <= MARGIN:
        return _send_band(term, splat(pad.target, weight), pad, source_low)
    if is_profile and (term.form == LINEAR or term.form == QUADRATIC):
        return splat(pad.target, _send_wide(term, weight, pad, first_lane(source_low)))
    return splat(pad.target, _send_dense(term, weight, to_rows, pad))


@step
def _send_band(term: Term, weight: Lanes, pad: Pad, source_low: Lanes) -> Lanes:
    same = weight * splat(pad.target, term.values[unsigned(term.origin)])
    far = source_low + weight * splat(pad.target, term.values[unsigned(term.origin + term.radius)])
    for block in range(0, term.padded, LANES):
        from_below = from_above = load(pad.source, MARGIN + block)
        best = from_below + same
        below, above = load(pad.source, block), load(pad.source, MARGIN + block + LANES)
        for distance in range(1, term.radius):
            from_below, below = slide_up(below, from_below), slide_up(below, below)
            from_above, above = slide_down(from_above, above), slide_down(above, above)
            cost = weight * splat(pad.target, term.values[unsigned(term.origin + distance)])
            best = lesser(best, lesser(from_below, from_above) + cost)
        store(pad.target, block, lesser(best, far))
    return source_low + same


@routine
def _send_dense(term: Term, weight: float, to_rows: bool, pad: Pad) -> float:
    nothing, zeros, scale = splat(pad.target, np.inf), splat(pad.target, 0.0), splat(pad.target, weight)
    if to_rows:
        for row in range(term.rows):
            first, best = term.origin + row * term.row_step, nothing
            for block in range(0, term.columns, LANES):
                costs = load_some(term.values, first + block, term.columns - block, zeros)
                best = lesser(best, load(pad.source, MARGIN + block) + costs * scale)
            pad.target[row] = lowest(best)
    else:
        for block in range(0, term.columns, LANES):
            best = nothing
            for row in range(term.rows):
                if pad.source[MARGIN + row] == np.inf:
                    continue
                costs = load_some(term.values, term.origin + row * term.row_step + block, term.columns - block, zeros)
                best = lesser(best, splat(pad.target, pad.source[MARGIN + row]) + costs * scale)
            store(pad.target, block, best)
    return least_of_many(pad.target[: term.rows if to_rows else term.columns])


@routine
def _send_wide(term: Term, weight: float, pad: Pad, source_low: float) -> float:
    """The formula is lowered by its slack, so that it never exceeds the table as read."""
    source = pad.source[MARGIN : MARGIN + term.rows]
    ceiling = source_low + weight * (term.values[term.origin + term.radius] - term.values[term.origin])
    if term.form == LINEAR:
        _cones(source, weight * term.slope, pad.target)
    elif term.rows <= LANES * LANES:
        _parabolas_by_block(source, weight * term.slope, pad)
    else:
        _parabolas(source, weight * term.slope, ceiling, pad)
    base = weight * (term.values[term.origin] - term.slack)
    for block in range(0, term.rows, LANES):
        store(
            pad.target,
            block,
            lesser(load(pad.target, block), splat(pad.target, ceiling)) + splat(pad.target, base),
        )
    return source_low + base


@step
def _cones(source: Array, slope: float, target: Array) -> None:
    """Each value is one source plus one product, so rounding does not build up along a cone."""
    apex = 0
    for label in range(len(source)):
        apex = label if source[label] <= source[apex] + slope * (label - apex) else apex
        target[label] = source[apex] + slope * (label - apex)
    apex = len(source) - 1
    for label in range(len(source) - 1, -1, -1):
        apex = label if source[label] <= source[apex] + slope * (apex - label) else apex
        target[label] = min(target[label], source[apex] + slope * (apex - label))


@step
def _parabolas_by_block(source: Array, slope: float, pad: Pad) -> None:
    """The best source never moves back as the target label rises. So find it for the end of every block, a
    block to a lane, and then give each block only the sources between its two ends."""
    slopes, lanes = splat(pad.target, slope), load(pad.counting, 0)
    ends = (lanes + splat(pad.target, 1.0)) * splat(pad.target, LANES) - splat(pad.target, 1.0)
    even = odd = splat(pad.target, np.inf)
    even_at = odd_at = lanes
    for label in range(0, len(source), 2):  # two chains of comparisons overlap; the margin holds inf
        even, even_at = _if_lower(pad, label, ends, slopes, even, even_at)
        odd, odd_at = _if_lower(pad, label + 1, ends, slopes, odd, odd_at)
    store(pad.source, len(pad.source) - LANES, where_less(odd, even, odd_at, even_at))
    first = 0
    for block in range(0, len(source), LANES):
        last = min(max(first, int(pad.source[len(pad.source) - LANES + block // LANES])), len(source) - 1)
        best, targets = splat(pad.target, np.inf), load(pad.counting, block)
        for label in range(first, last + 1):
            best = lesser(best, _parabola(pad, label, targets, slopes))
        store(pad.target, block, best)
        first = last


@step
def _parabola(pad: Pad, label: int, targets: Lanes, slopes: Lanes) -> Lanes:
    distance = targets - splat(pad.target, pad.counting[unsigned(label)])
    return splat(pad.target, pad.source[unsigned(MARGIN + label)]) + slopes * (distance * distance)


@step
def _if_lower(pad: Pad, label: int, targets: Lanes, slopes: Lanes, best: Lanes, best_at: Lanes) -> tuple[Lanes, Lanes]:
    cost = _parabola(pad, label, targets, slopes)
    return lesser(cost, best), where_less(cost, best, splat(pad.target, pad.counting[unsigned(label)]), best_at)


@step
def _parabolas(source: Array, slope: float, ceiling: float, pad: Pad) -> None:
    count = 0
    for label in range(len(source)):
        if not source[label] < ceiling:
            continue
        crossing = -np.inf
        while count > 0:
            apex = pad.apexes[count - 1]
            rise = np.float64(source[label]) - np.float64(source[apex])
            crossing = 0.5 * (rise / (slope * (label - apex)) + label + apex)
            if crossing > pad.crossings[count - 1]:
                break
            count -= 1
        pad.apexes[count], pad.crossings[count] = label, crossing if count > 0 else -np.inf
        count += 1
    lowest_here = 0
    for label in range(len(source)):
        while lowest_here + 1 < count and pad.crossings[lowest_here + 1] < label:
            lowest_here += 1
        apex = pad.apexes[lowest_here]
        pad.target[label] = source[apex] + slope * (label - apex) ** 2 if count > 0 else np.inf
