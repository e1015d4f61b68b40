"""libDAI's .fg files: sparse tables of potentials, whose first node changes fastest."""

import math
from dataclasses import replace

import numpy as np

from mrfsolve.errors import InputError
from mrfsolve.formats.numbers import Numbers
from mrfsolve.formats.source import Source
from mrfsolve.kernels import Array
from mrfsolve.model.builder import ModelBuilder
from mrfsolve.model.limits import MAX_ARITY, MAX_BUILT_TABLE, MAX_LABELS
from mrfsolve.model.model import Model


def read_factor_graph(source: Source) -> Model:
    """Nodes are in ascending order of their numbers, which become their names unless they are 0, 1, 2, ..."""
    numbers = Numbers(source)
    labels: dict[int, int] = {}
    factors, room = [], MAX_BUILT_TABLE
    for number in range(count := numbers.take_count("the number of factors")):
        place, name = numbers.position, f"factor {number} (of {count})"
        scope, shape = _read_scope(numbers, name, labels)
        room -= math.prod(shape)
        if room < 0:
            raise numbers.error(f"{name} takes the tables beyond the limit of {MAX_BUILT_TABLE} entries", place)
        factors.append((scope, _read_table(numbers, name, shape), place))
    numbers.expect_end("the last factor")
    builder, place = ModelBuilder(), 0
    try:
        for node in sorted(labels):
            builder.add_node(node, labels[node])
        for scope, table, place in factors:
            builder.add_table(builder.scope_of(scope), table, place)
    except InputError as error:
        raise numbers.error(str(error), place) from None
    model = builder.build()
    return replace(model, names=None) if sorted(labels) == list(range(len(labels))) else model


def _read_scope(numbers: Numbers, name: str, labels: dict[int, int]) -> tuple[list[int], list[int]]:
    arity = numbers.take_count(f"the arity of {name}", MAX_ARITY)
    scope = [numbers.take_count(f"a node of {name}", low=-(2**53)) for _ in range(arity)]
    shape = [numbers.take_count(f"a label count of {name}", MAX_LABELS, low=1) for _ in range(arity)]
    for node, count in zip(scope, shape, strict=True):
        if labels.setdefault(node, count) != count:
            raise numbers.error(
                f"{name} gives node {node} {count} labels, but it had {labels[node]}", numbers.position - 1
            )
    return scope, shape


def _read_table(numbers: Numbers, name: str, shape: list[int]) -> Array:
    count = numbers.take_count(f"the entry count of {name}", math.prod(shape))
    first = numbers.position
    potentials = numbers.take(2 * count, f"the entries of {name}")[1::2]
    indices = numbers.whole_at(first + 2 * np.arange(count), f"an index of {name}", 0, math.prod(shape) - 1)
    is_bad = (potentials < 0) | (potentials == math.inf)
    if is_bad.any():
        raise numbers.error(
            f"{name} holds {potentials[is_bad][0]:g}, which is no potential", first + 2 * int(is_bad.argmax())
        )
    costs = np.full(math.prod(shape), math.inf)
    costs[indices[potentials > 0]] = 0.0 - np.log(potentials[potentials > 0])
    return costs.reshape(shape, order="F")
