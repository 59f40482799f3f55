"""Runs as child processes, a few at a time."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from vf_eval_pipeline.core.errors import describe
from vf_eval_pipeline.core.jsonio import decode, encode
from vf_eval_pipeline.studio.access import JWT_SECRET_VARIABLE, TOKEN_VARIABLE
from vf_eval_pipeline.studio.api.runs.launcher import Job
from vf_eval_pipeline.studio.problems import Problem

MAX_WAITING = 100
_REMEMBERED = 1000
_COMMAND = [sys.executable, "-P", "-m", "vf_eval_pipeline.studio.api.runs.child"]


class Processes:
    def __init__(self, root: Path, at_once: int) -> None:
        self._root = root
        self._pool = ThreadPoolExecutor(at_once, "vf-eval-run")
        self._lock = threading.Lock()
        self._jobs: dict[str, Job] = {}
        self._children: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, run_id: str, eval_id: str, options: dict[str, Any]) -> Job:
        with self._lock:
            if sum(job.state == "queued" for job in self._jobs.values()) >= MAX_WAITING:
                raise Problem(429, "TOO_MANY_RUNS", f"{MAX_WAITING} runs are waiting already. Try again later.")
            for old in [job for job in self._jobs.values() if job.state == "ended"][:-_REMEMBERED]:
                del self._jobs[old.run_id]
            self._jobs.pop(run_id, None)  # A run that is continued takes its place among the newest.
            job = self._jobs[run_id] = Job(run_id, eval_id)
        self._pool.submit(self._carry_out, job, encode({"run_id": run_id, "eval_id": eval_id, "options": options}))
        return job

    def job(self, run_id: str) -> Job | None:
        return self._jobs.get(run_id)

    def active(self) -> list[Job]:
        with self._lock:
            return [job for job in reversed(self._jobs.values()) if job.state != "ended"]

    def cancel(self, run_id: str) -> None:
        with self._lock:
            job = self._jobs[run_id]
            if job.state == "queued":
                job.state, job.error = "ended", "The run was stopped before it began."
            elif child := self._children.get(run_id):
                job.error = "The run was stopped."
                child.terminate()

    def close(self) -> None:
        """Stopped runs can be resumed."""
        for job in self.active():
            self.cancel(job.run_id)
        self._pool.shutdown()

    def _carry_out(self, job: Job, order: bytes) -> None:
        env = {name: value for name, value in os.environ.items() if name not in (TOKEN_VARIABLE, JWT_SECRET_VARIABLE)}
        child = None
        try:
            with self._lock:
                if job.state != "queued":
                    return
                pipe = subprocess.PIPE
                child = subprocess.Popen(_COMMAND, cwd=self._root, env=env, stdin=pipe, stdout=pipe)
                job.state, self._children[job.run_id] = "running", child
            _follow(child, job, order)
        except OSError as error:
            job.error = job.error or f"The run's process did not start: {describe(error)}"
        finally:
            if child:
                del self._children[job.run_id]
            job.state, job.details = "ended", {}


def _follow(child: "subprocess.Popen[bytes]", job: Job, order: bytes) -> None:
    assert child.stdin and child.stdout
    with child:
        child.stdin.write(order)
        child.stdin.close()
        for line in child.stdout:
            with suppress(ValueError):  # A killed process may leave half a line.
                message = decode(line)
                job.error = message.pop("error", job.error)
                job.details = message
    if child.returncode == 0:
        job.error = None
    elif not job.error:
        job.error = f"The run's process ended with code {child.returncode}. Studio's terminal may show why."
