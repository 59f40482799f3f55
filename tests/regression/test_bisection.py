"""Which commits and examples the search for the first bad commit calls, and how sure it may be."""

import numpy as np
import pytest

from vf_eval_pipeline.regression import bisection
from vf_eval_pipeline.regression.bisection import Bisection


def counts(*examples):
    """Each is (passes, calls)."""
    return np.array(examples, float).T[::-1]


def one_broke(commits=9):
    return Bisection(commits, counts((10, 10), (10, 10), (10, 10)), counts((1, 1), (0, 6), (1, 1)))


def without_history(commits=9, examples=3):
    return Bisection(commits, np.zeros((2, examples)), np.zeros((2, examples)))


def probes(search, first_bad, good=1, bad=(1, 0, 1), unusable=()):
    """Searches to the end. Each example passes exactly its share of the calls."""
    made = []
    while probe := search.wanted():
        commit, calls = probe
        if commit in unusable:
            search.skip(commit)
        else:
            made.append((commit, calls.tolist()))
            search.add(commit, np.array([calls, calls * np.array(bad if commit >= first_bad else good)]))
    return made


@pytest.mark.parametrize("first_bad", range(10))
def test_it_finds_each_commit_and_also_that_all_are_bad_or_none(first_bad):
    search = one_broke()
    made = probes(search, first_bad)
    assert (search.finding().first_bad, search.finding().sure) == (first_bad, True)
    assert len(made) <= 7 and {tuple(calls) for _, calls in made} == {(0, 1, 0)} and search.moved().tolist() == [1]


def test_it_halves_the_commits_and_then_confirms_both_sides_of_the_break():
    assert [commit for commit, _ in probes(one_broke(), 5)] == [4, 6, 5, 4, 5]


def test_commits_that_cannot_be_tried_share_the_blame_with_the_next():
    search = one_broke()
    search.add(3, counts((0, 0), (0, 9), (0, 0)))
    assert search.finding().first_bad < 4
    search.skip(3)
    probes(search, 5, unusable=[4])
    found = search.finding()
    assert (found.first_bad, found.skipped, found.sure) == (5, [3, 4], True)
    assert found.confidence == pytest.approx(1 / 3, abs=0.02)


def test_the_good_commit_is_always_needed_and_the_bad_one_only_without_history():
    assert [[n for n in range(9) if search.needs(n)] for search in (one_broke(), without_history())] == [[0], [0, 8]]


def test_without_history_every_example_is_called_once_at_both_ends_first():
    search = without_history()
    assert probes(search, 5)[:2] == [(0, [1, 1, 1]), (8, [1, 1, 1])]
    assert (search.finding().first_bad, search.finding().sure, search.moved()[0]) == (5, True, 1)


@pytest.mark.parametrize("bad", [(0, 1, 1), (1, 1, 1)])
def test_without_history_it_ends_at_once_if_no_example_does_worse_at_the_bad_end(bad):
    search = without_history()
    assert len(probes(search, 5, (0, 1, 1), bad)) == 2
    assert search.finding() == (9, 1, [], True) and not search.moved().size


def test_without_history_a_good_commit_that_fails_as_often_means_that_nothing_broke():
    search = without_history(examples=2)
    search.add(0, counts((20, 40), (19, 40)))
    search.add(8, counts((19, 40), (40, 40)))
    search.add(4, counts((20, 40), (40, 40)))
    found = search.finding()
    assert found.first_bad == 9 and 0.15 < found.confidence < 1


def test_no_call_is_made_if_no_example_moved():
    search = Bisection(3, counts((100, 100)), counts((100, 100)))
    assert search.wanted() is None and not search.finding().sure


def test_a_small_drop_is_probed_eight_calls_at_a_time_on_different_examples():
    search = Bisection(3, counts(*[(800, 1000)] * 10), counts(*[(560, 1000)] * 10))
    assert sorted(search.wanted()[1]) == [0] * 2 + [1] * 8


@pytest.mark.parametrize(("made", "goes_on"), [(42, True), (43, False)])
def test_an_example_is_called_at_most_fifty_times_at_one_commit(made, goes_on):
    search = Bisection(3, counts((800, 1000)), counts((560, 1000)))
    search.add(1, counts((0.68 * made, made)))
    assert bool(search.wanted()) is goes_on


@pytest.mark.parametrize(("made", "goes_on"), [(999, True), (1000, False)])
@pytest.mark.parametrize("history", [True, False])
def test_it_gives_up_after_a_thousand_calls_beyond_the_first_at_both_ends(history, made, goes_on):
    search = one_broke() if history else without_history()
    if not history:
        search.add(0, counts((1, 1), (1, 1), (1, 1)))
        search.add(8, counts((1, 1), (0, 1), (1, 1)))
    search.add(1, counts((0, 0), (made, made), (0, 0)))
    assert bool(search.wanted()) is goes_on


def test_the_chance_of_a_commit_follows_from_bayes_rule():
    before, after = counts((9, 10), (3, 4), (1, 2)), counts((1, 5), (1, 3), (2, 2))
    tried = {1: counts((2, 2), (1, 1), (0, 0)), 3: counts((0, 2), (1, 2), (1, 1))}
    good, bad = bisection._CHANCES[:, None], bisection._CHANCES[:, None] * bisection._KEPT

    def likelihood(first_bad):
        old = before + sum(seen for commit, seen in tried.items() if commit < first_bad)
        new = after + sum(seen for commit, seen in tried.items() if commit >= first_bad)
        by_kind = bisection._KIND_WEIGHTS.copy()
        for (calls, passes), (later, still) in zip(old.T, new.T, strict=True):
            fit = good**passes * (1 - good) ** (calls - passes) * bad**still * (1 - bad) ** (later - still)
            by_kind *= bisection._KINDS @ (bisection._USUAL @ fit)
        return by_kind.sum()

    outside, nowhere = bisection._OUTSIDE, bisection._NOWHERE
    chances = np.array([outside, *[(1 - outside - nowhere) / 4] * 4, nowhere]) * [likelihood(n) for n in range(6)]
    found = Bisection(5, before, after, tried).finding()
    assert (found.first_bad, found.confidence) == (chances.argmax(), pytest.approx(chances.max() / chances.sum()))
