import json
import logging
import socket
import subprocess
import sys

import pytest

from support import free_port
from support.counting import calls, counting
from support.platforms import Braintrust, Langfuse, LangSmith
from support.scoring import declared
from support.stub import Stub
from vf_eval_pipeline import EvalError, Result, Score, datasets, eval_agent, metric, metrics, platforms, run_eval

MARKER = "s3cr3t-marker"


def leaky(project):
    def target(question):
        if question.endswith("raise"):
            raise ValueError(MARKER)
        call = {"name": "look", "input": MARKER, "output": MARKER, "error": MARKER, "metadata": {MARKER: MARKER}}
        found = [{"source": MARKER, "text": MARKER}]
        return Result(text=MARKER, tool_calls=[call], events=[{"x": MARKER}], retrieved_context=found, citations=found)

    def check(ctx):
        ctx.expect.output_contains(f"no {MARKER}")
        ctx.expect.called_tool("look", input=MARKER)

    rows = [
        {"id": end, "input": MARKER + end, "reference": MARKER + "!", "metadata": {MARKER: MARKER}}
        for end in ("a", "raise")
    ]
    return eval_agent(
        target=target,
        dataset=datasets.jsonl(project.write_jsonl(f"{MARKER}.jsonl", rows)),
        metrics=[
            metric(lambda record: Score(0, False, MARKER, {MARKER: MARKER}), name="own"),
            metrics.answer.contains(f"no {MARKER}"),
            metrics.answer.classification(),
            metrics.judge.rubric(MARKER, judge=lambda case: {"score": 0, "explanation": MARKER}),
        ],
        check=check,
        description=MARKER,
        metadata={"note": MARKER},
    )


def test_a_marker_in_every_field_reaches_no_destination_until_allowed(project):
    with Stub(Langfuse()) as a, Stub(Braintrust()) as b, Stub(LangSmith()) as c, Stub() as gateway:
        chosen = [s.answer.exporter(s.url) for s in (a, b, c)] + [platforms.Http(gateway.url)]
        chosen.append(platforms.Mlflow(tracking_uri=f"sqlite:///{project.root}/sent/m.db"))
        report = run_eval(leaky(project), platform=chosen, by=MARKER, export_context={"metadata": {"who": MARKER}})
        assert [result.error for result in report.exports] == [None] * 5
        assert not [request.path for stub in (a, b, c, gateway) for request in stub.seen if MARKER in repr(request)]
        written = [path for path in project.root.rglob("*") if path.is_file() and ".veryfront" not in path.parts]
        assert len(written) >= 5
        assert [path.name for path in written if MARKER.encode() in path.read_bytes()] == [f"{MARKER}.jsonl"]
        run_eval(leaky(project), platform=chosen[:4], export_context={"redaction": {"include_outputs": True}})
        assert all(any(MARKER.encode() in request.raw for request in stub.seen) for stub in (a, b, c, gateway))


ACCEPTED = r"""https://m.example wss://m.example http://localhost:5000 http://127.0.0.1:11434 http://127.9.9.9
    http://[::1]:5000 ws://localhost file:///runs sqlite:///m.db ./mlruns mlruns /var/mlruns C:\mlruns d:/runs
    \\server\share\mlruns databricks"""
REJECTED = """http://mlflow.internal http://10.0.0.5:5000 http://localhost.example.com http://app.localhost
    localhost:5000 htp://host ws://m.example ftp://m.example http://localhost@m.example http://me:hunter2@m.example"""


@pytest.mark.parametrize("uri", ACCEPTED.split())
def test_an_accepted_endpoint_is_logged_once(uri, caplog):
    with caplog.at_level(logging.INFO, "vf_eval_pipeline"):
        platforms.Mlflow(tracking_uri=uri)
    assert [record.message.split()[0] for record in caplog.records] == ["MLflow"]


@pytest.mark.parametrize("uri", REJECTED.split())
def test_a_rejected_endpoint_meets_no_socket(uri, monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", pytest.fail)
    monkeypatch.setattr(socket.socket, "connect", pytest.fail)
    mlflow = lambda uri: platforms.Mlflow(tracking_uri=uri)  # noqa: E731
    for make in (mlflow, platforms.Http, Langfuse.exporter, Braintrust.exporter, LangSmith.exporter):
        with pytest.raises(EvalError, match=r"http|wss") as raised:
            make(uri)
        assert "hunter2" not in str(raised.value)


def test_an_unsafe_endpoint_costs_no_call(project):
    counting(project, 1)
    project.cli("run", "count", env={"MLFLOW_TRACKING_URI": "http://mlflow.invalid"}, code=2)
    assert not calls(project)


def test_a_dead_server_fails_only_a_required_export_and_after_the_files(project):
    counting(project, 1)
    env = {"MLFLOW_TRACKING_URI": f"http://127.0.0.1:{free_port()}"}
    assert "mlflow" in project.cli("run", "count", env=env)
    project.cli("run", "count", "--require-export", "--report", "all.json", env=env, code=1)
    assert json.loads((project.root / "all.json").read_text())["exports"][0]["ok"] is False


def test_the_flag_wins_over_the_variables_and_they_over_the_settings(project):
    counting(project, 1)
    with Stub() as gateway:
        own = "".join(
            f'{name} = {{type = "http", url = "{gateway.url}/{name}", token-variable = "T"}}\n' for name in "abcd"
        )
        project.write("pyproject.toml", f'[tool.vf-eval.export]\nto = ["d"]\n[tool.vf-eval.export.exporters]\n{own}')
        env = {"T": "token-123456", "VERYFRONT_EVAL_EXPORT": "c", "VERYFRONT_EVAL_EXPORTERS": "b"}
        project.cli("run", "count", "--export", "a", env=env)
        while env:
            project.cli("export", "latest", env=env) if len(env) == 1 else project.cli("run", "count", env=env)
            env.popitem()
    assert [request.path for request in gateway.seen] == ["/a", "/b", "/c", "/d"]
    assert gateway.seen[0].headers["authorization"] == "Bearer token-123456"
    assert gateway.seen[0].body.keys() == {"report", "context"}


def test_a_local_experiment_is_named_or_timestamped(project):
    for exporter in (platforms.Local("tuning"), platforms.Local()):
        run_eval(declared(), platform=exporter)
    stamped, named = sorted(project.table("experiments").experiment, key="tuning".__eq__)
    assert named == "tuning" and "20" in stamped


def test_opentelemetry_gets_spans_and_meters_and_the_export_gets_the_trace(project):
    pytest.importorskip("opentelemetry.sdk")
    script = """
    import json
    from opentelemetry import metrics, trace
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import InMemoryMetricReader
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
    from vf_eval_pipeline import datasets, eval_agent, run_eval

    spans, reader, provider = InMemorySpanExporter(), InMemoryMetricReader(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    trace.set_tracer_provider(provider)
    metrics.set_meter_provider(MeterProvider([reader]))
    class Own:
        id = "own"
        def export(self, report, context):
            self.trace = context.trace
    with trace.get_tracer("t").start_as_current_span("outer") as outer:
        run_eval(eval_agent(target=str, dataset=datasets.inline([{"input": 1}, {"input": 2}])), platform=(own := Own()))
    meters = [m.name for m in reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics]
    same_trace = int(own.trace["traceId"], 16) == outer.context.trace_id
    print(json.dumps([len(spans.get_finished_spans()), sorted(meters), same_trace]))
    """
    said = subprocess.check_output([sys.executable, project.write("traced.py", script)])
    assert json.loads(said) == [3, ["vf_eval_duration_ms", "vf_eval_result_total"], True]
