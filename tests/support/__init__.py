"""Helpers that tests of several subjects share."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import textwrap
import time
from contextlib import suppress
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]
COMMAND = [sys.executable, "-P", "-m", "vf_eval_pipeline"]


def cases(name, keep=lambda case: True):
    lines = (REPOSITORY / "tests" / "cases" / f"{name}.jsonl").read_text("utf-8").split("\n")
    return [pytest.param(case, id=case["id"]) for case in map(json.loads, filter(None, lines)) if keep(case)]


def assert_holds(actual, expected, path="$"):
    """`actual` has everything in `expected`; its objects may have more keys."""
    if isinstance(expected, dict):
        assert isinstance(actual, dict), path
        for key, value in expected.items():
            assert key in actual, f"{path}.{key} is missing"
            assert_holds(actual[key], value, f"{path}.{key}")
    elif isinstance(expected, list):
        assert isinstance(actual, list) and len(actual) == len(expected), f"{path}: {actual} != {expected}"
        for index, (item, wanted) in enumerate(zip(actual, expected, strict=True)):
            assert_holds(item, wanted, f"{path}[{index}]")
    elif isinstance(expected, bool) or not isinstance(expected, int | float):
        assert actual == expected and type(actual) is type(expected), f"{path}: {actual!r} != {expected!r}"
    else:
        assert not isinstance(actual, bool) and actual == pytest.approx(expected, abs=1e-9), path


def public_data(relative):
    """A file of the public test data, which is not part of the repository."""
    folder = os.environ.get("VF_EVAL_TEST_DATA")
    if not folder:
        pytest.skip("VF_EVAL_TEST_DATA does not name the folder of public test data")
    return Path(folder).resolve() / relative


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_text("utf-8").split("\n") if line]


def free_port():
    """Below the range that outgoing connections take theirs from, so that it stays free."""
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", 12_000 + secrets.randbelow(20_000)))
            return probe.getsockname()[1]


def wait_for(condition, what, seconds=120, every=0.05):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(every)
    return result


class Folder:
    """A project on disk, and the command line as a user runs it there."""

    def __init__(self, root):
        self.root = root
        self.store = root / ".veryfront" / "store"

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), "utf-8")
        return path

    def copy_examples(self):
        for folder in ("evals", "agents", "datasets"):
            shutil.copytree(REPOSITORY / folder, self.root / folder)

    def write_jsonl(self, name, rows):
        return self.write(name, "".join(json.dumps(row) + "\n" for row in rows))

    def start(self, *arguments, env=None, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8", **options}
        environment = {**os.environ, **{name: str(value) for name, value in (env or {}).items()}}
        return subprocess.Popen([*COMMAND, *map(str, arguments)], cwd=self.root, env=environment, **options)

    def cli(self, *arguments, code=0, env=None, **options):
        """Runs `vf-eval`, checks its exit code, and returns all that it printed."""
        return "".join(self._finish(self.start(*arguments, env=env, **options), code))

    def json(self, *arguments, code=0, env=None):
        """The `data` of a command's `--json` output, or its `error`."""
        document = json.loads(self._finish(self.start(*arguments, "--json", env=env), code)[0])
        return document["data" if document["success"] else "error"]

    def _finish(self, process, code):
        try:
            out, err = process.communicate(timeout=240)
        finally:
            process.kill()
        assert process.returncode == code, f"exit {process.returncode}\n{out[-3000:]}\n{err[-3000:]}"
        assert "Traceback" not in err, err
        return out, err

    def table(self, name):
        """A table of the store, as plain pandas reads it."""
        import pandas as pd

        return pd.read_parquet(self.store / name)
