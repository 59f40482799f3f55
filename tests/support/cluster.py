"""The configuration in `deploy/`, on this machine."""

import os
import shutil
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from support import REPOSITORY, free_port, wait_for
from support.dagster_ui import Dagster
from support.services import postgres_server, redis_server, running, s3_server

BIN = Path(sys.executable).parent


@contextmanager
def cluster(project, workers):
    """Yields Dagster, the workers' processes, and the variables that reach the store."""
    pytest.importorskip("dagster_celery")
    home, port = project.root.parent / "home", free_port()
    home.mkdir()
    shutil.copy(REPOSITORY / "deploy/dagster.yaml", home)
    workspace = (REPOSITORY / "deploy/workspace.yaml").read_text().replace("/srv/evals", str(project.root))
    project.write("workspace.yaml", workspace)
    project.write("pyproject.toml", f"[tool.vf-eval.dagster]\nworkers = {workers}")
    with ExitStack() as stack:
        store, access = stack.enter_context(s3_server())
        access = {**access, "VF_EVAL_STORE": store}
        env = {**os.environ, **access, "DAGSTER_HOME": str(home), "C_FORCE_ROOT": "1"}
        env["DAGSTER_POSTGRES_URL"] = stack.enter_context(postgres_server())
        env["DAGSTER_REDIS_URL"] = stack.enter_context(redis_server())

        def start(name, program, *arguments, port=None):
            command = [BIN / program, *arguments]
            return stack.enter_context(
                running(command, home / f"{name}.log", port, cwd=project.root, env={**env, "WORKER": name})
            )

        start("web", "dagster-webserver", "-h", "127.0.0.1", "-p", port, "-w", "workspace.yaml", port=port)
        start("daemon", "dagster-daemon", "run", "-w", "workspace.yaml")
        celery = ["celery", "-A", "vf_eval_pipeline.orchestration.worker", "worker", "-c", "1"]
        processes = [start(f"w{n}", *celery, "-n", f"w{n}@local") for n in range(workers)]
        dagster = Dagster(port)
        wait_for(dagster.ready, "the code location", every=0.5)
        yield dagster, processes, access
