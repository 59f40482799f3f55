"""What the pages say about runs is what the store and the terminal say."""

import os
import re
import subprocess
from html import unescape

import pytest

from support import wait_for
from support.browser import chromium_page
from support.dagster_ui import dagster_ui
from support.quiz import Quiz
from support.studio import TOKEN, studio
from vf_eval_pipeline import EvalError, Store, run_eval
from vf_eval_pipeline.engine.evaluation import Evaluation


@pytest.fixture
def quiz(project, monkeypatch):
    return Quiz(project, monkeypatch)


@pytest.fixture
def get(client):
    return lambda path: client.get(client.site + path, headers={"accept": "text/html"}).raise_for_status().text


def words(markup):
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def rows(page, label):
    found = re.search(rf'aria-label="{label}".*?<tbody>(.*?)</tbody>', page, re.DOTALL)
    return found[1].split("<tr>")[1:] if found else []


def banner(page):
    return words(re.search(r'aria-label="Verdict">(.*?)</section>', page, re.DOTALL)[1])


def listed(page):
    return {re.search(r'/runs/([^"?]+)', row)[1]: words(row) for row in rows(page, "Runs")}


def marks(page, title="Pass rate"):
    """The colour and the figure of each mark of a chart."""
    chart = page.partition(f'aria-label="{title}"')[2].partition('class="chart')[0]
    return re.findall(r'<circle class="(\w*)".*?<title>([^,]*)', chart, re.DOTALL)


def stopped(quiz, **options):
    with pytest.raises(EvalError, match="resume"):
        quiz.run(max_cost=0.02, **options)
    return next(Store().catalog.all_pending()).run_id


def ended(api, run_id):
    def document():
        found = api.get(f"/runs/{run_id}").json()
        return found["status"] not in ("queued", "running") and found

    return wait_for(document, "the run", 240, every=0.2)


def test_banner_lists_filters_and_chart_show_the_stored_verdict(quiz, get):
    first = quiz.run([0])
    excused = quiz.run([0], fail_on="regression")
    worse = quiz.run([0, 5], fail_on="regression")
    assert (first.status, excused.status, worse.status) == ("failed", "passed", "failed")
    assert banner(get(f"/runs/{excused.run_id}")).startswith("Passed 5 of 6")
    assert banner(get(f"/runs/{worse.run_id}")) == f"Failed {' '.join(worse.problems)}"
    shown = listed(get("/evals/quiz"))
    assert "Passed No regression" in shown[excused.run_id] and "Failed Regression 1 new" in shown[worse.run_id]
    assert list(listed(get("/runs?status=passed"))) == [excused.run_id]
    assert {first.run_id, worse.run_id} <= listed(get("/runs?status=failed")).keys()
    assert [tone for tone, _ in marks(get("/evals/quiz"))] == ["failed", "passed", "failed"]
    assert "Failed Regression" in words(rows(get("/"), "Evals")[0])


@pytest.mark.parametrize("wrong", [[0], [0, 5], []])
def test_two_runs_have_the_verdict_that_the_terminal_gives(project, quiz, get, wrong):
    old, new = quiz.run([0]), quiz.run(wrong, baseline="auto")
    said = project.cli("compare", old.run_id, new.run_id, code=int(new.comparison.fails))
    page = get(f"/compare?run={new.run_id}&run={old.run_id}")
    assert banner(page) == " ".join(said.partition("\n\n")[0].split())
    assert ('class="verdict bad" aria-label' in page) == (wrong == [0, 5])


def test_two_runs_that_cannot_be_judged_are_still_shown(quiz, get):
    old, new = quiz.run(target=lambda number: 1 / 0), quiz.run()
    page = get(f"/compare?run={old.run_id}&run={new.run_id}")
    assert banner(page).startswith("No verdict") and len(rows(page, "What changed")) == 6


def test_two_runs_say_that_one_is_filtered_and_what_it_left_out_is_no_change(quiz, get):
    first, part, last = quiz.run(), quiz.run([1, 5], limit=2), quiz.run()
    for whole, side, change in ((first, "After", "q1 Worse"), (last, "Before", "q1 Better")):
        page = get(f"/compare?run={whole.run_id}&run={part.run_id}")
        assert [" ".join(words(row).split()[:2]) for row in rows(page, "What changed")] == [change]
        assert f"{side} This run has 2 of 6 examples. It does not speak for the eval." in words(page)


