"""Runs the code blocks of one docs page, in order, in the working directory.

A block with `title="path"` is saved as that file. `python` blocks share one namespace, and `bash` blocks must exit
with 0, or with the code in `exit=N`. A block marked `no-run` needs an outside service or never returns: its Python is
compiled and its imports are resolved, and its `vf-eval` commands must have the flags that they use.
"""

import ast
import re
import shlex
import subprocess
import sys
from pathlib import Path

import click

from vf_eval_pipeline.cli.app import app

BLOCK = re.compile(r"^```(\w+)([^\n]*)\n(.*?)^```$", re.M | re.S)


def check_flags(script):
    for line in re.findall(r"\bvf-eval ([a-z][^\n|&>#]*)", script.replace("\\\n", " ")):
        name, *words = shlex.split(line)
        command = app.get_command(click.Context(app), name)
        known = {flag for parameter in command.params for flag in (*parameter.opts, *parameter.secondary_opts)}
        unknown = {word.split("=")[0] for word in words if word.startswith("--")} - known - {"--help"}
        assert not unknown, f"vf-eval {name} has no {unknown}"


def run_page(page):
    namespace = {"__name__": "__main__"}
    for language, options, code in BLOCK.findall(page.read_text("utf-8")):
        print(f"--- {language}{options}\n{code}", flush=True)
        if title := re.search(r'title="([^"]+)"', options):
            if language == "python":
                ast.parse(code)
            if "no-run" not in options:
                Path(title[1]).parent.mkdir(parents=True, exist_ok=True)
                Path(title[1]).write_text(code, "utf-8")
        elif language == "python":
            tree = ast.parse(code)
            if "no-run" in options:
                tree.body = [n for n in tree.body if isinstance(n, ast.ImportFrom) and "vf_eval" in n.module]
            exec(compile(tree, str(page), "exec"), namespace)
        elif language == "bash":
            check_flags(code)
            if "no-run" not in options:
                wanted = int(given[1]) if (given := re.search(r"exit=(\d+)", options)) else 0
                assert subprocess.run(["bash", "-e", "-c", code], check=False).returncode == wanted


if __name__ == "__main__":
    run_page(Path(sys.argv[1]))
