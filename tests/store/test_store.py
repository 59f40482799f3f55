import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from support import COMMAND, REPOSITORY, wait_for
from support.counting import calls, counting
from support.scoring import declared
from support.services import s3_server
from vf_eval_pipeline import EvalError, Report, Store, datasets, eval_tool, run_eval
from vf_eval_pipeline.core.canonical import canonical

scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3)
)


@given(st.dictionaries(st.text(), values))
def test_canonical_json_ignores_key_order_and_is_a_fixed_point(value):
    text = canonical(value)
    assert text == canonical(dict(reversed(value.items()))) == canonical(json.loads(text))


@settings(max_examples=30, suppress_health_check=list(HealthCheck))
@given(st.lists(values, min_size=1, max_size=4))
def test_values_survive_the_store_and_the_wire(items):
    rows = [
        {"id": str(n), "input": {"v": item}, "reference": item, "metadata": {"m": item}} for n, item in enumerate(items)
    ]
    report = run_eval(eval_tool(target=lambda v: [v], dataset=datasets.inline(rows)))
    wire = json.loads(json.dumps(report.to_wire()))
    for copy in (Store().report(report.run_id), Report.from_wire(wire)):
        assert [(r.input["v"], r.output[0], r.reference, r.metadata["m"]) for r in copy.records] == [
            (v,) * 4 for v in items
        ]


def test_a_version_1_store_opens_whole(project):
    shutil.copytree(REPOSITORY / "tests/store/version-1", project.store)
    store = Store(project.store)
    report = store.report("latest")
    assert [(r.example_id, r.text, r.passed) for r in report.records] == [("e0", "q0", True), ("e1", "wrong", False)]
    assert store.fetch("SELECT count(*) AS n FROM records JOIN comparisons USING (run_id) WHERE regressed") == [
        {"n": 2}
    ]
    assert store.runs().run_id.min() in project.cli("baseline", "count")


def test_a_newer_store_is_refused_by_name(project):
    project.write(".veryfront/store/format.json", '{"version": 99}')
    with pytest.raises(EvalError, match="99"):
        run_eval(declared())


def test_a_damaged_file_is_named_and_other_runs_stay_usable(project):
    counting(project, 3)
    first, second = (project.json("run", "count")["report"]["runId"] for _ in range(2))
    [file] = (project.store / "executions" / first).iterdir()
    file.write_bytes(file.read_bytes()[:200])
    assert file.name in project.cli("show", first, "e0", code=1)
    assert "q0" in project.cli("show", second, "e0")
    project.cli("run", "count")


def test_a_full_disk_stops_the_run_and_resume_finishes_it(project):
    def small_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))

    counting(project, 600, failing=0, concurrency=4, delay=0.01)
    assert "--resume" in project.cli("run", "count", code=1, preexec_fn=small_files)
    assert 0 < calls(project).total() < 600
    assert "600 of 600" in project.cli("run", "count", "--resume")
    assert calls(project).total() <= 604


def test_a_read_only_store_can_be_read_and_costs_no_call(project):
    counting(project, 2)
    project.cli("run", "count")
    subprocess.run(["chmod", "-R", "a-w", project.store], check=True)
    as_anyone = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    run, runs = (
        subprocess.run([*as_anyone, *COMMAND, c], capture_output=True, text=True, check=False) for c in ("run", "runs")
    )
    subprocess.run(["chmod", "-R", "u+w", project.store], check=True)
    assert run.returncode == 1 and "Permission denied" in run.stdout + run.stderr and "Traceback" not in run.stderr
    assert "2/2" in runs.stdout and calls(project).total() == 2


def test_prune_shows_first_and_spares_baselines_and_runs_in_progress(project):
    counting(project, 3)
    pinned, old, newest = (project.json("run", "count")["report"]["runId"] for _ in range(3))
    project.cli("baseline", "count", "--pin", pinned)
    running = project.start("run", "count", env={"HANG": "e2"})
    wait_for(lambda: calls(project).total() == 12, "the run in progress")
    prune = ["prune", "--older-than", 0, "--keep", 1]
    assert old in project.cli(*prune, "--dry-run") and len(project.table("runs")) == 3
    project.cli(*prune, "--yes")
    running.kill()
    running.wait()
    assert set(project.table("runs").run_id) == {pinned, newest}
    project.cli("run", "count", "--resume")
    assert calls(project).total() == 13


@pytest.mark.parametrize(
    "query", ["COPY runs TO 'x.csv'", "FROM read_text('evals/count.eval.py')", "FROM runs; FROM runs"]
)
def test_a_query_only_reads_the_store(project, query):
    counting(project, 1)
    run_eval("count")
    with pytest.raises(EvalError):
        Store().sql(query)


@pytest.mark.server
def test_a_store_on_s3_runs_and_answers(project):
    counting(project, 10)
    with s3_server() as (url, access):
        env = {**access, "VF_EVAL_STORE": url}
        project.cli("run", "count", env=env, code=1)
        said = project.cli("query", "SELECT example_id FROM records WHERE NOT passed", "--format", "csv", env=env)
    assert said.split() == ["example_id", "e9"] and not project.store.exists()


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc")
@pytest.mark.parametrize(("examples", "repetitions"), [(5000, 1), (1, 5000)])
def test_memory_stays_flat_for_a_gigabyte_of_outputs(project, examples, repetitions):
    """The first call is slow, so that thousands of records wait for it."""
    source = f"EXAMPLES, REPETITIONS = {examples}, {repetitions}\n" + textwrap.dedent("""
    import asyncio, itertools, os
    from vf_eval_pipeline import datasets, eval_agent, metrics, platforms
    made = itertools.count()
    async def long(n):
        n = next(made)
        if os.environb.get(b"DIE"):
            await asyncio.sleep(3600 * (n == 0))
            if n == 4000:
                os._exit(1)
        return f"{n:<10}" * 20_000
    class Reader:
        id = "reader"
        def export(self, report, context):
            assert sum(len(record.text) for record in report.records) == 10**9
    rows = datasets.inline({"input": n} for n in range(EXAMPLES))
    missed = metrics.answer.contains("nothing").soft()
    evaluation = eval_agent(target=long, dataset=rows, metrics=[missed], repetitions=REPETITIONS)
    platforms.register(Reader())
    """)
    project.write("evals/long.eval.py", source)
    export = ["--resume", "--export", "reader", "--require-export"]
    for flags, env, code in (([], {"DIE": 1}, 1), (export, {"VERYFRONT_EVAL_EXPORT_INCLUDE_OUTPUTS": 1}, 0)):
        process = project.start("run", "long", *flags, env=env, stdout=subprocess.DEVNULL, stderr=None)
        peak = 0
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = max([peak, *(int(line.split()[1]) for line in status.splitlines() if line.startswith("VmHWM"))])
            time.sleep(0.02)
        assert process.returncode == code and 0 < peak < 350_000
    shutil.rmtree(project.root / ".veryfront")
