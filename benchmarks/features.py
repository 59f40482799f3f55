"""Each feature on a large input: `python benchmarks/features.py [SECTION...]`. Without a name, all sections run."""

import shutil
import sys
import time
from functools import partial

from harness import EVAL, HERE, VF_EVAL, Timing, median, print_table, timed, workload
from shapes import SHAPES
from slow_server import slow_server

sys.path.append(str(HERE.parent / "tests"))
from support import Folder, free_port, wait_for
from support.cluster import cluster
from support.counting import calls, counting
from support.platforms import Braintrust, Langfuse, LangSmith
from support.services import mlflow_server
from support.stub import Stub
from support.studio import studio

RUN_EVAL = "from vf_eval_pipeline import run_eval; run_eval('bench')"
JOB = """
from vf_eval_pipeline import build_definitions
quiet = {"loggers": {"console": {"config": {"log_level": "ERROR"}}}}
assert build_definitions().resolve_job_def("eval_bench").execute_in_process(quiet).success
"""
LOAD = "from vf_eval_pipeline import build_definitions; build_definitions().get_repository_def().load_all_definitions()"
LOAD_EMPTY = """
import dagster as dg
assets, jobs = [], []
for n in range(200):
    keys = [dg.AssetKey([f"e{n}", f"s{stage}"]) for stage in range(6)]
    split = dg.StaticPartitionsDefinition([f"p{k}" for k in range(10)])
    for stage, key in enumerate(keys):
        checks = [dg.AssetCheckSpec(f"c{k}", asset=key) for k in range({3: 2, 4: 1}.get(stage, 0))]
        parts = split if stage in (1, 2) else None
        assets.append(dg.asset(key=key, deps=keys[:stage][-1:], partitions_def=parts, check_specs=checks)(lambda: None))
    jobs.append(dg.define_asset_job(f"j{n}", keys))
nights = [dg.ScheduleDefinition(job=job, cron_schedule="0 2 * * *") for job in jobs]
dg.Definitions(assets, nights, jobs=jobs).get_repository_def().load_all_definitions()
"""


def cli(folder, *arguments, **env):
    return timed([*VF_EVAL, *arguments], folder, env)


def python(folder, code, **env):
    return timed([sys.executable, "-c", code], folder, env, ok=[0])


def fresh(folder, measure):
    shutil.rmtree(folder / ".veryfront", ignore_errors=True)
    return measure()


def run_ids(folder):
    return Folder(folder).cli("query", "SELECT run_id FROM runs ORDER BY 1", "--format", "csv").split()[1:]


def interfaces():
    for examples in (10, 100_000):
        with workload(examples) as folder:
            ways = {"CLI": partial(cli, folder, "run", "bench"), "run_eval": partial(python, folder, RUN_EVAL)}
            for name, measure in {**ways, "Dagster job": partial(python, folder, JOB)}.items():
                yield f"{examples:,} examples: {name}", median(partial(fresh, folder, measure))
            with studio(folder) as api:
                started, run = time.perf_counter(), api.post("/evals/bench/runs", json={}).json()["run_id"]
                wait_for(lambda: api.get(f"/runs/{run}").json().get("report"), "the run", every=0.1)  # noqa: B023
                yield f"{examples:,} examples: eval API", Timing(time.perf_counter() - started, 0)


def stored():
    with workload(100_000) as folder:
        cli(folder, "run", "bench"), cli(folder, "run", "bench")
        first, second = run_ids(folder)
        yield "Compare two runs of 100,000", median(partial(cli, folder, "compare", first, second))
        yield "Score 100,000 stored outputs again", median(partial(cli, folder, "score", first))


def many_evals():
    with workload(10) as folder:
        for n in range(199):
            (folder / "evals" / f"e{n}.eval.py").write_text(EVAL)
        yield "Load 200 evals in Dagster", median(partial(python, folder, LOAD))
        yield "Load as many empty assets, jobs and schedules", median(partial(python, folder, LOAD_EMPTY))
        yield "Run 200 evals of 10 examples", cli(folder, "run")


