"""One TRW-S pass over a pairwise model with one term, keeping a single message on each edge.

Each message points at the node that the next pass reaches first. Threads take rows in turn and each stays
just behind the row before, so the result does not depend on how many there are.
"""

from typing import NamedTuple

import numpy as np

from mrfsolve.kernels import Array, kernel, step
from mrfsolve.kernels.arithmetic import add_carefully, settled
from mrfsolve.kernels.machine import (
    LANES,
    first_equal,
    lesser,
    load,
    load_some,
    lowest,
    observe,
    publish,
    splat,
    store,
    store_some,
    take_ticket,
    yield_core,
)
from mrfsolve.model.pairs import Arcs, across, arc_span, edge_of, leads_on
from mrfsolve.solvers.messages.terms import MARGIN, Pad, Term, send

COUNTER_SPACING = 16  # keeps each row's progress on a cache line of its own
STRETCH = 32  # nodes between two looks at the row before
SPINS = 200


class Field(NamedTuple):
    arcs: Arcs
    unary: Array
    term: Term
    transposed: Term
    messages: Array  # (E * L,) never negative
    row: int  # nodes in a row
    lag: int  # a node needs the row before to be this far beyond its own column


class Pass(NamedTuple):
    forwards: bool
    cap: float  # on every message
    labelling: Array  # filled in as the pass goes, unless empty
    beliefs: Array  # the same: each label's belief above its node's least, for as many nodes as it holds
    core: Array  # (N,) or empty: nodes that keep what they receive, and count for nothing in the bound
    row_bounds: Array
    progress: Array  # the next row to take, then each row's finished nodes


class Desk(NamedTuple):
    """One thread's room. Its float type is the one that the pass computes in."""

    pad: Pad
    belief: Array
    places: Array  # where each of the node's messages starts


@kernel
def sweep_rows(field: Field, sweep: Pass, desk: Desk, end_row: int) -> None:
    """Take rows, counted in the pass's direction, until `end_row`."""
    nodes, rows = field.arcs.nodes, len(sweep.row_bounds)
    while True:
        turn = take_ticket(sweep.progress, 0)
        if turn >= end_row:
            return
        first = (turn if sweep.forwards else rows - 1 - turn) * field.row
        length = min(field.row, nodes - first)
        total, lost = 0.0, 0.0
        for start in range(0, length, STRETCH):
            stop = min(start + STRETCH, length)
            if turn > 0:
                _wait_for(sweep.progress, turn * COUNTER_SPACING, min(stop + field.lag, field.row))
            for column in range(start, stop):
                node = first + (column if sweep.forwards else length - 1 - column)
                total, lost = add_carefully(total, lost, _visit(field, sweep, desk, node))
            publish(sweep.progress, (turn + 1) * COUNTER_SPACING, stop if stop < length else field.row)
        sweep.row_bounds[turn] = settled(total, lost)


@step
def _wait_for(progress: Array, counter: int, needed: int) -> None:
    spins = 0
    while observe(progress, counter) < needed:
        spins += 1
        if spins > SPINS:
            yield_core()


@step
def _visit(field: Field, sweep: Pass, desk: Desk, node: int) -> float:
    """Share the node's belief among the edges ahead. Returns what that adds to the bound."""
    arcs, labels = field.arcs, field.term.rows
    first, degree = arc_span(arcs, node)
    ahead, behind = _gather(field, sweep.forwards, desk, node)
    if len(sweep.labelling):
        sweep.labelling[node] = _best_label(field, sweep, desk, node)
    if node * labels < len(sweep.beliefs):
        low = _least_belief(desk, labels)
        for label in range(labels):
            sweep.beliefs[node * labels + label] = desk.belief[label] - low
    in_core = len(sweep.core) > 0 and sweep.core[node]
    share = 1.0 / max(ahead, behind, 1)
    gain = (
        (1.0 - ahead * share) * _least_belief(desk, labels)
        if (ahead < behind or ahead == 0) and not in_core
        else 0.0
    )
    for offset in range(degree):
        if leads_on(arcs, node, first + offset) == sweep.forwards:
            edge, weight, holds_rows = edge_of(arcs, node, first + offset)
            if weight != 0:
                within_core = in_core and sweep.core[across(arcs, node, first + offset)[0]]
                given = 0.0 if in_core and not within_core else share
                term = field.term if holds_rows else field.transposed
                low = _pass_on(term, weight, given, sweep.cap, desk, field.messages, edge * labels)
                gain += 0.0 if within_core else low
    return gain


