"""From a Model to a file in which every labelling has the same energy."""

import math
import os
import pkgutil
import sys
from importlib import import_module

from mrfsolve.errors import InputError
from mrfsolve.formats.reading import Path
from mrfsolve.formats.saving import whole_file
from mrfsolve.formats.table import FORMATS, PACKERS, WRITABLE, evidence_beside, format_of, without_packing
from mrfsolve.model.model import Model
from mrfsolve.model.observation import with_evidence_as_costs
from mrfsolve.model.scale import Scale

KEEP_NAMES = ("yaml", "json", "graphml")
KEEP_CEILING = (*KEEP_NAMES, "wcsp")


def write(model: Model, path: Path, format: str | None = None) -> list[str]:
    """Write a model file, or standard output for "-". The suffix gives the format, unless `format` does.

    Raises InputError if the format cannot keep every energy. Returns remarks on what else it could not keep.
    """
    path = os.fspath(path)
    format = format_to_write(path, format)
    remarks = ["names are left out; nodes and labels keep their order"] * (
        format not in KEEP_NAMES and _is_named(model)
    )
    evidence_path = f"{without_packing(path)}.evid" if FORMATS[format].has_evidence_file and path != "-" else None
    if model.evidence and format not in KEEP_NAMES and evidence_path is None:
        model = with_evidence_as_costs(model)
        remarks.append("evidence is written as forbidden labels")
    try:
        data = _as_bytes(model, format)
    except InputError as error:
        raise InputError(f"{path}: not written: {error}") from None
    if path == "-":
        sys.stdout.buffer.write(data)
        return remarks
    with whole_file(path) as stream:
        packer = PACKERS.get(os.path.splitext(path)[1].lower())
        stream.write(import_module(packer).compress(data) if packer else data)
        stream.flush()
        # An empty one is needed too if another evidence file would be taken for this model's.
        if evidence_path and (model.evidence or evidence_beside(path)):
            with whole_file(evidence_path) as beside:
                pairs = (f"{node} {label}" for node, label in model.evidence.items())
                beside.write(" ".join([str(len(model.evidence)), *pairs]).encode() + b"\n")
            remarks.append(f"evidence is in {evidence_path}")
    return remarks


def format_to_write(path: str, format: str | None = None) -> str:
    format = (format or format_of(path) or "").lower()
    if format not in WRITABLE:
        raise InputError(f"{path}: the format to write must be one of {', '.join(WRITABLE)}")
    return format


def _as_bytes(model: Model, format: str) -> bytes:
    if format not in KEEP_CEILING and model.ceiling < math.inf and Scale(model).highest_finite >= model.ceiling:
        raise InputError(
            f"the model forbids totals of {model.ceiling:.12g} or more, and no sum of tables can do that; "
            "write WCSP or YAML, or allow those totals with --no-ceiling"
        )
    return pkgutil.resolve_name(f"mrfsolve.formats.{FORMATS[format].writer}")(model)


def _is_named(model: Model) -> bool:
    names = model.names
    return names is not None and (any(names.labels) or any(str(name) != str(at) for at, name in enumerate(names.nodes)))
