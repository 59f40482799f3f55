"""A real MLflow: its server, and a SQLite store."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import pytest

from support import free_port
from support.counting import counting
from support.scoring import declared
from support.services import mlflow_server
from support.stub import LOST, Stub
from support.tls import Authority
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


def forward(url, request):
    sent = Request(f"{url}{request.path}?{urlencode(request.query)}", request.raw or None, method=request.method)
    sent.add_header("content-type", "application/json")
    try:
        reply = urlopen(sent)
    except HTTPError as error:
        reply = error
    return reply.status, reply.read(), {}


def export(uri, experiment=None):
    return run_eval(declared(), platform=platforms.Mlflow(experiment, tracking_uri=uri)).exports[0]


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
    project.json("run", "count", env=env)  # MLflow's client prints links unless it is told not to.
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
        ({"TRACKING_TOKEN": "t-654321", "TRACKING_USERNAME": "a", "TRACKING_PASSWORD": "b"}, "Bearer t-654321"),
        ({"TRACKING_USERNAME": "a", "TRACKING_PASSWORD": "b"}, "Basic YTpi"),
        ({"OAUTH_TOKEN_URL": "{proxy}/token", "OAUTH_CLIENT_ID": "a", "OAUTH_CLIENT_SECRET": "b"}, "Bearer granted"),
    ],
)
def test_each_login_and_a_lost_reply_to_create(url, monkeypatch, variables, header):
    def lossy(request):
        if request.path == "/token":
            return {"access_token": "granted", "expires_in": 600}
        reply = forward(url, request)
        return LOST if request.path.endswith("/runs/create") else reply

    with Stub(lossy) as proxy:
        for name, value in variables.items():
            monkeypatch.setenv(f"MLFLOW_{name}", value.format(proxy=proxy.url))
        result = export(proxy.url, header)
    assert result.ok and result.receipt.metadata["recovered"], result
    assert {request.headers["authorization"] for request in proxy.seen if request.path != "/token"} == {header}
    assert len(runs(url, header)[1]) == 1


def test_the_run_lands_in_the_workspace(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_ENABLE_WORKSPACES", "true")
        with mlflow_server() as url:
            patch.undo()
            made = Request(
                f"{url}/api/3.0/mlflow/workspaces", b'{"name": "team"}', {"content-type": "application/json"}
            )
            urlopen(made).close()
            monkeypatch.setenv("MLFLOW_WORKSPACE", "team")
            receipt = export(url, "placed").receipt
            assert receipt.url.endswith("?workspace=team") and receipt.metadata["artifactVerification"]["verified"]
            client, found = runs(url, "placed")
            assert len(found) == 1
            monkeypatch.delenv("MLFLOW_WORKSPACE")
            assert client.get_experiment_by_name("placed") is None


def test_an_experiment_is_chosen_by_its_id(url, monkeypatch):
    chosen = export(url, "by id").receipt.metadata["experimentId"]
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", chosen)
    assert export(url).receipt.metadata["experimentName"] == "by id"
    assert len(platforms.Mlflow(tracking_uri=url).pull_traces()) == 0
    assert export(url, "the argument wins").receipt.metadata["experimentId"] != chosen
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "another")
    assert "MLFLOW_EXPERIMENT_ID" in export(url).error
    monkeypatch.delenv("MLFLOW_EXPERIMENT_NAME")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", "404404")
    assert "404404" in export(url).error


@pytest.mark.parametrize("trust", ["MLFLOW_TRACKING_SERVER_CERT_PATH", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
def test_a_private_authority_and_a_client_certificate(url, tmp_path, monkeypatch, trust):
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    authority = Authority(tmp_path)
    monkeypatch.setenv("MLFLOW_RETRY_ATTEMPTS", "0")
    monkeypatch.setenv("MLFLOW_TRACKING_CLIENT_CERT_PATH", authority.identity)
    with authority.stub(partial(forward, url), checks_clients=True) as front:
        assert "CERTIFICATE_VERIFY_FAILED" in export(front.url).error
        monkeypatch.setenv(trust, authority.trusted)
        assert export(front.url).receipt.metadata["artifactVerification"]["verified"]


def test_an_auth_plugin_signs_every_request(url, project):
    counting(project, 1)
    project.write("plugins/signer-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: signer\nVersion: 1")
    project.write("plugins/signer-1.dist-info/entry_points.txt", "[mlflow.request_auth_provider]\ns = signer:Signer")
    project.write(
        "plugins/signer.py",
        """
        class Signer:
            get_name = lambda self: "signer"
            get_auth = lambda self: lambda request: request.headers.update(signed="yes") or request
        """,
    )
    path = os.pathsep.join(filter(None, [str(project.root / "plugins"), os.environ.get("PYTHONPATH")]))
    with Stub(partial(forward, url)) as front:
        env = {"MLFLOW_TRACKING_URI": front.url, "MLFLOW_TRACKING_AUTH": "signer", "PYTHONPATH": path}
        project.cli("run", "count", "--require-export", env=env)
    assert {(r.method, r.headers["signed"]) for r in front.seen} == {(m, "yes") for m in ("GET", "POST", "PUT")}


def test_a_databricks_profile_names_the_server(url, project, monkeypatch):
    with Stub(partial(forward, url)) as front:
        profiles = project.write("profiles.cfg", f"[team]\nhost = {front.url}\ntoken = dapi-123456")
        monkeypatch.setenv("DATABRICKS_CONFIG_FILE", str(profiles))
        monkeypatch.setenv("MLFLOW_ENABLE_DB_SDK", "false")  # It would look for logins beyond this file.
        monkeypatch.setenv("MLFLOW_EXPORT_ARTIFACTS", "false")
        assert export("databricks://team", "profile").ok
    assert {request.headers["authorization"] for request in front.seen} == {"Bearer dapi-123456"}
    assert len(runs(url, "profile")[1]) == 1


@pytest.mark.parametrize("named_by", ["the variable", "the server"])
def test_another_artifact_server_gets_no_login(url, monkeypatch, named_by):
    def naming_the_other(request):
        status, body, headers = forward(url, request)
        return status, body.replace(b"mlflow-artifacts:", other.url.encode()), headers

    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "t-123456")
    with Stub() as other, Stub(naming_the_other) as front:
        if named_by == "the variable":
            monkeypatch.setenv("MLFLOW_ARTIFACTS_URI", other.url)
        assert export(front.url if named_by == "the server" else url, named_by).ok
    assert [(r.method, r.headers["authorization"]) for r in other.seen] == [("PUT", None)] * 3


def test_a_redirected_upload_is_not_followed_and_fails_the_export(url):
    with Stub() as other:
        moved = (307, {}, {"location": other.url})
        with Stub(lambda request: moved if request.method == "PUT" else forward(url, request)) as front:
            assert "307" in export(front.url, "moved").error
    assert not other.seen and runs(url, "moved")[1][0].info.status == "FAILED"


def test_cleartext_meets_no_proxy_and_the_environment_is_put_back(url, monkeypatch):
    with Stub() as proxy:
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy.url)
        before = dict(os.environ)
        assert export(url).ok
    assert not proxy.seen and dict(os.environ) == before


def test_the_limits_on_a_request_reach_the_client(monkeypatch):
    monkeypatch.setenv("MLFLOW_RETRY_ATTEMPTS", "3")
    with Stub(lambda request: (503, b"busy", {"retry-after": "3600"})) as busy:
        assert "503" in export(busy.url).error and len(busy.seen) == 4
        monkeypatch.setenv("MLFLOW_RETRY_ATTEMPTS", "0")
        monkeypatch.setenv("MLFLOW_REQUEST_TIMEOUT_MS", "200")
        busy.delay = 3
        assert "timed out" in export(busy.url).error
    assert export(f"http://127.0.0.1:{free_port()}").error.endswith("Connection refused")
