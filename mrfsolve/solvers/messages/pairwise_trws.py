"""TRW-S at image scale. Large models iterate in float32; only a pass in float64 reports a bound."""

import math
from functools import partial

import numpy as np

from mrfsolve.kernels import Array, sized_for
from mrfsolve.kernels.arithmetic import EPSILON
from mrfsolve.kernels.machine import LANES, aligned_zeros
from mrfsolve.kernels.threads import side_by_side
from mrfsolve.model.indexing import frozen
from mrfsolve.model.model import Model
from mrfsolve.model.pairs import arcs_of, largest_degree
from mrfsolve.model.terms import TABLE
from mrfsolve.solvers.messages.terms import Term, new_pad, term_between
from mrfsolve.solvers.messages.wavefront import COUNTER_SPACING, STRETCH, Desk, Field, Pass, sweep_rows
from mrfsolve.solvers.monitor import Monitor
from mrfsolve.solvers.run import SLICE

NARROW_FROM = 50_000  # labels in all
_NO_NODES, _NO_BELIEFS, _NO_CORE = np.zeros(0, np.int32), np.zeros(0), np.zeros(0, bool)


class PairwiseTrws:
    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor
        model, survey = monitor.model, monitor.scale.survey
        arcs, labels = arcs_of(model), model.uniform_labels
        low, high = (float(extreme[0]) for extreme in model.terms.extremes())
        # float32 must resolve the edges' costs beside the sum of the minima, and hold them at all.
        carried = float(np.abs(arcs.weights).sum(dtype=np.float64)) * max(high - low, 0.0)
        self._message_range = (
            math.inf if np.isinf(model.terms.values).any() else carried
        )  # of all edges together
        suits = survey.floor_magnitude <= 100 * carried and 1e-20 < carried < 1e30 and survey.largest < 1e30
        dtype = np.float32 if suits and len(model.unary) >= NARROW_FROM else np.float64
        monitor.run.require_memory(len(arcs.weights) * labels * np.dtype(dtype).itemsize, "its messages")
        messages = aligned_zeros(len(arcs.weights) * labels, dtype)
        self.field = Field(arcs, model.unary, *_terms_both_ways(model), messages, *_rows_of(model))

        self._rows = -(-model.node_count // self.field.row)
        rows_at_once = (
            self.field.row // (self.field.lag + 2 * STRETCH) if len(model.unary) >= NARROW_FROM else 1
        )
        threads = max(1, min(monitor.run.threads, rows_at_once))
        self._desks = {kind: [self._new_desk(kind) for _ in range(threads)] for kind in {dtype, np.float64}}
        per_label = labels if self.field.term.form == TABLE else 1
        self._work = (len(arcs.weights) + model.node_count) * (labels * per_label + 100)
        self._exact_value: float | None = None  # of the last pass, if it ran backwards in float64
        self._cap = math.inf
        self.value = -math.inf  # the last pass's bound, not to be trusted
        if monitor.wants_min_marginals:
            monitor.lower_ends.append(self._lower_ends)

    def _new_desk(self, dtype: type) -> Desk:
        labels, degree = self.field.term.rows, largest_degree(self.field.arcs)
        return Desk(
            new_pad(labels, dtype), aligned_zeros(labels + 2 * LANES, dtype), np.zeros(degree + 16, np.int64)
        )

    def iterate(self, report: bool) -> None:
        """A forward and a backward pass. With `report`, the monitor gets a labelling and a bound."""
        cap = self.monitor.useful_range
        if cap < 1e-6 * self._cap < math.inf:  # messages on the old scale would drown the new one
            self.field.messages[:] = 0
        self._cap = cap
        labelling = np.zeros(self.field.arcs.nodes if report else 0, np.int32)
        if self.run_pass(True, labelling=labelling) is None:
            return
        if report:
            self.monitor.offer(labelling)
        value = self.run_pass(False, exact=report)
        if value is not None:
            self.value = value
            if report:
                self.monitor.raise_bound(value, self.error_of(value))

    def error_of(self, value: float, epsilon: float = EPSILON) -> float:
        """The most that rounding, on costs and on messages, can have added to a pass's bound."""
        if not math.isfinite(value):
            return 0.0
        messages = min(self._message_range, len(self.field.arcs.weights) * self._cap)
        return (
            epsilon
            * (largest_degree(self.field.arcs) + 8)
            * (float(self.monitor.scale.magnitude(value)) + 2 * messages)
        )

    def run_pass(
        self,
        forwards: bool,
        exact: bool = False,
        labelling: Array = _NO_NODES,
        beliefs: Array = _NO_BELIEFS,
        core: Array = _NO_CORE,
        rows: int | None = None,
    ) -> float | None:
        """The pass's bound, or None if it was stopped. A pass over `rows` rows only is never stopped."""
        progress = np.zeros((self._rows + 1) * COUNTER_SPACING, np.int64)
        sweep = Pass(
            forwards,
            min(self._cap, 1e37 if self.field.messages.itemsize == 4 else math.inf),
            labelling,
            beliefs,
            core,
            np.zeros(self._rows),
            progress,
        )
        desks = self._desks[np.float64 if exact else self.field.messages.dtype.type]
        stride = max(len(desks), int(self._rows * 40 * SLICE * len(desks) / self._work))
        self._exact_value = None
        with sized_for(self._work):
            for start in range(0, rows or self._rows, stride):
                if start and rows is None and self.monitor.run.is_over():
                    return None
                progress[0] = start
                end = min(start + stride, rows or self._rows)
                side_by_side([partial(sweep_rows, self.field, sweep, desk, end) for desk in desks])
        value = math.fsum([self.monitor.model.constant, *sweep.row_bounds.tolist()])
        if exact and not forwards and not len(core):
            self._exact_value = value
        return value

    def _lower_ends(self, nodes: int) -> Array:
        """When a pass visits a node, its belief sits on a reparameterization at least as good as the last pass's."""
        labels = self.field.term.rows
        if self._exact_value is None and not self.monitor.run.is_over():
            self.run_pass(False, exact=True)
        value = self._exact_value
        if value is None or nodes == 0:
            return np.full(nodes * labels, -math.inf)
        rows = -(-nodes // self.field.row)
        # The pass turns round the messages of the rows that it visits, so they are put back.
        arcs = self.field.arcs
        visited = (
            self.field.messages.reshape(-1, arcs.nodes * labels)[:, : rows * self.field.row * labels]
            if arcs.reach
            else self.field.messages
        )
        saved, beliefs = visited.copy(), np.empty(nodes * labels)
        self.run_pass(True, exact=True, beliefs=beliefs, rows=rows)
        visited[...], self._exact_value = saved, value
        beliefs *= 1 - 1e-12
        beliefs += value - 2 * self.error_of(value, float(np.finfo(saved.dtype).eps))
        return beliefs


def _terms_both_ways(model: Model) -> tuple[Term, Term]:
    labels = model.uniform_labels
    found = term_between(model.terms, 0, labels, labels)
    term = Term(found.values, *map(int, found[1:7]), float(found.slope), float(found.slack))
    if term.form != TABLE:
        return term, term
    return term, term._replace(values=frozen(model.terms.table(0, (labels, labels)).T).reshape(-1))


def _rows_of(model: Model) -> tuple[int, int]:
    """A row's length and the lag. Without a lattice, rows are mere slices and cannot overlap."""
    lattice = model.lattice
    if lattice is None or len(lattice.shape) < 2:
        return 4096, 4096
    row = math.prod(lattice.shape[1:])
    leaning = lattice.offsets[:, 0] * row - lattice.links.strides
    return row, int(leaning[lattice.offsets[:, 0] > 0].max(initial=0))
