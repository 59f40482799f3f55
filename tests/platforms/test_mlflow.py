"""A real MLflow: its server, and a SQLite store."""

import json
import os
import subprocess
import sys
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import pytest

from support.counting import counting
from support.scoring import declared
from support.services import mlflow_server
from support.stub import LOST, Stub
from vf_eval_pipeline import metric, metrics, platforms, run_eval

pytestmark = pytest.mark.server
TRACES = """
import mlflow
mlflow.set_experiment("live")
for n in range(120):
    with mlflow.start_span("answer") as span:
        span.set_inputs({"q": n})
        span.set_outputs(f"a{n}")
mlflow.flush_trace_async_logging()
"""


@pytest.fixture(scope="module")
def url():
    with mlflow_server() as address:
        yield address


@pytest.fixture(params=["server", "sqlite"])
def uri(request, project):
    return request.getfixturevalue("url") if request.param == "server" else f"sqlite:///{project.root}/m.db"


def runs(uri, experiment):
    from mlflow import MlflowClient

    client = MlflowClient(uri)
    return client, client.search_runs([client.get_experiment_by_name(experiment).experiment_id])


def test_the_run_its_metrics_and_its_artifacts_are_read_back(uri, tmp_path, monkeypatch):
    odd = [metric(lambda record: True, name=name) for name in ("recall@5", "recall^5", "pass^4")]
    definition = declared(*odd, metrics.answer.classification(), examples=[{"input": "q", "reference": "Paris"}])
    report = run_eval(definition, platform=platforms.Mlflow("read", tracking_uri=uri))
    assert report.exports[0].receipt.metadata["artifactVerification"]["verified"], report.exports
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    client, [run] = runs(uri, "read")
    assert (run.info.status, run.data.params["framework_run_id"]) == ("FINISHED", report.run_id)
    assert run.data.metrics["veryfront_pass_rate"] == run.data.metrics["macro_f1"] == 1
    assert sum(key.startswith("veryfront_metric.") and key.endswith(".pass_rate") for key in run.data.metrics) == 4
    saved = client.download_artifacts(run.info.run_id, "veryfront-eval/report.json", str(tmp_path))
    assert json.loads(Path(saved).read_text())["records"][0]["output"] == "[redacted]"


def test_the_variable_selects_it_and_exporting_again_makes_no_second_run(uri, project):
    counting(project, 3)
    env = {"MLFLOW_TRACKING_URI": uri, "MLFLOW_EXPERIMENT_NAME": "twice"}
    project.cli("run", "count", env=env)
    project.cli("export", "latest", env=env)
    assert len(runs(uri, "twice")[1]) == 1


def test_traces_are_pulled_over_several_pages(uri):
    subprocess.run([sys.executable, "-c", TRACES], env={**os.environ, "MLFLOW_TRACKING_URI": uri}, check=True)
    source = platforms.Mlflow("live", tracking_uri=uri)
    pulled = source.pull_traces()
    assert {(e.input["q"], e.metadata["recorded_output"]) for e in pulled} == {(n, f"a{n}") for n in range(120)}
    assert len(source.pull_traces({"limit": 105})) == 105


@pytest.mark.parametrize(
    ("variables", "header"),
    [
        ({"TRACKING_TOKEN": "t-123456"}, "Bearer t-123456"),
        ({"TRACKING_USERNAME": "a", "TRACKING_PASSWORD": "b"}, "Basic YTpi"),
        ({"OAUTH_TOKEN_URL": "{proxy}/token", "OAUTH_CLIENT_ID": "a", "OAUTH_CLIENT_SECRET": "b"}, "Bearer granted"),
    ],
)
def test_each_login_and_a_lost_reply_to_create(url, monkeypatch, variables, header):
    def forward(request):
        if request.path == "/token":
            return {"access_token": "granted", "expires_in": 600}
        sent = Request(f"{url}{request.path}?{urlencode(request.query)}", request.raw or None, method=request.method)
        sent.add_header("content-type", "application/json")
        try:
            reply = urlopen(sent)
        except HTTPError as error:
            reply = error
        return LOST if request.path.endswith("/runs/create") else (reply.status, reply.read(), {})

    with Stub(forward) as proxy:
        for name, value in variables.items():
            monkeypatch.setenv(f"MLFLOW_{name}", value.format(proxy=proxy.url))
        [result] = run_eval(declared(), platform=platforms.Mlflow(header, tracking_uri=proxy.url)).exports
    assert result.ok and result.receipt.metadata["recovered"], result
    assert {request.headers["authorization"] for request in proxy.seen if request.path != "/token"} == {header}
    assert len(runs(url, header)[1]) == 1
