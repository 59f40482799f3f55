"""Data goes to the server that the vendor's own SDK would choose."""

import json

import pytest

from support.platforms import Braintrust, LangSmith
from support.scoring import declared
from support.stub import Stub
from vf_eval_pipeline import platforms, run_eval

ELSEWHERE = "http://127.0.0.1:9"


def exported(platform):
    return run_eval(declared(), platform=platform).exports[0]


@pytest.mark.parametrize(
    "variables",
    [
        {"LANGCHAIN_ENDPOINT": "{url}", "LANGCHAIN_WORKSPACE_ID": "w"},
        {"LANGSMITH_ENDPOINT": "{url}", "LANGCHAIN_ENDPOINT": ELSEWHERE, "LANGSMITH_WORKSPACE_ID": "w"},
        {"LANGSMITH_ENDPOINT": " ", "LANGCHAIN_ENDPOINT": '"{url}/api/v1/"', "LANGCHAIN_WORKSPACE_ID": "'w'"},
        {"LANGSMITH_ENDPOINT": "{url}/api", "LANGSMITH_WORKSPACE_ID": "w"},
        {"LANGSMITH_PROFILE": "eu"},
    ],
)
def test_langsmith(project, monkeypatch, variables):
    with Stub(LangSmith()) as service:
        profiles = {"default": {"api_url": ELSEWHERE}, "eu": {"api_url": service.url, "workspace_id": "w"}}
        monkeypatch.setenv("LANGSMITH_CONFIG_FILE", str(project.write("c.json", json.dumps({"profiles": profiles}))))
        for name, value in {"LANGCHAIN_API_KEY": "lsv2-123456789", **variables}.items():
            monkeypatch.setenv(name, value.format(url=service.url))
        exporter = platforms.LangSmith()
        assert exporter._url == service.url  # Checked first, so that a fault here sends nothing to the cloud.
        assert exported(exporter).ok
    assert {(r.headers["x-api-key"], r.headers["x-tenant-id"]) for r in service.seen} == {("lsv2-123456789", "w")}


@pytest.fixture
def braintrust(monkeypatch):
    """The app, where a key logs in, and the servers of its two organizations."""
    with Stub(Braintrust()) as first, Stub(Braintrust()) as second:
        orgs = [{"id": "1", "name": "us", "api_url": first.url}, {"id": "2", "name": "eu", "api_url": second.url}]
        with Stub(lambda request: {"org_info": orgs}) as app:
            app.orgs = orgs
            monkeypatch.setenv("BRAINTRUST_APP_URL", app.url)
            monkeypatch.setenv("BRAINTRUST_API_KEY", "sk-bt-123456789")
            yield app, first, second


@pytest.mark.parametrize("org", [None, "eu"])
def test_braintrust_sends_to_the_address_that_its_login_gives(braintrust, monkeypatch, org):
    app, first, second = braintrust
    used, unused = (second, first) if org else (first, second)
    if org:
        monkeypatch.setenv("BRAINTRUST_ORG_NAME", org)
    assert exported(platforms.Braintrust()).ok and len(used.answer.rows) == 1 and not unused.seen
    assert [(r.method, r.path) for r in app.seen] == [("POST", "/api/apikey/login")]
    assert used.seen[0].body["org_name"] == (org or "us")
    used.answer = lambda request: {"objects": [{"id": "p"}], "data": []}
    assert len(platforms.Braintrust("shop").pull_traces()) == 0
    assert used.seen[-2].query["org_name"] == (org or "us")


def test_braintrust_needs_no_login_for_a_given_address(braintrust, monkeypatch):
    app, _, second = braintrust
    monkeypatch.setenv("BRAINTRUST_API_URL", second.url)
    assert exported(platforms.Braintrust()).ok and second.seen and not app.seen


def test_braintrust_refuses_an_unknown_organization_and_an_unusable_address(braintrust, monkeypatch):
    app, first, second = braintrust
    app.orgs[0]["api_url"] = first.url.replace("http:", "ftp:")
    assert "not known to be encrypted" in exported(platforms.Braintrust()).error
    monkeypatch.setenv("BRAINTRUST_ORG_NAME", "ue")
    assert "Known: eu, us" in exported(platforms.Braintrust()).error
    assert not first.seen and not second.seen
