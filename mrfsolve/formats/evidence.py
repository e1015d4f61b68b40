"""UAI evidence files, with or without the leading sample count of 2010, and query files."""

from collections.abc import Hashable

from mrfsolve.formats.numbers import Numbers
from mrfsolve.formats.source import Source
from mrfsolve.kernels import Array
from mrfsolve.model.model import Model


def read_evidence(source: Source, labels: Array) -> dict[int, int]:
    numbers = Numbers(source)
    if samples := _sample_count(source, numbers):
        raise source.error(f"it holds {samples} evidence samples; give a file with one")
    if numbers.left and numbers.left % 2 == 0 and numbers.values[0] == 1:
        numbers.position = 1
    count = numbers.take_count("the number of observed nodes (0 for none)")
    first = numbers.position
    pairs = numbers.take_whole(2 * count, f"the {count} node-label pairs", 0, 2**53).reshape(count, 2)
    numbers.expect_end(f"the {count} node-label pairs")
    observed: dict[int, int] = {}
    for row, (node, label) in enumerate(pairs.tolist()):
        if node >= len(labels):
            cause = f"there is no node {node}; nodes are 0 to {len(labels) - 1}"
        elif label >= labels[node]:
            cause = f"node {node} has no label {label}; its labels are 0 to {labels[node] - 1}"
        elif observed.setdefault(node, label) != label:
            cause = f"node {node} is observed as both {observed[node]} and {label}"
        else:
            continue
        raise numbers.error(cause, first + 2 * row)
    return observed


def read_query(source: Source, model: Model) -> list[Hashable]:
    """A count, then that many node indices. Returns the nodes by name."""
    numbers = Numbers(source)
    count = numbers.take_count("the number of query nodes")
    nodes = numbers.take_whole(count, f"the {count} query nodes", 0, model.node_count - 1)
    numbers.expect_end(f"the {count} query nodes")
    return [model.node_name(node) for node in nodes.tolist()]


def _sample_count(source: Source, numbers: Numbers) -> int:
    """The number of samples if there are several, else 0."""
    values = numbers.values.tolist()
    if not values or not 2 <= values[0] < len(values):
        return 0
    end = 1.0
    widths: list[float] = []
    while end < len(values) and len(widths) < values[0] and values[int(end)] >= 0:
        widths.append(2 * values[int(end)] + 1)
        end += widths[-1]
    if end != len(values) or len(widths) != values[0]:
        return 0
    # The same numbers may also be one list of pairs. Then only a sample on each line tells them apart.
    lines = (line.partition(b"#")[0].split() for line in source.data.splitlines() if not line.startswith(b"c"))
    one_a_line = [len(words) for words in lines if words] == [1, *widths]
    return len(widths) if one_a_line or len(values) != 2 * values[0] + 1 else 0