def calling_out():
    judge = 'metrics.judge.rubric("Fits.", judge=judges.llm.rubric("openai/m")), '
    with slow_server() as url:
        for name, target, more in (
            ("an AG-UI service", f'targets.ag_ui("{url}/ag-ui", token=False)', ""),
            ("a model", '"model:openai/m"', ""),
            ("a model as judge", "echo", judge),
        ):
            source = EVAL.replace("target=echo", f"concurrency=256, target={target}").replace("=[", f"=[{more}")
            with workload(5000, source.replace("metrics\n", "judges, metrics, targets\n", 1)) as folder:
                env = {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": "unused"}
                yield f"5,000 calls of 100 ms to {name}", cli(folder, "run", "bench", **env)
                assert "4,500 of 5,000" in (folder / "output.log").read_text()


def exports():
    with workload(100_000) as folder, mlflow_server() as mlflow:
        cli(folder, "run", "bench")
        keys = dict.fromkeys(
            ["LANGFUSE_PUBLIC_KEY", "LANGFUSE_SECRET_KEY", "BRAINTRUST_API_KEY", "LANGSMITH_API_KEY"], "key"
        )
        send = lambda to, **env: timed([*VF_EVAL, "export", "latest", "--to", to], folder, keys | env, ok=[0])  # noqa: E731
        yield "Export 100,000: local", send("local")
        yield "Export 100,000: MLflow server", send("mlflow", MLFLOW_TRACKING_URI=mlflow)
        for name, answer, variable in (
            ("langfuse", Langfuse(), "LANGFUSE_HOST"),
            ("braintrust", Braintrust(), "BRAINTRUST_API_URL"),
            ("langsmith", LangSmith(), "LANGSMITH_ENDPOINT"),
            ("http", lambda request: {}, "VERYFRONT_EVAL_HTTP_EXPORTER_URL"),
        ):
            with Stub(answer) as service:
                yield f"Export 100,000: {name} stand-in", send(name, **{variable: service.url})
        with Stub() as silent:
            silent.delay = 600
            for name, url in (("refuses", f"http://127.0.0.1:{free_port()}"), ("never answers", silent.url)):
                yield f"Give up on an MLflow that {name}", cli(folder, "export", "latest", MLFLOW_TRACKING_URI=url)


def pages(folder, title):
    *_, before, last = run_ids(folder)
    addresses = {
        "evals": "/",
        "an eval": "/evals/bench",
        "runs": "/runs",
        "a new eval": "/new",
        "the editor": "/edit/bench",
        "a run": f"/runs/{last}",
        "a search": f"/runs/{last}?q=ferry",
        "an example": f"/runs/{last}/examples/5",
        "two runs": f"/compare?run={before}&run={last}",
    }

    def load(address):
        return Timing(api.get(api.site + address).raise_for_status().elapsed.total_seconds(), 0)

    with studio(folder) as api:
        for name, address in addresses.items():
            yield f"Studio, {title}: {name}", median(partial(load, address))


def history():
    with workload(10) as folder:
        python(folder, "from vf_eval_pipeline import run_eval\nfor _ in range(1000): run_eval('bench')")
        yield "The trend over 1,000 runs", median(partial(cli, folder, "query", "FROM trend"))
        yield "One more run, compared with its baseline", cli(folder, "run", "bench", "--fail-on", "regression")
        yield from pages(folder, "1,000 runs")
    with workload(1_000_000) as folder:
        cli(folder, "run", "bench"), cli(folder, "run", "bench")
        yield from pages(folder, "1,000,000 examples")


def shapes():
    for name, (examples, source) in SHAPES.items():
        with workload(examples, source) as folder:
            if ".csv" in source:
                python(
                    folder, "import pandas; pandas.read_json('data.jsonl', lines=True).iloc[:, :3].to_csv('data.csv')"
                )
            yield f"{examples:,} × {name}: CLI", cli(folder, "run", "bench")  # noqa: RUF001
            yield f"{examples:,} × {name}: Dagster job", fresh(folder, partial(python, folder, JOB))  # noqa: RUF001


def workers():
    for count in (1, 2):
        with workload(0) as folder:
            (project := Folder(folder / "project")).root.mkdir()
            # Each worker has 16 connections to the agent, so that a second one adds capacity.
            counting(project, 4000, delay=0.4, concurrency=16 * count)
            with cluster(project, count) as (dagster, _, _):
                started = time.perf_counter()
                dagster.launch("eval_count")
                wait_for(lambda: dagster.materializations("count", "exports"), "the end", 600, every=1)
                assert calls(project).total() == 4000
                yield (
                    f"4,000 calls of 400 ms, 16 at once a worker, on {count}",
                    Timing(time.perf_counter() - started, 0),
                )


SECTIONS = [interfaces, stored, many_evals, calling_out, exports, history, shapes, workers]

if __name__ == "__main__":
    for section in SECTIONS:
        if section.__name__ in (sys.argv[1:] or [section.__name__]):
            rows = (
                (name, f"{t.seconds:.2f} s", f"{t.megabytes:.0f} MB" if t.megabytes else "") for name, t in section()
            )
            print_table([section.__name__.replace("_", " ").capitalize(), "Time", "Peak memory"], rows)
            print()
