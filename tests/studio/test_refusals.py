"""What is checked when an eval is saved, and how a refusal reads."""

import gzip

import pytest

from vf_eval_pipeline import datasets

EXAMPLE = {"id": "fr", "input": "France"}
BODY = {"name": "Capitals", "target": "agent:geo", "dataset": {"examples": [EXAMPLE]}}


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"target": "agent:goe"}, ['There is no agent "goe". Define it with @agent', 'Did you mean "geo"?']),
        ({"target": "tool:geo"}, ['There is no tool "geo"']),
        ({"target": "robot:geo"}, ["must be agent:NAME"]),
        ({"target": "model:gpt"}, ["must be written provider/name"]),
        ({"dataset": {"path": "datasets/row.jsonl"}}, ["There is no dataset", 'Did you mean "datasets/rows.jsonl"?']),
        ({"dataset": {"path": "datasets/rows.jsonl", "options": {"input": "q"}}}, ["datasets/rows.jsonl", '"q"']),
        ({"dataset": {"path": "datasets/rows.txt"}}, ["format", "jsonl"]),
        ({"dataset": {"kind": "inline", "path": "datasets/rows.jsonl", "examples": [EXAMPLE]}}, ["not both"]),
        ({"dataset": {"path": "datasets/rows.jsonl", "examples": [EXAMPLE]}}, ["not both"]),
        ({"dataset": {"examples": []}}, ["The dataset is empty. Add at least one example"]),
        ({"dataset": {"examples": [EXAMPLE, EXAMPLE]}}, ['example 2: id "fr" is already used']),
        ({"dataset": {"examples": [EXAMPLE, {"id": "es"}]}}, ['Example 2: "input" is missing.']),
        ({"dataset": {"examples": [{"id": [], "input": 1}]}}, ['Example 1: "id" must be text or a number.']),
        ({"name": " "}, ['The field "name" is blank. Fill it in.']),
        ({"repetitions": 0}, ['The field "repetitions" must be 1 or more.']),
        ({"tags": ["a", 1]}, ["Tag 2 must be text."]),
        ({"metadata": [1]}, ['The field "metadata" must be an object']),
        ({"repetition": 2}, ['The field "repetition" is not a known field']),
        ({"metrics": [{"name": "answer.regex"}]}, ["Metric 1: ", "needs pattern="]),
        ({"metrics": [{"name": "answer.contains", "threshold": {"mn": 1}}]}, ['no option "mn". Did you mean "min"?']),
        ({"metrics": [{"name": "answer.contains", "threshold": {"min": "x"}}]}, ['"threshold.min" must be a number.']),
    ],
)
def test_a_mistake_is_refused_in_plain_words_and_changes_nothing(client, project, change, said):
    project.write_jsonl("datasets/rows.jsonl", [EXAMPLE])
    created = client.post("/evals", json=BODY | change)
    assert not list(project.root.glob("evals/*.py"))
    before = client.post("/evals", json=BODY).json()
    updated = client.patch("/evals/capitals", json=change)
    assert client.get("/evals/capitals").json() == before
    for refusal in (created, updated):
        assert refusal.status_code == 400
        assert all(words in refusal.json()["detail"] for words in said), refusal.json()["detail"]


def test_an_edit_of_the_source_is_checked_too_but_not_for_what_was_missing_before(client, project):
    rows = project.write_jsonl("rows.jsonl", [EXAMPLE])
    made = client.post("/evals", json=BODY | {"dataset": {"path": "rows.jsonl"}}).json()
    for old, new in (("agent:geo", "agent:goe"), ('"rows.jsonl"', '"no" + "ne.jsonl"')):
        change = {"source": made["source"]["content"].replace(old, new), "version": made["version"]}
        assert "There is no " in client.patch("/evals/capitals", json=change).json()["detail"]
    rows.unlink(), (project.root / "agents/geo.py").unlink()
    assert client.patch("/evals/capitals", json={"repetitions": 2}).status_code == 200


@pytest.mark.parametrize("source", ["def plain(question): ...", "import os\nplain = os.environ['ONLY_IN_RUNS']"])
def test_a_target_needs_no_decorator_and_need_not_load_in_studio(client, project, source):
    project.write("agents/other.py", source)
    assert client.post("/evals", json=BODY | {"target": "plain"}).status_code == 201


def test_a_rubric_judge_needs_only_its_rubric(client, project, server):
    metric = {"name": "judge.rubric", "config": {"rubric": "Names the capital."}}
    made = client.post("/evals", json=BODY | {"metrics": [metric]}).json()
    assert 'metrics.judge.rubric(rubric="Names the capital.", judge=judges.llm.rubric())' in made["source"]["content"]
    assert "1 of 1" in project.cli("run", "capitals", env={"VF_EVAL_JUDGE_MODEL": "openai/judge"})


@pytest.mark.parametrize(
    ("path", "kind", "content", "options"),
    [
        ("rows.yml", "yaml", b"cases:\n- input: France\n", {"key": "cases"}),
        ("rows.csv.gz", "csv", gzip.compress(b"France,Paris\n", mtime=0), {"columns": ["input", "reference"]}),
    ],
    ids=["yaml", "csv"],
)
def test_a_files_ending_tells_its_format_and_its_options_are_kept(client, project, path, kind, content, options):
    (project.root / path).write_bytes(content)
    client.post("/evals", json=BODY | {"dataset": {"path": path, "options": options}}).raise_for_status()
    dataset = client.patch("/evals/capitals", json={"repetitions": 2}).json()["dataset"]
    assert (dataset["kind"], dataset["path"], dataset["options"]) == (kind, path, options)


def test_every_format_of_dataset_is_in_the_apis_description(client):
    described = client.get(f"{client.site}/openapi.json").json()["components"]["schemas"]["DatasetDocument"]
    assert set(datasets.__all__) - set(described["properties"]["kind"]["enum"]) == {"dataframe"}
