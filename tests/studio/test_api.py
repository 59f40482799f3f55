import re
import subprocess
import sys
import time
from pathlib import Path

import httpx
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from support import wait_for
from support.dagster_ui import dagster_ui
from support.studio import TOKEN, studio

pytestmark = pytest.mark.server
BODY = {
    "name": "Capitals",
    "target": "agent:geo",
    "dataset": {"examples": [{"id": "fr", "input": "France", "reference": "Paris"}]},
    "metrics": [{"name": "answer.exactMatch"}],
}
ALL = {"project.evals.read", "project.evals.write", "project.evals.run"}


def finished(api, path):
    run_id = api.post(path, json={}).raise_for_status().json()["run_id"]
    return wait_for(lambda: api.get(f"/runs/{run_id}").json().get("report"), "the run", every=0.3)


def test_create_run_list_and_delete(api, project):
    made = api.post("/evals", json=BODY)
    assert (made.status_code, made.json()["id"]) == (201, "eval:capitals")
    assert api.post("/evals", json=BODY).status_code == 409
    assert "1 of 1" in project.cli("run", "capitals")
    finished(api, "/evals/capitals/runs")
    assert len(api.get("/evals/capitals/reports").json()["data"]) == 2
    assert api.delete("/evals/capitals").status_code == 204 and api.get("/evals").json()["data"] == []
    assert api.get("/evals/capitals").headers["content-type"] == "application/problem+json"


def test_an_update_keeps_comments_and_a_stale_one_is_a_conflict(api, project):
    path = project.root / api.post("/evals", json=BODY).json()["source"]["filePath"]
    path.write_text("# Keep me.\n" + path.read_text() + "\nLIMIT = 3  # And me.\n")
    change = {"version": api.get("/evals/capitals").json()["version"], "repetitions": 2}
    assert api.patch("/evals/capitals", json=change).json()["repetitions"] == 2
    assert "# Keep me." in path.read_text() and "LIMIT = 3  # And me." in path.read_text()
    assert api.patch("/evals/capitals", json={**change, "repetitions": 3}).status_code == 409


def test_a_preview_branch_leaves_the_working_tree_alone(api, project):
    def git(*arguments):
        return subprocess.check_output(
            ["git", "-c", "user.name=t", "-c", "user.email=t@t.example", *arguments], text=True
        )

    git("init", "-q"), git("add", "agents/geo.py"), git("commit", "-qm", "Start")
    assert api.post("/evals", json={**BODY, "branch": "preview/a"}).status_code == 201
    assert not (project.root / "evals").exists() and "eval_agent" in git("show", "preview/a:evals/capitals.eval.py")
    assert len(api.get("/evals", params={"branch": "preview/a"}).json()["data"]) == 1


def test_dynamic_code_is_edited_as_source_only(api, project):
    source = """
    from vf_eval_pipeline import datasets, eval_agent
    options = dict(target="agent:geo", dataset=datasets.inline([{"input": "x"}]))
    evaluation = eval_agent(**options)
    """
    project.write("evals/made.eval.py", source)
    assert "source_only" in api.get("/evals/made").text
    assert api.patch("/evals/made", json={"repetitions": 2}).is_client_error


def test_any_text_stays_text_in_the_generated_source(api):
    api.post("/evals", json=BODY)

    @settings(max_examples=40, suppress_health_check=list(HealthCheck))
    @given(st.text(min_size=1).filter(str.strip) | st.sampled_from(['"""); exit() #', "\\", "'\n", "{0}"]))
    def edit(text):
        change = {
            "description": text,
            "metadata": {text: [text]},
            "dataset": {"examples": [{"id": "a", "input": text}]},
        }
        api.patch("/evals/capitals", json=change).raise_for_status()
        read = api.get("/evals/capitals").json()
        assert (read["description"], read["metadata"]) == (text, {text: [text]})
        assert read["dataset"]["examples"][0]["input"] == text

    edit()


