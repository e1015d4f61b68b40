"""Result rows as JSON lines, CSV and UAI result files. A row is a dict of plain values and arrays."""

import csv
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import orjson

from mrfsolve.model.indexing import joined_rows, starts_of
from mrfsolve.model.model import Model

Row = Mapping[str, Any]

ROWS_AT_ONCE = 50_000
_COMMAS_TO_SPACES = bytes.maketrans(b",", b" ")


def plain_number(value: float) -> int | float | str:
    """Whole numbers lose their `.0`, and infinities become text."""
    if math.isinf(value):
        return "inf" if value > 0 else "-inf"
    return int(value) if abs(value) < 2**53 and value == int(value) else float(value)


def json_line(row: Row) -> bytes:
    return orjson.dumps(_for_json(row), option=orjson.OPT_APPEND_NEWLINE)


def _for_json(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return orjson.Fragment(array_as_json(value))
    if isinstance(value, Mapping):
        return {_encodable(str(key)): _for_json(item) for key, item in value.items()}
    if isinstance(value, list) and value and isinstance(value[0], np.ndarray):
        return orjson.Fragment(_rows_as_json(value))
    if isinstance(value, list):
        return [_for_json(item) for item in value]
    if isinstance(value, str):
        return _encodable(value)
    return plain_number(value) if isinstance(value, float) else value


def _encodable(text: str) -> str:
    """A file name need not be valid UTF-8, but JSON must."""
    return text.encode(errors="backslashreplace").decode()


def array_as_json(values: Any) -> bytes:
    """Whole numbers lose their `.0`. No array may hold NaN or -inf, so every null that orjson writes is an inf."""
    is_whole = values.dtype.kind == "f" and values == np.floor(values)
    if np.all(is_whole) and np.abs(values).max(initial=0) < 2**53:
        values, is_whole = values.astype(np.int64), False
    text = orjson.dumps(np.ascontiguousarray(values), option=orjson.OPT_SERIALIZE_NUMPY)
    if np.any(is_whole):
        text = text.replace(b".0,", b",").replace(b".0]", b"]").replace(b"null", b'"inf"')
    return text


def _rows_as_json(rows: list[Any]) -> bytes:
    """No row may be empty. They are written as one, and the commas between them are then widened."""
    values, lengths = joined_rows(rows)
    text = np.frombuffer(array_as_json(values), np.uint8).copy()
    text[np.flatnonzero(text == ord(","))[np.cumsum(lengths[:-1]) - 1]] = ord(";")
    return b"[" + text.tobytes().replace(b";", b"],[") + b"]"


def spaced(values: Any) -> str:
    return array_as_json(values.reshape(-1)).translate(_COMMAS_TO_SPACES, b'"[]').decode()


def csv_lines(rows: Iterable[Sequence[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([_cell(value) for value in row] for row in rows)
    return text.getvalue().encode(errors="backslashreplace")


def per_label_lines(problem: str, model: Model, columns: Sequence[Any], is_listed: Any) -> bytes:
    """A CSV row for each label of each listed node. A column has a value for every label, or is None."""
    owner = np.repeat(np.arange(model.node_count), model.labels)
    label = np.arange(len(owner)) - starts_of(model.labels)[owner]
    kept, problem, lines = np.flatnonzero(is_listed[owner]), _as_cell(problem), []
    for rows in np.array_split(kept, max(1, len(kept) // ROWS_AT_ONCE)) if len(kept) else ():
        cells = [*_name_cells(model, owner[rows], label[rows])]
        cells += [[""] * len(rows) if column is None else spaced(column[rows]).split() for column in columns]
        joined = f"\n{problem},".join(map(",".join, zip(*cells, strict=True)))
        lines.append(f"{problem},{joined}\n".encode(errors="backslashreplace"))
    return b"".join(lines)


def _name_cells(model: Model, nodes: Any, labels: Any) -> tuple[list[str], list[str]]:
    if model.names is None:
        return spaced(nodes).split(), spaced(labels).split()
    as_cell, nodes = cache(_as_cell), nodes.tolist()
    label_names = map(model.label_name, nodes, labels.tolist())
    return list(map(as_cell, map(model.node_name, nodes))), list(map(as_cell, label_names))


def _as_cell(value: Any) -> str:
    return csv_lines([[value]]).decode()[:-1]


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return plain_number(value)
    if isinstance(value, np.ndarray):
        return spaced(value)
    return f"'{value}" if isinstance(value, str) and _looks_like_a_formula(value) else value


def _looks_like_a_formula(text: str) -> bool:
    """A spreadsheet would run such text, unless it has an apostrophe in front."""
    is_negative_number = text[:1] == "-" and text[1:].replace(".", "", 1).isdecimal()
    return len(text) > 1 and (text.lstrip()[:1] in ("=", "+", "-", "@") or text[0] in "\t\r") and not is_negative_number


def unguarded(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and _looks_like_a_formula(cell[1:]) else cell


def uai_labelling(labelling: Any) -> bytes:
    """Without a labelling there is only the task's name, which readers take as no solution."""
    return b"MPE\n" if labelling is None else f"MPE\n{labelling.size} {spaced(labelling)}".rstrip().encode() + b"\n"


def uai_query_labels(labelling: Any) -> bytes:
    """The nodes that were summed out are at -1."""
    if labelling is None:
        return b"MMAP\n"
    nodes = np.flatnonzero(labelling >= 0)
    return f"MMAP\n{len(nodes)} {spaced(np.stack([nodes, labelling[nodes]], axis=1))}".rstrip().encode() + b"\n"


def uai_marginals(marginals: Any) -> bytes:
    if marginals is None:
        return b"MAR\n"
    chances, counts = joined_rows(marginals)
    numbers = np.insert(chances, starts_of(counts)[:-1], counts)
    return f"MAR\n{len(counts)} {spaced(numbers)}".rstrip().encode() + b"\n"


def uai_log10_z(value: float | None) -> bytes:
    return b"PR\n" if value is None else f"PR\n{plain_number(value)}\n".encode()
