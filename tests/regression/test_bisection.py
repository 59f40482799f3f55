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


def moved(search):
    return tuple(examples.tolist() for examples in search.moved())


@pytest.mark.parametrize("first_bad", range(10))
def test_it_finds_each_commit_and_also_that_all_are_bad_or_none(first_bad):
    search = one_broke()
    made = probes(search, first_bad)
    assert search.finding().first_bad == first_bad and search.finding().together >= 0.995
    assert len(made) <= 9 and {tuple(calls) for _, calls in made} == {(0, 1, 0)} and moved(search) == ([1], [])


def test_it_halves_the_commits_and_then_confirms_both_sides_of_the_break():
    assert [commit for commit, _ in probes(one_broke(), 5)] == [4, 6, 5, 4, 5, 4, 4]


def test_commits_that_cannot_be_tried_share_the_blame_with_the_next():
    search = one_broke()
    search.add(3, counts((0, 0), (0, 9), (0, 0)))
    assert search.finding().first_bad < 4
    search.skip(3)
    probes(search, 5, unusable=[4])
    found = search.finding()
    assert (found.first_bad, found.skipped) == (5, [3, 4]) and found.together >= 0.995
    assert found.confidence == pytest.approx(1 / 3, abs=0.02)


def test_the_good_commit_is_always_needed_and_the_bad_one_only_without_history():
    assert [[n for n in range(9) if search.needs(n)] for search in (one_broke(), without_history())] == [[0], [0, 8]]


def test_without_history_every_example_is_called_once_at_both_ends_first():
    search = without_history()
    assert probes(search, 5)[:2] == [(0, [1, 1, 1]), (8, [1, 1, 1])]
    assert (search.finding().first_bad, moved(search)[0][0]) == (5, 1)


@pytest.mark.parametrize("bad", [(0, 1, 1), (1, 1, 1)])
def test_without_history_it_ends_at_once_if_no_example_does_worse_at_the_bad_end(bad):
    search = without_history()
    assert len(probes(search, 5, (0, 1, 1), bad)) == 2
    assert search.finding() == (9, 1, [], 1) and moved(search) == ([], [])


def test_without_history_a_good_commit_that_fails_as_often_means_that_nothing_broke():
    search = without_history(examples=2)
    search.add(0, counts((20, 40), (19, 40)))
    search.add(8, counts((19, 40), (40, 40)))
    search.add(4, counts((20, 40), (40, 40)))
    found = search.finding()
    assert found.first_bad == 9 and 0.15 < found.confidence < 1


def test_no_call_is_made_if_no_example_moved():
    search = Bisection(3, counts((100, 100)), counts((100, 100)))
    assert search.wanted() is None and search.finding().together < 0.5


def test_a_small_drop_is_probed_four_calls_at_a_time_on_different_examples():
    search = Bisection(3, counts(*[(800, 1000)] * 10), counts(*[(560, 1000)] * 10))
    assert sorted(search.wanted()[1]) == [0] * 6 + [1] * 4


@pytest.mark.parametrize(("made", "goes_on"), [(46, True), (47, False)])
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


def by_bayes_rule(before, after, tried):
    """Each chance of being the first bad one of five commits, and that none is."""
    good, bad = bisection._CHANCES[:, None], bisection._CHANCES[:, None] * bisection._KEPT
    fits = [(good**passes * (1 - good) ** (calls - passes))[:, 0] for calls, passes in before.T]
    usual = np.ones(len(good))
    for _ in range(30):  # The share of the examples at each chance, with half an example more at each.
        usual = sum(fit * usual / (fit @ usual) for fit in fits) + 0.5

    def likelihood(first_bad):
        old = before + sum(seen for commit, seen in tried.items() if commit < first_bad)
        new = after + sum(seen for commit, seen in tried.items() if commit >= first_bad)
        by_kind = bisection._KIND_WEIGHTS.copy()
        for (calls, passes), (later, still) in zip(old.T, new.T, strict=True):
            fit = good**passes * (1 - good) ** (calls - passes) * bad**still * (1 - bad) ** (later - still)
            by_kind *= bisection._KINDS @ (usual @ fit)
        return by_kind.sum()

    outside, nowhere = bisection._OUTSIDE, bisection._NOWHERE
    chances = np.array([outside, *[(1 - outside - nowhere) / 4] * 4, nowhere]) * [likelihood(n) for n in range(6)]
    return chances / chances.sum()


