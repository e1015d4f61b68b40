"""toulbar2's WCSP format: tables given as a default cost and a list of exceptions, under a ceiling."""

import math
import re
from dataclasses import replace

import numpy as np

from mrfsolve.errors import InputError
from mrfsolve.formats.numbers import Numbers, first_word
from mrfsolve.formats.source import Source
from mrfsolve.kernels import Array
from mrfsolve.model.builder import BadFactor, ModelBuilder
from mrfsolve.model.limits import MAX_ARITY, MAX_BUILT_TABLE, MAX_LABELS, MAX_NODES
from mrfsolve.model.model import Model


def read_wcsp(source: Source) -> Model:
    name_end = first_word(source)[1]
    try:
        numbers = Numbers(source, name_end)
    except InputError:
        if keyword := re.compile(rb"\s-1\s+([a-z<>=]\S*)").search(source.data, name_end):
            cause = f"the keyword constraint {keyword[1].decode(errors='replace')!r} is not supported, only tables"
            raise source.error(cause, source.line_of(keyword.start(1))) from None
        raise
    return _Reader(numbers).model()


class _Reader:
    def __init__(self, numbers: Numbers) -> None:
        self._numbers = numbers
        self._builder = ModelBuilder()
        self._shared: list[Array] = []
        self._entries_built = 0

    def model(self) -> Model:
        numbers = self._numbers
        nodes = numbers.take_count("the number of nodes", MAX_NODES)
        numbers.take_count("the largest domain")
        functions = numbers.take_count("the number of cost functions")
        self._ceiling = float(numbers.take(1, "the upper bound")[0])
        labels = numbers.take_whole(nodes, "the domain sizes", -(2**53), MAX_LABELS)
        if (labels < 0).any():
            raise numbers.error(
                "interval domains, marked by a negative size, are not supported", 4 + int(labels.argmin())
            )
        try:
            for node, count in enumerate(labels.tolist()):
                self._builder.add_node(node, count)
        except InputError as error:
            raise numbers.error(str(error), 4 + node) from None
        for number in range(functions):
            self._add_function(f"cost function {number} (of {functions})")
        numbers.expect_end("the last cost function")
        try:
            return replace(self._builder.build(), names=None, ceiling=self._ceiling)
        except BadFactor as error:
            raise numbers.error(str(error), error.place) from None

    def _add_function(self, name: str) -> None:
        numbers, labels, place = self._numbers, self._builder.labels, self._numbers.position
        arity = numbers.take_count(f"the arity of {name}", MAX_ARITY, low=-MAX_ARITY)
        scope = [numbers.take_count(f"a node of {name}", len(labels) - 1) for _ in range(abs(arity))]
        default = numbers.take(1, f"the default cost of {name}")[0]
        tuples = numbers.take_count(f"the tuple count of {name}", low=-len(self._shared))
        table = (
            self._shared[-tuples - 1]
            if tuples < 0
            else self._table([labels[node] for node in scope], default, tuples, name)
        )
        if arity < 0:
            self._shared.append(table)
        try:
            self._builder.add_table(self._builder.scope_of(scope), table, place)
        except InputError as error:
            raise numbers.error(f"{name}: {error}", place) from None

    def _table(self, shape: list[int], default: float, tuples: int, name: str) -> Array:
        numbers, first = self._numbers, self._numbers.position
        self._entries_built += math.prod(shape)
        if self._entries_built > MAX_BUILT_TABLE:
            raise numbers.error(f"{name} takes the tables beyond the limit of {MAX_BUILT_TABLE} entries", first - 1)
        rows = numbers.take(tuples * (len(shape) + 1), f"the tuples of {name}").reshape(tuples, len(shape) + 1)
        labels, costs = rows[:, :-1], rows[:, -1]
        is_bad = ((labels < 0) | (labels >= shape) | (labels != np.floor(labels))).any(axis=1)
        if is_bad.any():
            raise numbers.error(
                f"a tuple of {name} has a label outside its domain",
                first + int(is_bad.argmax()) * rows.shape[1],
            )
        if costs.min(initial=default) < 0:
            raise numbers.error(f"{name} has a negative cost", first - 2)
        table = np.full(shape, default)
        if tuples:
            table[tuple(labels.T.astype(np.int64))] = costs if shape else costs[-1]
        return np.where(table < self._ceiling, table, math.inf)
