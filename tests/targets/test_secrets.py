import json
from pathlib import Path
from urllib.parse import quote, quote_plus

import pytest

from vf_eval_pipeline import Result, datasets, eval_agent, metrics, run_eval
from vf_eval_pipeline.core.secrets import is_secret_name, mask

SECRET = "GITHUB_PAT OPENAI_KEY_PROD api_key authorization x-api-key apiKey PGPASSWORD _token AWS_ACCESS_KEY_ID DB_PASS"
SETTINGS = (
    "max_tokens MAX_OUTPUT_TOKENS TOKENIZERS_PARALLELISM PATH KEYWORDS PWD MONKEY TOKEN_LIMIT sort_key "
    "MLFLOW_OAUTH_TOKEN_URL SSH_AUTH_SOCK min_pass_rate KeyError PATTERN author"
)


def test_names_of_credentials_are_told_from_names_of_settings():
    assert list(filter(is_secret_name, f"{SECRET} {SETTINGS}".split())) == SECRET.split()


@pytest.mark.parametrize(
    "form",
    [
        "GET https://example.test/v1?alt=json&key=@ failed",
        "https://example.test/blob?sv=1&sig=@",
        "Headers: x-api-key: @",
        "{'x-api-key': '@', 'accept': 'json'}",
        "[(b'x-goog-api-key', b'@')]",
        "Authorization: Basic @",
        "Client(api_key='@')",
        json.dumps({"body": json.dumps({"access_token": "@"})}),
    ],
)
def test_a_key_that_an_error_labels_is_masked_though_we_never_saw_it(form):
    assert mask(form.replace("@", "Zq81-unseen-77aB")) == form.replace("@", "***")


@pytest.mark.parametrize(
    "text", ["KeyError: 'customer_id'", "missing key: customer_id", "max_tokens=12800000", "/search?q=monkey&page=2"]
)
def test_an_ordinary_message_stays_whole(text):
    assert mask(text) == text


def test_a_key_is_masked_as_soon_as_it_is_set_and_as_a_url_spells_it(monkeypatch):
    monkeypatch.setenv("OPENAI_KEY_PROD", key := "a+b/c=d e-51377")
    assert mask(f"{key} {quote(key)} {quote(key, safe='')} {quote_plus(key)}") == "*** *** *** ***"


@pytest.mark.parametrize("key", ["ghp_Zq81known77aB", 'quote"and\\slash-77aB'])
def test_a_known_key_reaches_no_file(project, monkeypatch, key):
    def leaks(question):
        monkeypatch.setenv("GITHUB_PAT", key)
        if question == "raise":
            raise ValueError(f"{quote(key)} at https://example.test/?key=Zq81unseen77aB")
        if question == "text":
            return f"It is {key}."
        call = {"name": "login", "input": {"with": key}, "output": [key]}
        return Result(json={key: 1}, tool_calls=[call], events=[key], retrieved_context=[key], citations=[key])

    rows = datasets.inline([{"input": question, "reference": "x"} for question in ("text", "raise", "json")])
    evaluation = eval_agent(target=leaks, dataset=rows, metrics=[metrics.answer.exact_match()], concurrency=1)
    report = run_eval(evaluation, report_dir="out", junit="out/junit.xml")
    assert [record.text for record in report.records] == ["It is ***.", "", '{"json":{"***":1}}']
    stored = [project.table(name).to_csv() for name in ("executions", "scores")]
    assert not [text for text in (*stored, *map(Path.read_text, Path("out").iterdir())) if "77aB" in text]


def test_a_password_that_is_an_ordinary_word_does_not_change_an_answer(monkeypatch):
    monkeypatch.setenv("POSTGRES_PASSWORD", "changeme")
    evaluation = eval_agent(target=str, dataset=datasets.inline([{"input": "Never use changeme."}]))
    assert run_eval(evaluation).records[0].text == "Never use changeme."


@pytest.mark.parametrize(("password", "shown"), [("hunter2hunter2", "***"), ("postgres", "postgres")])
def test_the_password_in_a_variables_address_is_a_key(monkeypatch, password, shown):
    monkeypatch.setenv("DATABASE_URL", address := f"postgres://u:{password}@localhost/db")
    report = run_eval(eval_agent(target=lambda _: address, dataset=datasets.inline([{"input": "q"}])))
    assert report.records[0].text == f"postgres://u:{shown}@localhost/db"
    assert mask("postgres is down") == "postgres is down"