def test_the_chance_of_a_commit_follows_from_bayes_rule():
    before, after = counts((9, 10), (3, 4), (1, 2)), counts((1, 5), (1, 3), (2, 2))
    tried = {1: counts((2, 2), (1, 1), (0, 0)), 3: counts((0, 2), (1, 2), (1, 1))}
    chances, found = by_bayes_rule(before, after, tried), Bisection(5, before, after, tried).finding()
    assert (found.first_bad, found.confidence) == (chances.argmax(), pytest.approx(chances.max()))


def test_without_history_the_chance_that_all_are_bad_goes_to_that_of_none():
    nothing = np.zeros((2, 2))
    tried = {0: counts((5, 10), (2, 10)), 2: counts((4, 10), (5, 10)), 4: counts((4, 10), (9, 10))}
    chances, found = by_bayes_rule(nothing, nothing, tried), Bisection(5, nothing, nothing, tried).finding()
    assert (found.first_bad, found.confidence) == (5, pytest.approx(chances[0] + chances[5]))


@pytest.mark.parametrize("first_bad", [1, 8])
def test_without_history_it_finds_a_commit_at_either_end_too(first_bad):
    search = without_history()
    probes(search, first_bad)
    assert search.finding().first_bad == first_bad


def test_very_many_calls_leave_no_doubt():
    search = Bisection(9, counts((2000, 2000)), counts((0, 6)))
    search.add(3, counts((2000, 2000)))
    search.add(4, counts((0, 2000)))
    assert search.finding() == (4, pytest.approx(1), [], pytest.approx(1))


def test_only_the_two_hundred_examples_that_fell_most_are_considered_and_none_that_a_side_lacks():
    records = [(passes, calls) for calls in range(6) for passes in range(calls + 1)]
    pairs = [(old, new) for old in records for new in records]
    search = Bisection(3, *(counts(*side) for side in zip(*pairs, strict=True)))
    rate = {(passes, calls): (passes + 0.5) / (calls + 1) for passes, calls in records}
    known = {n: rate[new] - rate[old] for n, (old, new) in enumerate(pairs) if old[1] and new[1]}
    assert search._examples().tolist() == sorted(known, key=known.get)[:200]


def test_an_example_that_a_side_lacks_is_never_called():
    search = Bisection(3, counts((100, 100), (0, 0)), counts((100, 100), (0, 9)))
    assert search.wanted() is None


def test_a_probe_has_as_many_calls_as_tell_most_of_one_bit():
    assert Bisection(3, counts((800, 1000)), counts((200, 1000))).wanted()[1].tolist() == [3]


def test_an_example_that_has_had_its_calls_at_a_commit_leaves_them_to_another():
    search = Bisection(3, counts(*[(800, 1000)] * 2), counts(*[(560, 1000)] * 2))
    search.add(1, counts((34, 50), (0, 0)))
    assert search.wanted()[1].tolist() == [0, 4]


def test_without_history_an_example_has_moved_once_it_was_called_beyond_the_two_ends():
    search = without_history(examples=2)
    for commit, seen in ((0, [(1, 1), (1, 1)]), (8, [(0, 1), (1, 1)]), (4, [(0, 1), (0, 0)])):
        search.add(commit, counts(*seen))
    assert moved(search) == ([0], [])


def found_at_five(*others):
    """The first example has shown that commit 5 is the first bad one. The others have these counts after the drop."""
    search = Bisection(9, counts(*[(10, 10)] * (1 + len(others))), counts((0, 6), *others))
    search.add(4, counts((20, 20), *[(0, 0)] * len(others)))
    search.add(5, counts((0, 20), *[(0, 0)] * len(others)))
    return search


@pytest.mark.parametrize(
    ("good", "bad", "calls", "expected"),
    [(1, 0, 1, ([0, 1], [])), (1, 1, 3, ([0], [1])), (0, 0, 3, ([0], [1]))],
    ids=["there", "later", "earlier"],
)
def test_another_example_that_broke_is_tried_on_both_sides_and_three_times_if_it_broke_elsewhere(
    good, bad, calls, expected
):
    search = found_at_five((0, 2))
    made = probes(search, 5, (1, good), (0, bad))
    assert made == [(4, [0, 1]), (5, [0, 1]), (4, [0, 2]), (5, [0, 2])][: calls + 1]
    assert (search.finding().first_bad, tuple(map(sorted, moved(search)))) == (5, expected)


