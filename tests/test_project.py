"""The docs run, and imports point one way."""

import ast
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from commands import run
from documented import run_examples
from PIL import Image

from mrfsolve.cli.main import main
from mrfsolve.solvers.table import SOLVERS

ROOT = Path(__file__).parent.parent
MAY_IMPORT = {
    "kernels": set(),
    "model": {"kernels"},
    "formats": {"kernels", "model"},
    "solvers": {"kernels", "model"},
    "images": {"kernels", "model", "solvers"},
    "lessons": {"kernels", "model", "solvers"},
}


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda page: page.name
)
def test_the_examples_in_the_docs_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "problems", tmp_path / "problems")
    monkeypatch.chdir(tmp_path)
    generator = np.random.default_rng(0)
    for name, colours in {"left": 256, "right": 256, "photo": 256, "strokes": 3, "mask": 2}.items():
        Image.fromarray((generator.integers(colours, size=(12, 16)) * 255 // (colours - 1)).astype(np.uint8)).save(
            f"{name}.png"
        )
    run_examples(page, lambda arguments: run(*arguments).exit_code)
    for link in re.findall(r"\]\(([^)#]+)", page.read_text()):
        assert (page.parent / link).exists()


def test_the_docs_list_every_solver():
    page = (ROOT / "docs" / "solvers.md").read_text()
    assert [name for name in SOLVERS if not re.search(rf"^\|[^|]*`{name}`", page, re.MULTILINE)] == []


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_point_one_way(folder):
    imported = {
        node.module.split(".")[1]
        for path in (ROOT / "mrfsolve" / folder).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("mrfsolve.")
    }
    assert imported & {*MAY_IMPORT, "cli"} <= {folder, *MAY_IMPORT[folder]}


def test_the_docs_name_every_command_and_option():
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    commands = {name: main.get_command(None, name) for name in main.list_commands(None)}
    commands |= {f"image {name}": command for name, command in commands["image"].commands.items()}
    options = {max(option.opts, key=len) for command in commands.values() for option in command.params}
    words = [f"mrfsolve {name}" for name in commands] + [option for option in options if option.startswith("--")]
    assert [word for word in words if not re.search(rf"{word}\b(?!-)", manual)] == []