@step
def _gather(field: Field, forwards: bool, desk: Desk, node: int) -> tuple[int, int]:
    """Sum the node's belief, and count its edges ahead and behind."""
    arcs, labels = field.arcs, field.term.rows
    first, degree = arc_span(arcs, node)
    edges, ahead = 0, 0
    for offset in range(degree):
        edge, weight, _ = edge_of(arcs, node, first + offset)
        if weight != 0:
            desk.places[np.uint64(edges)] = edge * labels
            edges += 1
            ahead += 1 if leads_on(arcs, node, first + offset) == forwards else 0
    nothing, zeros = splat(desk.belief, np.inf), splat(desk.belief, 0.0)
    for block in range(0, labels, LANES):
        belief = load_some(field.unary, node * labels + block, labels - block, nothing)
        for edge in range(edges):
            belief = belief + load_some(
                field.messages, desk.places[np.uint64(edge)] + block, labels - block, zeros
            )
        store(desk.belief, block, belief)
    return ahead, edges - ahead


@step
def _least_belief(desk: Desk, labels: int) -> float:
    low = load(desk.belief, 0)
    for block in range(LANES, labels, LANES):
        low = lesser(low, load(desk.belief, block))
    return np.float64(lowest(low))


@step
def _pass_on(
    term: Term, weight: float, share: float, cap: float, desk: Desk, messages: Array, place: int
) -> float:
    """Turn the edge's message round, and return the constant taken out of it."""
    pad, labels = desk.pad, term.rows
    nothing, zeros = splat(desk.belief, np.inf), splat(desk.belief, 0.0)
    low = nothing
    for block in range(0, labels, LANES):
        shared = splat(desk.belief, share) * load(desk.belief, block)
        # A share of 0 makes NaN of a forbidden label, which must stay forbidden.
        source = lesser(shared - load_some(messages, place + block, labels - block, zeros), nothing)
        store(pad.source, MARGIN + block, source)
        low = lesser(low, source)
    constant = send(term, weight, False, pad, lowest(low))
    for block in range(0, labels, LANES):
        message = lesser(load(pad.target, block) - splat(pad.target, constant), splat(pad.target, cap))
        store_some(messages, place + block, labels - block, message)
    return constant


@step
def _best_label(field: Field, sweep: Pass, desk: Desk, node: int) -> int:
    """Given the labels behind the node, and the messages from ahead of it."""
    arcs, labels = field.arcs, field.term.rows
    first, degree = arc_span(arcs, node)
    nothing, zeros = splat(desk.belief, np.inf), splat(desk.belief, 0.0)
    best, best_label = np.inf, 0
    for block in range(0, labels, LANES):
        costs = load_some(field.unary, node * labels + block, labels - block, nothing)
        for offset in range(degree):
            edge, weight, holds_rows = edge_of(arcs, node, first + offset)
            if weight != 0 and leads_on(arcs, node, first + offset) == sweep.forwards:
                costs = costs + load_some(field.messages, edge * labels + block, labels - block, zeros)
            elif weight != 0:
                term = field.transposed if holds_rows else field.term
                row = term.origin + term.row_step * sweep.labelling[across(arcs, node, first + offset)[0]]
                costs = costs + splat(desk.belief, weight) * load_some(
                    term.values, row + block, labels - block, zeros
                )
        low = lowest(costs)
        if low < best:
            best, best_label = np.float64(low), block + first_equal(costs, low)
    return best_label
