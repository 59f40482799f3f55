import signal

from support import read_jsonl, wait_for
from support.counting import calls, counting
from support.stub import Stub


def stopped(project, after, how=signal.SIGKILL, env=None):
    process = project.start("run", "count", env=env)
    wait_for(lambda: calls(project).total() >= after, "the calls", every=0.005)
    process.send_signal(how)
    return "".join(process.communicate(timeout=30))


def test_kill_halfway_through_2000_repeats_at_most_the_calls_in_flight(project):
    counting(project, 2000, delay=0.01, concurrency=8)
    stopped(project, 1000)
    assert calls(project).total() < 2000
    summary = project.json("run", "count", "--resume", code=1)["report"]["summary"]
    assert (summary["records"], summary["passed"]) == (2000, 1800)
    assert len(calls(project)) == 2000 and calls(project).total() <= 2008
    assert len(project.table("executions")) == 2000


def test_a_hung_last_example_costs_one_call_after_a_kill(project):
    counting(project, 10, concurrency=1, failing=0)
    stopped(project, 10, env={"HANG": "e9"})
    project.cli("run", "count", "--resume")
    assert calls(project) == {**{f"e{n}": 1 for n in range(9)}, "e9": 2}


def test_a_hung_example_times_out_as_an_error_record(project):
    counting(project, 3, timeout_s=0.3)
    summary = project.json("run", "count", code=1, env={"HANG": "e1"})["report"]["summary"]
    assert (summary["passed"], summary["errors"]) == (2, 1)


def test_ctrl_c_says_how_to_resume_and_the_export_covers_everything(project):
    counting(project, 5, concurrency=1)
    assert "--resume" in stopped(project, 4, signal.SIGINT, env={"HANG": "e3"})
    with Stub() as gateway:
        env = {"VERYFRONT_EVAL_HTTP_EXPORTER_URL": gateway.url}
        project.cli("run", "count", "--resume", "--export", "http", "--require-export", "--report-dir", "o", env=env)
    assert len(gateway.seen[0].body["report"]["records"]) == len(read_jsonl("o/results.jsonl")) == 5
    assert calls(project).total() == 6


def test_resume_is_refused_after_the_code_changed_unless_accepted(project):
    counting(project, 5, concurrency=1)
    stopped(project, 4, env={"HANG": "e3"})
    counting(project, 5, concurrency=1, delay=0.001)
    assert "--accept-code-change" in project.cli("run", "count", "--resume", code=1)
    project.cli("run", "count", "--resume", "--accept-code-change")
    assert calls(project).total() == 6


def test_a_torn_journal_line_costs_only_its_own_call(project):
    counting(project, 6, concurrency=1)
    stopped(project, 5, env={"HANG": "e4"})
    [journal] = [path for path in project.store.rglob("*.jsonl") if b"e3" in path.read_bytes()]
    journal.write_bytes(journal.read_bytes().rstrip(b"\0")[:-9])
    assert project.json("run", "count", "--resume")["report"]["summary"]["passed"] == 6
    assert [name for name, n in calls(project).items() if n > 1] == ["e3", "e4"]


def test_a_run_in_progress_cannot_be_resumed_twice(project):
    counting(project, 5, concurrency=1)
    stopped(project, 3, env={"HANG": "e2"})
    first = project.start("run", "count", "--resume", env={"HANG": "e3"})
    try:
        wait_for(lambda: "e3" in calls(project), "the first resume")
        assert "another process" in project.cli("run", "count", "--resume", code=1)
        assert "e4" not in calls(project)
    finally:
        first.kill()


def test_two_runs_of_one_eval_at_once_are_two_whole_runs(project):
    counting(project, 300, delay=0.01, failing=0)
    both = [project.start("run", "count") for _ in range(2)]
    assert [process.communicate() and process.returncode for process in both] == [0, 0]
    assert project.table("runs").passed.tolist() == [300, 300]
    assert len(project.table("examples")) == 300


def test_a_dataset_edited_during_a_run_does_not_reach_it(project):
    counting(project, 400, delay=0.01, concurrency=4, failing=0)
    process = project.start("run", "count")
    wait_for(lambda: calls(project), "a call")
    project.write("datasets/count.jsonl", '{"id": "new", "input": "x"}')
    assert "400 of 400" in process.communicate()[0]


def test_a_target_that_ends_the_interpreter_loses_only_its_own_call(project):
    source = """
    import os, sys
    from vf_eval_pipeline import datasets, eval_agent
    def target(question):
        open("calls.log", "a").write(question + "\\n")
        if question == "exit":
            sys.exit(3)
        if question == "abort" and os.environb.get(b"ABORT"):
            os._exit(9)
        return question
    rows = [{"input": question} for question in ["a", "exit", "abort", "b"]]
    evaluation = eval_agent(target=target, concurrency=1, dataset=datasets.inline(rows))
    """
    project.write("evals/count.eval.py", source)
    project.cli("run", "count", env={"ABORT": 1}, code=9)
    summary = project.json("run", "count", "--resume", code=1)["report"]["summary"]
    assert (summary["passed"], summary["errors"]) == (3, 1)
    assert calls(project) == {"a": 1, "exit": 1, "abort": 2, "b": 1}


def test_a_killed_runs_calls_can_be_queried_without_resuming_it(project):
    counting(project, 10, concurrency=1)
    stopped(project, 10, env={"HANG": "e9"})
    assert project.cli("query", "SELECT count(*) AS n FROM spend", "--format", "csv").split() == ["n", "9"]


def test_reuse_latest_passes_over_the_runs_of_other_models(project):
    counting(project, 3, failing=0)
    project.cli("run", "count")
    project.cli("run", "count", "--baseline-model", "test/a", "--candidate-model", "test/b")
    project.cli("run", "count", "--reuse", "latest")
    assert calls(project).total() == 9
