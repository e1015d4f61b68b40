"""Result rows as JSON lines, CSV and UAI result files. A row is a dict of plain values and arrays."""

import csv
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import orjson

Row = Mapping[str, Any]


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
    if isinstance(value, list):
        return [_for_json(item) for item in value]
    if isinstance(value, str):
        return _encodable(value)
    return plain_number(value) if isinstance(value, float) else value


def _encodable(text: str) -> str:
    """A file name need not be valid UTF-8, but JSON must."""
    return text.encode(errors="backslashreplace").decode()


def array_as_json(values: Any) -> bytes:
    """No array in a result holds NaN or -inf, so every null that orjson writes is an inf."""
    text = orjson.dumps(np.ascontiguousarray(values), option=orjson.OPT_SERIALIZE_NUMPY)
    if values.dtype.kind == "f":
        text = text.replace(b".0,", b",").replace(b".0]", b"]").replace(b"null", b'"inf"')
    return text


def spaced(values: Any) -> str:
    return array_as_json(values.reshape(-1))[1:-1].replace(b",", b" ").replace(b'"', b"").decode()


def csv_lines(rows: Iterable[Sequence[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([_cell(value) for value in row] for row in rows)
    return text.getvalue().encode(errors="backslashreplace")


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return plain_number(value)
    if isinstance(value, np.ndarray):
        return spaced(value)
    # A spreadsheet would run such text as a formula; the apostrophe keeps it text.
    if isinstance(value, str) and len(value) > 1 and (value.lstrip()[:1] in ("=", "+", "-", "@") or value[0] in "\t\r"):
        return value if value[1:].replace(".", "", 1).isdecimal() and value[0] == "-" else f"'{value}"
    return value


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
    return " ".join([f"MAR\n{len(marginals)}", *(f"{len(row)} {spaced(row)}" for row in marginals)]).encode() + b"\n"


def uai_log10_z(value: float | None) -> bytes:
    return b"PR\n" if value is None else f"PR\n{plain_number(value)}\n".encode()
