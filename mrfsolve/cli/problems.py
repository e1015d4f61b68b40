"""From what was typed to problems that can be read."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import click

from mrfsolve.errors import InputError
from mrfsolve.formats.labellings import split_pair
from mrfsolve.formats.reading import read_from
from mrfsolve.formats.saving import check_writable
from mrfsolve.formats.source import DISK, Files
from mrfsolve.formats.table import FORMATS, READABLE, evidence_beside, format_of
from mrfsolve.model.model import Model

# How JSON results, UAI results and certificates begin. They may have a model's suffix.
_RESULT = re.compile(rb'\s*\{\s*"problem"|\s*(MPE|MAP|MMAP|MAR|PR)\s|PK.{28}mrfsolve_certificate', re.DOTALL)


@dataclass(frozen=True)
class Problem:
    name: str  # the path as typed
    path: str
    evidence: str | bool = True
    fix: tuple[str, ...] = ()
    input_format: str | None = None
    start: str | None = None
    query: str | None = None
    files: Files = DISK

    def read(self) -> Model:
        model = read_from(self.files, self.path, self.evidence, self.input_format)
        try:
            return model.with_evidence(dict(map(split_pair, self.fix))) if self.fix else model
        except InputError as error:
            raise InputError(f"{self.name}: --fix: {error}") from None

    @property
    def inputs(self) -> list[str]:
        """The paths that it may read."""
        format = FORMATS.get(self.input_format or format_of(self.path) or "uai")
        is_beside = self.evidence is True and self.path != "-" and format and format.has_evidence_file
        paths = self.path, evidence_beside(self.path) if is_beside else self.evidence, self.start, self.query
        return [path for path in paths if isinstance(path, str)]

    def carried(self) -> "Problem":
        """With copies of its files, so that it can be read anywhere."""
        if self.files.copies is not None:
            return self
        paths = [path for path in self.inputs if path in ("-", self.path) or DISK.exists(path)]
        return replace(self, files=Files({path: DISK.bytes_of(path) for path in paths}))


def problems_from(paths: Iterable[str], options: dict[str, Any]) -> list[Problem]:
    return [problem_from(path, options) for typed in paths for path in model_files(typed)]


def problem_from(path: str, options: dict[str, Any]) -> Problem:
    evidence, ignored = options["evidence"], options["no_evidence"]
    if evidence and ignored:
        raise click.UsageError("--evidence and --no-evidence exclude each other.")
    more = options["input_format"], options.get("start"), options.get("query")
    return Problem(path, path, evidence or not ignored, options["fix"], *more)


def model_files(path: str) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
        return
    paths = (os.path.join(path, name) for name in sorted(os.listdir(path)) if not name.startswith("."))
    found = [each for each in paths if format_of(each) in READABLE and not os.path.isdir(each) and not _is_result(each)]
    if not found:
        raise InputError(f"{path}: the folder holds no model files")
    yield from found


def _is_result(path: str) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return bool(_RESULT.match(file.read(64)))
    return False


def refuse_to_overwrite(inputs: Iterable[str], outputs: Iterable[str | None]) -> None:
    """Before any work: each output can be written, and is neither an input nor another output."""
    written = set()
    for path in filter(None, outputs):
        check_writable(path)
        if os.path.realpath(path) in written and path != os.devnull:
            raise InputError(f"{path}: it is named as two different outputs")
        written.add(os.path.realpath(path))
    for path in inputs if written else ():
        if os.path.isfile(path) and os.path.realpath(path) in written:
            raise InputError(f"{path}: it is an input, so it will not be written over")


def refuse_to_replace_models(outputs: Iterable[str | None]) -> None:
    """A forgotten name after --output would make the first model take its place."""
    for path in filter(None, outputs):
        if os.path.isfile(path) and format_of(path) in READABLE and not _is_result(path):
            try:
                read_from(DISK, path, False, None)
            except InputError:
                continue
            raise InputError(f"{path}: it holds a model, so no result will be written over it")