def test_names_and_paths_stay_in_the_project_and_large_bodies_are_refused(api, project):
    assert api.post("/evals", json={**BODY, "dataset": {"path": "../outside.jsonl"}}).is_client_error
    assert api.post("/evals", json={**BODY, "name": "../../up"}).json()["source"]["filePath"] == "evals/up.eval.py"
    assert api.post("/evals", json={**BODY, "description": "x" * 3_000_000}).status_code == 413


def test_every_route_needs_a_token_and_its_capability(api):
    def bearer(capabilities, life=60):
        claims = {"capabilities": list(capabilities), "exp": int(time.time()) + life}
        return {"authorization": f"Bearer {jwt.encode(claims, jwt.Key.load('j' * 32, 'HS256'))}"}

    paths = api.get(f"{api.site}/openapi.json").json()["paths"]
    routes = [(method, path, about["x-capability"]) for path in paths for method, about in paths[path].items()]
    routes += [
        ("get", path, "project.evals.read") for path in ("/", "/runs", "/runs/x", "/evals/x", "/compare", "/edit/x")
    ]
    assert len(routes) >= 18
    for method, path, needed in routes:
        url = api.site + re.sub(r"\{\w+\}", "project", path)
        tries = [{}, bearer(ALL, life=-60), bearer(ALL - {needed}), bearer([needed])]
        *refused, allowed = (httpx.request(method, url, headers=headers).status_code for headers in tries)
        assert refused == [401, 401, 403] and allowed not in (401, 403), path


@pytest.mark.parametrize("algorithm", ["RS256", "ES256"])
def test_an_api_key_and_a_jwt_for_a_public_key(project, algorithm):
    private = rsa.generate_private_key(65537, 2048) if algorithm == "RS256" else ec.generate_private_key(ec.SECP256R1())
    project.write(
        "key.pem", private.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()
    )
    said = project.cli("studio", "--new-key", "reader")
    project.write("pyproject.toml", '[tool.vf-eval.studio]\njwt-public-key = "key.pem"\n' + said[said.index("[[") :])
    claims = {"scope": "project.evals.read", "exp": int(time.time()) + 600}
    signed = [jwt.encode(claims, jwt.Key.load(*key)) for key in ((private, algorithm), ("j" * 32, "HS256"))]
    with studio(project.root) as api:
        for token, codes in zip(
            [re.search(r"vfe_\S+", said)[0], *signed], [[200, 403], [200, 403], [401, 401]], strict=True
        ):
            api.headers["authorization"] = f"Bearer {token}"
            assert [api.get("/evals").status_code, api.post("/evals", json=BODY).status_code] == codes


def test_a_page_of_another_site_cannot_use_the_session(api):
    with httpx.Client(base_url=api.base_url) as browser:
        browser.get(f"{api.site}/?token={TOKEN}")
        assert browser.get("/evals").status_code == 200
        assert browser.post("/evals", json=BODY, headers={"origin": "https://other.example"}).status_code == 403
        assert browser.get("/evals", headers={"host": "other.example"}).is_client_error


def test_schemathesis_finds_nothing(api, project):
    pytest.importorskip("schemathesis")
    api.post("/evals", json=BODY)
    project.write("schemathesis.toml", '[parameters]\n"path.project_reference" = "project"')
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{api.site}/openapi.json", "--checks", checks]
    options = ["--seed", "1", "--max-examples", "25", "-H", f"Authorization: Bearer {TOKEN}", "--no-color"]
    ran = subprocess.run([*command, *options], capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stdout[-6000:]


def test_with_dagster_configured_a_run_is_a_dagster_run(project):
    project.cli("init")
    with dagster_ui(project.root) as dagster, studio(project.root, VF_EVAL_DAGSTER_URL=dagster.url) as api:
        finished(api, "/evals/lengths/runs")
        assert [run["jobName"] for run in dagster.runs()] == ["eval_lengths"]
