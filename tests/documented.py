"""Running the examples on a page of the docs. As a script, it runs them with the installed command."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import mrfsolve


def run_examples(page, status_of):
    names = {}
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        if language == "python":
            exec(block, names)
        elif language == "yaml":
            Path("shown.yaml").write_text(block, "utf-8")
            assert mrfsolve.read("shown.yaml").node_count
        for command in re.findall(r"(?:^|&& )mrfsolve (.*)", block, re.MULTILINE) if language == "sh" else ():
            assert status_of(shlex.split(command, comments=True)) == 0, command


if __name__ == "__main__":
    run_examples(Path(sys.argv[1]), lambda arguments: subprocess.call(["mrfsolve", *arguments]))
