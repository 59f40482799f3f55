"""`killer.py INTERFACE PHASE N [SIGNAL]` works on the eval `count`, and kills itself at the Nth line run in that phase.

With N = 0 it lives, and prints how many lines each phase ran.
"""

import json
import os
import signal
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path

PHASES = {
    "executing": ("engine/scheduler.py", "engine/plan.py", "engine/measuring.py"),
    "judging": ("engine/calls.py", "engine/scoring.py", "engine/tracking.py"),
    "flushing": ("store/journal.py", "store/executions.py", "store/writing.py", "store/files.py"),
    "summarizing": ("engine/evaluation.py", "engine/gate.py", "store/catalog.py", "store/comparisons.py"),
    "exporting": ("engine/files.py", "engine/export.py", "reports/output.py", "store/experiments.py"),
    "compacting": ("store/compact.py",),
}
MIGRATING = {"migrating": ("store/migration.py", "store/store.py", "store/files.py")}


def kill(project, *arguments):
    command = [sys.executable, "-P", __file__, *map(str, arguments)]
    return subprocess.run(command, cwd=project.root, capture_output=True, text=True, check=False)


def main(interface, wanted, at, how="SIGKILL"):
    from vf_eval_pipeline.cli import main as command

    phase_of = {
        name: phase for phase, names in (MIGRATING if interface == "runs" else PHASES).items() for name in names
    }
    lines = Counter()

    def tracer(frame, event, _):
        if not (phase := phase_of.get("/".join(frame.f_code.co_filename.rsplit("/", 2)[-2:]))):
            return None
        lines[phase] += event == "line" and frame.f_code.co_flags & 1  # In a function, not on import.
        if phase == wanted and event == "line" and lines[phase] == int(at) > 0:
            os.kill(os.getpid(), getattr(signal, how))
        return tracer

    if interface == "dagster":
        import dagster as dg

        from vf_eval_pipeline import build_definitions

        job = build_definitions().resolve_job_def("eval_count")
        Path(".dagster").mkdir(exist_ok=True)
        instance = dg.DagsterInstance.local_temp(".dagster", {"telemetry": {"enabled": False}})
        config = {"resources": {"options": {"config": {"exporters": ["local"]}}}}
        # After a kill, this is what the UI's Re-execute creates.
        killed = next((run.run_id for run in instance.get_runs()), None)
        run = instance.create_run_for_job(job, run_config=config, parent_run_id=killed, root_run_id=killed)
    threading.settrace(tracer)
    sys.settrace(tracer)
    try:
        if interface == "dagster":
            from dagster._core.definitions.job_base import InMemoryJob
            from dagster._core.execution.api import execute_run

            execute_run(InMemoryJob(job), run, instance, raise_on_error=True)
        else:
            sys.argv[1:] = {"prune": ["prune", "--yes"], "runs": ["runs"]}.get(
                interface, ["run", "count", "--export", "local"]
            )
            command()
    finally:
        print("\n" + json.dumps(lines))


if __name__ == "__main__":
    main(*sys.argv[1:])