@pytest.mark.parametrize("other", [(0, 1), (1, 6)])
def test_an_example_that_failed_only_once_or_still_passes_at_times_is_not_checked(other):
    assert found_at_five(other).wanted() is None


def test_at_most_eight_broken_examples_are_checked():
    assert found_at_five(*[(0, 6)] * 9).wanted()[1].tolist() == [0] + [1] * 7 + [0] * 2


def test_a_check_that_gets_no_answers_is_given_up():
    search = found_at_five((0, 6))
    search.wanted()
    search.skip(7)
    assert [bool(search.wanted()) for _ in range(9)] == [True] * 7 + [False] * 2


def test_a_commit_that_fails_to_run_during_the_check_opens_the_search_again():
    search = found_at_five((0, 6))
    search.wanted()
    search.skip(4)
    made = probes(search, 5, bad=(0, 0))
    assert search.finding().skipped == [4] and {commit for commit, _ in made} >= {3, 5}


def two_broke():
    return Bisection(9, counts((10, 10), (10, 10)), counts((0, 6), (0, 6)))


@pytest.mark.parametrize(("good", "bad", "checked"), [(None, 0, None), (0, 1, 0), (8, None, None), (3, 5, 3)])
def test_the_check_begins_at_the_last_good_commit_that_runs_and_needs_one_on_each_side(good, bad, checked):
    search = two_broke()
    search.skip(4)
    for commit, passes in ((good, 20), (bad, 0)):
        if commit is not None:
            search.add(commit, counts((passes, 20), (0, 0)))
    assert (search.wanted() or [None])[0] == checked


def test_an_example_that_was_tried_on_one_side_gets_one_call_on_the_other():
    search = found_at_five((0, 6))
    search.add(5, counts((0, 0), (0, 3)))
    commit, calls = search.wanted()
    assert (commit, calls.tolist()) == (4, [0, 1])


def test_an_example_fell_elsewhere_only_after_three_calls_on_each_side_of_a_commit_that_is_sure():
    search = found_at_five((0, 6))
    search.add(4, counts((0, 0), (0, 1)))
    search.add(5, counts((0, 0), (0, 3)))
    assert moved(search)[1] == []
    unsure = Bisection(3, counts((80, 100), (1, 1)), counts((60, 100), (0, 2)))
    for commit, passes in ((0, 16), (1, 13)):
        unsure.add(commit, counts((passes, 20), (1, 3)))
    assert unsure.finding().first_bad == 1 and moved(unsure)[1] == []


def test_where_no_commit_in_between_can_be_tried_the_bad_one_settles_it():
    search = two_broke()
    for commit in range(1, 8):
        search.skip(commit)
    search.add(0, counts((9, 9), (0, 0)))
    assert search.wanted()[0] == 8
    search.add(8, counts((0, 1), (0, 0)))
    assert search.finding().together >= bisection.SURE and moved(search) == ([0], [])


def test_calls_that_check_a_commit_do_not_change_it():
    search = found_at_five((0, 6))
    search.wanted()
    search.add(4, counts((0, 0), (0, 99)))
    search.add(3, counts((0, 0), (99, 99)))
    search.wanted()
    assert search.finding().first_bad == 5


@pytest.mark.parametrize(("made", "goes_on"), [(59, True), (60, False)])
def test_a_search_that_is_fairly_sure_goes_on_only_while_it_has_made_under_sixty_calls(made, goes_on):
    search = Bisection(9, counts((10, 10), (0, 0)), counts((0, 6), (0, 0)))
    search.add(4, counts((2, 2), (0, made - 4)))
    search.add(5, counts((0, 2), (0, 0)))
    assert 0.93 < search.finding().together < 0.995 and bool(search.wanted()) is goes_on


@pytest.mark.parametrize("first_bad", [1, 5, 8])
def test_without_history_it_gets_sure_of_the_first_and_the_last_commit_too(first_bad):
    search = without_history()
    probes(search, first_bad)
    assert search.finding().first_bad == first_bad and search.finding().confidence > 0.99
    assert sum(calls[0].sum() for calls in search.probes.values()) < 40
