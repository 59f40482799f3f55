import signal
import time

import pytest

from support import wait_for
from support.scoring import completion
from support.stub import LOST
from vf_eval_pipeline import EvalError, datasets, eval_agent, metrics, run_eval, targets

SOURCE = """
from vf_eval_pipeline import datasets, eval_agent
evaluation = eval_agent(target="model:openai/m", dataset=datasets.inline({"input": str(n)} for n in range(%d)))
"""


def of_model(examples=1, target="model:openai/m", **options):
    return eval_agent(target=target, dataset=datasets.inline({"input": str(n)} for n in range(examples)), **options)


def refusal(status, message="no", **headers):
    return status, {"error": {"message": message}}, {name.replace("_", "-"): v for name, v in headers.items()}


def test_only_what_is_set_is_sent(server):
    server.says("hello")
    assert run_eval(of_model(target=targets.model("openai/m", instructions="Be brief."))).records[0].text == "hello"
    [body] = server.requests
    assert "temperature" not in body and [m["content"] for m in body["messages"]] == ["Be brief.", "0"]


def test_retry_after_is_honoured_and_is_not_latency(server):
    times = []
    server.reply = lambda body: times.append(time.monotonic()) or (completion("ok") if times[1:] else waiting)
    waiting = refusal(429, retry_after=2)
    started = time.monotonic()
    [record] = run_eval(of_model()).records
    assert record.passed and times[1] - times[0] >= 2
    assert record.duration_ms / 1000 <= time.monotonic() - started - 2


def test_ctrl_c_ends_endless_429s_and_says_how_to_resume(project, server):
    server.reply = lambda body: refusal(429, retry_after=20)
    project.write("evals/m.eval.py", SOURCE % 1)
    process = project.start("run", "m")
    wait_for(lambda: server.seen, "a request")
    process.send_signal(signal.SIGINT)
    assert "--resume" in process.communicate(timeout=15)[1]
    assert len(server.seen) == 1


def test_endless_429s_stop_the_run_after_one_layer_of_retries(server):
    server.reply = lambda body: refusal(429, retry_after=0)
    with pytest.raises(EvalError, match=r"(?s)429.*run_eval\(\.\.\., resume="):
        run_eval(of_model())
    assert len(server.seen) == 8


@pytest.mark.parametrize("status", [400, 401])
def test_refusals_stop_the_run_early_and_the_key_is_in_no_file(project, server, status):
    key = "sk-test-0123456789"
    server.reply = lambda body: refusal(status, f"Not accepted: {key}")
    project.write("evals/m.eval.py", SOURCE % 10_000)
    said = project.cli("run", "m", code=1)
    assert "Not accepted" in said and len(server.seen) < 100
    project.write("evals/m.eval.py", SOURCE % 2)
    said += project.cli("run", "m", "--junit", "j.xml", code=1)
    stored = "".join(project.table(name).to_csv() for name in ("executions", "verdicts", "runs"))
    assert ("Not accepted" in stored) == (status == 400) and key not in said + stored
    assert not [path for path in project.root.rglob("*") if path.is_file() and key.encode() in path.read_bytes()]


def test_a_token_budget_stops_a_run_that_resume_finishes(project, server):
    project.write("evals/m.eval.py", SOURCE % 30)
    each = completion("")["usage"]["total_tokens"]
    assert "--resume" in project.cli("run", "m", "--max-tokens", each * 5, "--concurrency", 1, code=1)
    assert len(server.seen) in (5, 6)
    assert "30 of 30" in project.cli("run", "m", "--resume")
    assert len(server.seen) == 30


def test_a_budget_covers_all_evals_of_a_command(project, server):
    for name in "abc":
        project.write(f"evals/{name}.eval.py", SOURCE % 6)
    project.cli("run", "--max-tokens", completion("")["usage"]["total_tokens"] * 8, "--concurrency", 1, code=1)
    assert len(server.seen) == 8
    project.cli("run", "--resume")
    assert len(server.seen) == 18


def test_an_estimated_price_satisfies_no_cost_budget(server):
    server.reply = lambda body: {**completion("ok"), "model": "gpt-4o"}
    report = run_eval(of_model(target="model:openai/gpt-4o", metrics=[metrics.ops.cost(max_usd=100)]))
    assert report.summary.usage.estimated_cost_usd > 0 and not report.passed


def test_requests_per_minute_spaces_the_calls():
    times = []
    run_eval(of_model(6, target=lambda _: times.append(time.monotonic()) or "ok", requests_per_minute=600))
    assert max(times) - min(times) >= 0.4


def test_a_request_to_a_live_agent_is_never_sent_twice(server):
    server.reply = lambda body: LOST
    assert run_eval(of_model(target=targets.ag_ui(server.url, token=False))).summary.errors == len(server.seen) == 1


def test_the_transport_rule_holds_for_base_urls_and_redirects(server, monkeypatch):
    server.reply = lambda body: (307, {}, {"location": "http://plain.invalid/v1/chat/completions"})
    assert "plain.invalid" in run_eval(of_model()).records[0].error
    assert len(server.seen) == 1
    monkeypatch.setenv("OPENAI_BASE_URL", "http://me:hunter2@plain.invalid/v1")
    with pytest.raises(EvalError, match="https") as raised:
        run_eval(of_model())
    assert "hunter2" not in str(raised.value)


def test_the_example_agent_has_a_twin_that_runs_on_a_model(project, server):
    project.copy_examples()
    server.says("From the model.")
    assert "From the model." in project.cli("run", "support", "--model", "openai/m", "--limit", 1, code=1)
    assert len(server.requests[0]["tools"]) == 3
