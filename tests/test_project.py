"""The docs run, and imports point one way."""

import ast
import re
import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from mrfsolve import read
from mrfsolve.cli.main import main
from mrfsolve.solvers.table import SOLVERS

ROOT = Path(__file__).parent.parent
MAY_IMPORT = {
    "kernels": set(),
    "model": {"kernels"},
    "formats": {"kernels", "model"},
    "solvers": {"kernels", "model"},
}


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda page: page.name
)
def test_the_examples_in_the_docs_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "problems", tmp_path / "problems")
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.DOTALL):
        if language == "python":
            exec(block, names)
        elif language == "yaml":
            Path("shown.yaml").write_text(block)
            assert read("shown.yaml").node_count
        for command in re.findall(r"^mrfsolve (.*)", block, re.MULTILINE) if language == "sh" else ():
            assert CliRunner().invoke(main, shlex.split(command, comments=True)).exit_code == 0, command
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
