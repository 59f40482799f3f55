"""Pages that show a run beside its history say which is which."""

import pytest

from support.quiz import Quiz


@pytest.fixture
def quiz(project, monkeypatch):
    return Quiz(project, monkeypatch)


def test_a_run_that_is_not_compared_does_not_hide_the_regression_before_it(project, quiz, client):
    quiz.run()
    worse = quiz.run([5], fail_on="regression")
    mark = f'href="/runs/{worse.run_id}"><span class="tag bad">Regression when last compared'
    assert mark not in client.get(client.site).text
    quiz.run([5])
    quiz.run(limit=2, fail_on="regression")
    assert mark in client.get(client.site).text
    quiz.run(fail_on="regression")
    quiz.run()
    assert "when last compared" not in client.get(client.site).text


def test_two_runs_say_when_the_figures_before_are_those_of_several_runs(quiz, client):
    quiz.write(14)
    first, second, third = quiz.run(), quiz.run(), quiz.run(range(12))
    alone, several = (
        client.get(f"{client.site}/compare?run={run.run_id}&run={third.run_id}").text for run in (first, second)
    )
    assert "Against the history" not in alone and "2 runs, up to the earlier one" in several
