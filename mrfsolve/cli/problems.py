"""From what was typed to problems that can be read."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from mrfsolve.errors import InputError
from mrfsolve.formats.table import format_of

if TYPE_CHECKING:
    from mrfsolve.model.model import Model


@dataclass(frozen=True)
class Problem:
    name: str  # the path as typed
    path: str
    evidence: str | bool = True
    fix: tuple[str, ...] = ()
    input_format: str | None = None

    def read(self) -> "Model":
        from mrfsolve.formats.labellings import split_pair
        from mrfsolve.formats.reading import read

        model = read(self.path, self.evidence, self.input_format)
        try:
            return model.with_evidence(dict(map(split_pair, self.fix))) if self.fix else model
        except InputError as error:
            raise InputError(f"{self.name}: --fix: {error}") from None


def problems_from(paths: Iterable[str], options: dict[str, Any]) -> list[Problem]:
    """The problems at these paths. The options of `parameters.reading` are taken out of `options`."""
    evidence, ignored = options.pop("evidence"), options.pop("no_evidence")
    if evidence and ignored:
        raise click.UsageError("--evidence and --no-evidence exclude each other.")
    settings = (evidence or not ignored, options.pop("fix"), options.pop("input_format"))
    return [Problem(path, path, *settings) for typed in paths for path in model_files(typed)]


def model_files(path: str) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
        return
    found = sorted(name for name in os.listdir(path) if format_of(name) and not name.startswith("."))
    if not found:
        raise InputError(f"{path}: the folder holds no model files")
    yield from (os.path.join(path, name) for name in found)
