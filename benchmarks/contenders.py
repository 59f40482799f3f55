"""Installs the peers, apart from our own environment, and gives the command that runs each."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import HERE, VF_EVAL, Timing, timed

HOME = Path(os.environ.get("BENCH_PEERS", Path(tempfile.gettempdir()) / "vf-eval-peers"))
PYTHON = {"braintrust": "0.58.0", "pydantic-evals": "2.85.0", "inspect-ai": "0.3.299"}
NODE = {"veryfront": "0.1.1031", "promptfoo": "0.126.0"}
US = "vf-eval-pipeline"
_python, _node = HOME / "venv" / "bin" / "python", HOME / "node_modules" / ".bin" / "node"
COMMANDS = {
    US: [*VF_EVAL, "run", "bench"],
    "Bare loop": [sys.executable, HOME / "bare_loop.py"],
    "Veryfront": [_node, HOME / "with_veryfront.mjs"],
    "Braintrust": [_python, HOME / "with_braintrust.py"],
    "pydantic-evals": [_python, HOME / "with_pydantic_evals.py"],
    "promptfoo": [_node, HOME / "with_promptfoo.mjs"],
    "Inspect AI": [_python, HOME / "with_inspect.py"],
}
_OFFLINE = {
    "BRAINTRUST_API_URL": "http://127.0.0.1:9",
    "BRAINTRUST_APP_URL": "http://127.0.0.1:9",
    "VERYFRONT_API_BASE_URL": "http://127.0.0.1:9",
    "PROMPTFOO_DISABLE_TELEMETRY": "1",
    "PROMPTFOO_DISABLE_UPDATE": "1",
    "PROMPTFOO_DISABLE_SHARING": "1",
    "PROMPTFOO_DISABLE_REMOTE_GENERATION": "1",
    "PROMPTFOO_CONFIG_DIR": "promptfoo",
    "PYTHONPATH": os.pathsep.join([str(HOME), str(HERE.parent)]),
}


def install() -> None:
    shutil.copytree(HERE / "peers", HOME, dirs_exist_ok=True)
    if (HOME / "installed").exists():
        return
    wanted = [f"{name}=={version}" for name, version in PYTHON.items()]
    subprocess.run(["uv", "venv", "-q", "--clear", "-p", sys.executable, HOME / "venv"], check=True)
    subprocess.run(["uv", "pip", "install", "-q", "--compile-bytecode", "-p", _python, "aiohttp", *wanted], check=True)
    packages = ["node@22", *(f"{name}@{version}" for name, version in NODE.items())]
    subprocess.run(["npm", "install", "--silent", "--no-audit", "--no-fund", "--prefix", HOME, *packages], check=True)
    (HOME / "installed").touch()


def measure(name: str, folder: Path, examples: int, **env: str) -> Timing:
    """One run, checked to have passed nine examples in ten."""
    shutil.rmtree(folder / ".veryfront", ignore_errors=True)
    timing = timed(COMMANDS[name], folder, {**_OFFLINE, **env})
    passed, said = examples * 9 // 10, (folder / "output.log").read_text(errors="replace")
    if f"{passed} passed" not in said and f"{passed:,} of {examples:,} records passed" not in said:
        raise SystemExit(f"{name} did not pass {passed} examples:\n{said[-3000:]}")
    return timing