def test_an_accepted_run_says_so_and_keeps_its_verdict(project, quiz, get):
    quiz.run()
    other, worse = quiz.run([3], fail_on="regression"), quiz.run([4, 5], fail_on="regression")
    project.cli("baseline", "quiz", "--accept", "--example", "q4", "--note", "<b>Meant</b>")
    assert "Accepted q4 <b>Meant</b>" in words(get(f"/runs/{worse.run_id}"))
    project.cli("baseline", "quiz", "--accept")
    page = get(f"/runs/{worse.run_id}")
    assert "Accepted The whole run" in words(page) and banner(page).startswith("Failed Regression")
    assert "Accepted" not in get(f"/runs/{other.run_id}")


def test_a_suites_page_says_why_an_eval_with_failures_passed(project, quiz):
    quiz.write(2, "small")
    quiz.run([0])
    project.cli("run", "--fail-on", "regression", "--report-dir", "out", code=1)  # "small" has no history.
    assert "Passed 5/6 83.3% No regression." in words((project.root / "out/report.html").read_text())


def test_a_run_on_another_branch_is_not_the_evals_state(quiz, get):
    def git(*words):
        subprocess.run(["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *words], check=True)

    git("init", "-qb", "main"), git("add", "evals"), git("commit", "-qm", "first")
    quiz.run()
    git("checkout", "-qb", "trial"), git("commit", "--allow-empty", "-qm", "second")
    trial = quiz.run([5])
    assert "Failed" in rows(get("/"), "Evals")[0]
    git("checkout", "-q", "main")
    assert "Passed" in rows(get("/"), "Evals")[0] and "On trial" in listed(get("/runs"))[trial.run_id]
    last = quiz.run()
    assert marks(get("/evals/quiz")) == [("passed", "100%")] * 2
    assert trial.run_id not in get(f"/runs/{last.run_id}")


def test_a_filtered_run_is_not_the_evals_state(quiz, get):
    lucky = quiz.run([5], limit=2)
    [row] = rows(get("/"), "Evals")
    assert "No whole run yet Filtered" in words(row) and "Passed" not in row and "100%" not in row
    quiz.run([5]), quiz.run([5]), quiz.run([5], limit=2)
    assert "Failed 83.3%" in words(rows(get("/"), "Evals")[0])
    assert marks(get("/evals/quiz")) == [("failed", "83.3%")] * 2
    assert "Filtered" in listed(get("/runs"))[lucky.run_id]
    assert "This run has 2 of 6 examples. It does not speak for the eval." in get(f"/runs/{lucky.run_id}")


def test_follow_ups_rescorings_and_variants_show_as_what_they_are(quiz, get, client):
    quiz.run()
    worse = quiz.run([5], baseline="auto")
    again, other = run_eval("quiz", rescore=worse.run_id), quiz.run(model="a/other")
    shown = listed(get("/runs"))
    follow_up = next(run_id for run_id, row in shown.items() if "Follow-up" in row)
    assert "Re-scored" in shown[again.run_id] and "Variant" in shown[other.run_id]
    assert follow_up not in get("/runs?status=failed") and 'aria-label="Verdict"' not in get(f"/runs/{follow_up}")
    for child in (follow_up, again.run_id):
        page = get(f"/runs/{child}")
        assert "does not speak for the eval" in page and f'href="/runs/{worse.run_id}"' in page
        assert f'href="/runs/{child}"' in get(f"/runs/{worse.run_id}")
    assert f"/runs/{worse.run_id}" in rows(get("/"), "Evals")[0]
    assert marks(get("/evals/quiz")) == [("passed", "100%"), ("failed", "83.3%")]
    reports = {report["run_id"]: report for report in client.get("/evals/quiz/reports").json()["data"]}
    assert (reports[again.run_id]["role"], reports[again.run_id]["counts"]) == ("rescore", False)
    assert reports[worse.run_id]["problems"] == worse.problems


def test_a_stopped_run_is_listed(quiz, get):
    run_id = stopped(quiz)
    assert "No whole run yet Unfinished" in words(rows(get("/"), "Evals")[0])
    for path in ("/runs", "/runs?status=unfinished", "/evals/quiz"):
        assert "Unfinished" in listed(get(path))[run_id]
    assert f'data-resume="{run_id}"' in get(f"/runs/{run_id}")
    quiz.run()
    assert "Unfinished" not in rows(get("/"), "Evals")[0] and run_id in listed(get("/runs"))
    later = stopped(quiz)
    assert "Passed Unfinished run" in words(row := rows(get("/"), "Evals")[0]) and later in row


def test_a_run_that_stopped_before_its_comparison_has_no_verdict(project, quiz, get, client, monkeypatch):
    async def killed(_):
        raise EvalError("killed")

    quiz.run()
    monkeypatch.setattr(Evaluation, "decide", killed)
    with pytest.raises(EvalError, match="killed"):
        quiz.run(baseline="auto")
    run_id = Store().report("latest").run_id
    page = get(f"/runs/{run_id}")
    assert banner(page).startswith("Undecided") and f'data-resume="{run_id}"' in page
    assert list(listed(get("/runs?status=unfinished"))) == [run_id] and run_id not in get("/runs?status=passed")
    assert client.get(f"/runs/{run_id}").json()["status"] == "unfinished"
    assert "UNDECIDED" in project.cli("show", run_id) and "undecided" in project.cli("runs")


def test_only_an_unfinished_run_of_that_eval_can_be_continued(quiz, client):
    quiz.write(2, "small")
    done = quiz.run().run_id

    def refusal(name, resume):
        return client.post(f"/evals/{name}/runs", json={"resume": resume}).status_code

    assert [refusal("quiz", name) for name in (done, "latest", "../format")] == [409, 404, 404]
    assert refusal("small", stopped(quiz)) == 400


@pytest.mark.server
def test_the_api_continues_a_run_once_under_its_own_id_and_as_it_was_asked_for(quiz, client):
    quiz.run([0])
    run_id = stopped(quiz, wrong=[0], fail_on="regression")
    assert client.post("/evals/quiz/runs", json={"resume": "latest"}).json()["run_id"] == run_id
    assert client.post("/evals/quiz/runs", json={"resume": run_id}).json()["error"] == "ALREADY_RUNNING"
    assert ended(client, run_id)["status"] == "passed"
    assert Store().fetch("SELECT count(*) AS calls FROM spend WHERE run_id = ?", [run_id]) == [{"calls": 6}]


@pytest.mark.server
def test_a_run_that_goes_on_under_a_new_id_is_followed(quiz, client, get):
    old = stopped(quiz)
    quiz.write(7)
    client.post("/evals/quiz/runs", json={"resume": old}).raise_for_status()
    run = ended(client, old)
    assert run["run_id"] != old and (run["status"], run["report"]["summary"]["records"]) == ("passed", 7)
    assert banner(get(f"/runs/{old}")).startswith("Passed 7 of 7") and list(listed(get("/runs"))) == [run["run_id"]]


@pytest.mark.server
def test_a_run_from_the_button_is_compared(quiz, client, get):
    quiz.run()
    quiz.gets_wrong([5])
    run_id = client.post("/evals/quiz/runs").json()["run_id"]
    assert ended(client, run_id)["status"] == "failed" and "Regression" in banner(get(f"/runs/{run_id}"))


@pytest.mark.server
def test_dagster_continues_a_run_that_stopped(project, quiz):
    project.cli("init")
    quiz.run([0])
    run_id = stopped(quiz, wrong=[0], fail_on="regression")
    with dagster_ui(project.root) as dagster, studio(project.root, VF_EVAL_DAGSTER_URL=dagster.url) as api:
        assert api.post("/evals/quiz/runs", json={"resume": run_id, "max_cost": 0.01}).json()["run_id"] == run_id
        assert ended(api, run_id)["status"] == "error"
        api.post("/evals/quiz/runs", json={"resume": run_id}).raise_for_status()
        run = ended(api, run_id)
        assert (run["status"], run.get("error"), run["dagster_run_id"]) == ("passed", None, dagster.runs()[-1]["id"])
    assert Store().fetch("SELECT count(*) AS calls FROM spend WHERE run_id = ?", [run_id]) == [{"calls": 6}]


def test_new_failures_are_first_and_are_links_and_a_filter(quiz, get):
    quiz.write(400)
    quiz.run(range(176))
    run = f"/runs/{quiz.run([*range(176), 250, 399], baseline='auto').run_id}"
    page = get(run)
    new = rows(page, "New failures")
    assert [words(row).partition(" answer")[0] for row in new] == [
        f"q{n} wrong about {n} right about {n}" for n in (250, 399)
    ]
    assert [words(row).split()[:3] for row in rows(page, "Records")[1:3]] == [
        ["q399", "Failed", "New"],
        ["q0", "Failed", "0"],
    ]
    assert [words(row).split()[0] for row in rows(get(f"{run}?show=new"), "Records")] == ["q250", "q399"]
    example = get(re.search(r'href="([^"]+)"', new[0])[1])
    assert "Output wrong about 250 Passed before with right about 250" in words(example)
    assert f'{run}/examples/399?show=new">Next failure' in example and "Previous failure" not in example


def test_a_search_finds_a_soft_metrics_reason_and_shows_it(quiz, get):
    run = f"/runs/{quiz.run().run_id}"
    for query in ("q=BRUSQUE", "metric=tone"):
        assert list(map(words, rows(get(f"{run}?{query}"), "Records"))) == [
            "q3 Passed 3 right about 3 tone: too brusque"
        ]


def test_any_repetition_can_be_opened(quiz, get, client):
    example = f"/runs/{quiz.run(['0#7'], repetitions=60, limit=1).run_id}/examples/0"
    for query, opened in (("", "7"), ("?repetition=4", "4"), ("?repetition=55", "55")):
        assert re.findall(r" open>.*?Repetition (\d+)", get(example + query), re.DOTALL) == [opened]
    assert client.get(f"{client.site}{example}?repetition=61").status_code == 404


def test_an_examples_history_has_whole_runs_and_marks_an_edit(project, quiz, get):
    path = project.root / "evals/quiz.eval.py"
    path.write_text(path.read_text().replace('"reference": "right"', '"reference": "right about"'))
    quiz.run()
    quiz.write(1), quiz.run(), quiz.write(6)
    quiz.run([5]), quiz.run(examples=["q5"]), quiz.run(["5#2"], repetitions=2)
    run = f"/runs/{quiz.run().run_id}"
    for markup in (rows(get(run), "Records")[5], get(f"{run}/examples/5")):
        strip = markup.partition('class="strip"')[2].partition("</span>")[0]
        assert re.findall(r'<(?:a class="([^"]+)|i )', strip) == ["passed edited", "", "failed", "mixed", "passed"]


def test_the_trend_has_mean_scores_and_cost_and_no_zero_for_what_was_not_measured(project, quiz, get):
    quiz.run()
    quiz.run(target=lambda number: "right")
    quiz.write(4), quiz.run()
    page = get("/evals/quiz")
    assert [figure for _, figure in marks(page, "Mean score of tone")] == ["0.667", "0.667", "0.625"]
    assert [figure for _, figure in marks(page, "Cost of a run")] == ["$0.06", "$0.04"]
    assert "Mean score of answer" not in page and "judges" not in page


JUDGED = """
from vf_eval_pipeline import Result, datasets, eval_agent, judges, metrics

def target(question):
    return Result(text="Paris.", tool_calls=[{"name": "atlas", "input": {"country": "FR"}, "output": "Paris, Seine"}])

evaluation = eval_agent(
    target=target,
    dataset=datasets.inline([{"id": "fr", "input": "What is the capital of France?"}]),
    metrics=[metrics.judge.rubric("The answer names Berlin.", judge=judges.llm.rubric(model=%r))],
)
"""


def test_a_model_judges_verdict_and_a_tool_calls_parts_are_on_the_pages(project, server, get):
    server.says({"explanation": "It names <b>another</b> city.", "score": 0.2, "pass": False})
    project.write("evals/judged.eval.py", JUDGED % "openai/gpt-4o-mini")
    run = f"/runs/{run_eval('judged', report_dir='out').run_id}"
    assert "It names <b>another</b> city." in words(rows(get(f"{run}?q=another"), "Records")[0])
    assert "Judges 35 tokens" in words(get(run))
    for page in (get(f"{run}/examples/0"), (project.root / "out/report.html").read_text()):
        assert "gate, score 0.2 It names <b>another</b> city." in words(page)
        assert 'atlas Arguments {"country":"FR"} Result Paris, Seine' in words(page)


@pytest.mark.llm
def test_a_real_providers_verdict_is_on_the_pages(project, get, monkeypatch):
    model = os.environ.get("VF_EVAL_TEST_MODEL") or pytest.skip("VF_EVAL_TEST_MODEL is not set")
    key = os.environ.get("VF_EVAL_TEST_MODEL_KEY") or pytest.skip("VF_EVAL_TEST_MODEL_KEY is not set")
    monkeypatch.setenv(f"{model.partition('/')[0].upper()}_API_KEY", key)
    project.write("evals/judged.eval.py", JUDGED % model)
    report = run_eval("judged")
    [result] = report.records[0].metrics
    assert (result.status, result.passed) == ("scored", False) and report.summary.judge_usage.tokens > 0
    assert banner(get(f"/runs/{report.run_id}")).startswith("Failed")
    assert " ".join(result.explanation.split()) in words(get(f"/runs/{report.run_id}/examples/0"))


@pytest.mark.browser
def test_continue_a_run_search_open_repetition_4_and_go_back(project, quiz):
    quiz.write(13)
    stopped(quiz, repetitions=5)
    with studio(project.root) as api, chromium_page() as page:
        page.goto(f"{api.site}/?token={TOKEN}")
        page.get_by_role("link", name="Unfinished").click()
        page.get_by_role("button", name="Continue").dblclick()
        page.get_by_label("Search records").fill("right about")
        page.get_by_role("button", name="Search").click()
        page.wait_for_url("**q=right*")
        page.get_by_role("link", name="Next").click()
        page.get_by_role("link", name="q11 #4").click()
        page.wait_for_url("**/examples/*")
        assert page.locator("details[open] > summary b").all_inner_texts() == ["Repetition 4"]
        page.get_by_role("link", name="Back to").click()
        assert page.get_by_label("Search records").input_value() == "right about"
        assert "51 to 65 of 65" in page.inner_text("main")


LABELS = """
from vf_eval_pipeline import datasets, eval_agent, metrics
labels = [f"card_payment_fee_charged_{n}" for n in range(%d)]
evaluation = eval_agent(
    target=lambda n: labels[n - n %% 2],
    dataset=datasets.inline([{"id": label, "input": n, "reference": label} for n, label in enumerate(labels)]),
    metrics=[metrics.answer.classification()],
)
"""
TOO_WIDE = """[document.documentElement, ...document.querySelectorAll(".scroll")]
    .filter((box) => box.scrollWidth > box.clientWidth).map((box) => box.ariaLabel)"""


@pytest.mark.browser
def test_tables_and_the_confusion_matrix_fit_a_phone(project, quiz):
    project.write("evals/few.eval.py", LABELS % 6)
    project.write("evals/many.eval.py", LABELS % 20)
    project.cli("run", "--report-dir", "out", code=1)
    old, new = quiz.run().run_id, quiz.run([5], baseline="auto").run_id
    few, many = (Store().catalog.find("latest", f"eval:{name}").run_id for name in ("few", "many"))
    paths = [
        f"/?token={TOKEN}",
        "/runs",
        "/evals/quiz",
        f"/runs/{new}",
        f"/runs/{few}",
        f"/compare?run={old}&run={new}",
    ]
    with studio(project.root) as api, chromium_page(viewport={"width": 375, "height": 700}) as page:
        for url in [api.site + path for path in paths] + [path.as_uri() for path in project.root.glob("out/*.html")]:
            page.goto(url)
            assert page.evaluate(TOO_WIDE) == [], url
        page.goto(f"{api.site}/runs/{many}")
        assert page.evaluate(TOO_WIDE) == ["Confusion matrix"]
        matrix = page.get_by_role("region", name="Confusion matrix")
        matrix.evaluate("box => box.scrollLeft = box.scrollWidth")
        assert matrix.get_by_role("rowheader").first.bounding_box()["x"] >= 0
