"""The table of model formats. It imports none of them, so that the command line starts quickly."""

import os
from typing import NamedTuple

PACKED_SUFFIXES = (".gz", ".bz2", ".xz")


class Format(NamedTuple):
    suffixes: tuple[str, ...]
    reader: str  # module:function under mrfsolve.formats
    has_evidence_file: bool = False


FORMATS = {
    "uai": Format((".uai",), "uai:read_uai", has_evidence_file=True),
    "lg": Format((".lg",), "uai:read_lg", has_evidence_file=True),
    "yaml": Format((".yaml", ".yml"), "document:read_yaml"),
    "json": Format((".json",), "document:read_json"),
    "bif": Format((".bif",), "bif:read_bif"),
    "fg": Format((".fg",), "factor_graph:read_factor_graph"),
    "wcsp": Format((".wcsp",), "wcsp:read_wcsp"),
    "maxcut": Format((".maxcut", ".rudy", ".gset"), "maxcut:read_maxcut"),
    "npz": Format((".npz",), "npz:read_npz"),
}


def without_packing(path: str) -> str:
    stem, suffix = os.path.splitext(path)
    return stem if suffix.lower() in PACKED_SUFFIXES else path


def format_of(path: str) -> str | None:
    suffix = os.path.splitext(without_packing(path))[1].lower()
    return next((name for name, format in FORMATS.items() if suffix in format.suffixes), None)
