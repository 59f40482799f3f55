"""One run from the calls of several launches, as after re-running some partitions."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from heapq import merge
from itertools import chain

from vf_eval_pipeline.core.errors import IncompleteRunError, some_of
from vf_eval_pipeline.core.run import Run
from vf_eval_pipeline.core.text import count
from vf_eval_pipeline.stages.launch import Launch
from vf_eval_pipeline.stages.prepare import Preparation, adopt, changed_files
from vf_eval_pipeline.store import Store


def newest_first(store: Store, eval_id: str) -> Iterator[Run]:
    """The eval's runs, summarized or not."""
    summarized = (report.run for report in store.catalog.history(eval_id) if report.run)
    pending = (run for run in store.catalog.all_pending(eval_id) if not run.continued_as)
    return merge(summarized, pending, key=lambda run: run.run_id, reverse=True)


def assemble(
    preparation: Preparation,
    like: Run,
    narrow: Callable[[Launch], Launch] = lambda launch: launch,
    *,
    judgements: bool = True,
) -> Launch:
    """Takes the newest call on each example as it reads now, from runs with the fingerprint of `like`.

    Raises IncompleteRunError, having stored nothing, if an example has no such call.
    """
    options, store = preparation.options, preparation.store
    preparation.options = replace(options, repetitions=options.repetitions or like.repetitions)
    launch = narrow(preparation.draft_like(like.fingerprint, preparation.stored_dataset(), "assembled"))
    launch.run.assembled = True
    passed_over: list[Run] = []

    def usable(run: Run) -> bool:
        if run.origin in ("assembled", "rescore", "confirmation") and run.run_id != like.run_id:
            return False  # Its id is newer than its calls, and the runs that made them are asked anyway.
        same_code = run.fingerprint.code == like.fingerprint.code or options.accept_code_change
        if same_code and not run.fingerprint.differences(like.fingerprint):
            return True
        passed_over.append(run)
        return False

    def copies(run: Run) -> bool:
        return run.origin == "assembled" and run.fingerprint == like.fingerprint

    eval_id = launch.run.eval_id
    # Copies come last: they matter only when the runs that made the calls have been pruned.
    sources = chain(filter(usable, newest_first(store, eval_id)), filter(copies, newest_first(store, eval_id)))
    adoption = adopt(launch, sources, errors=True, judgements=judgements)
    if missing := launch.example_ids(launch.lacking(adoption.have)):
        other = f" {_why_not(store, passed_over[0], like)}" if passed_over else ""
        raise IncompleteRunError(
            f"There is no usable output for {count(len(missing), 'example')}: {some_of(missing)}. "
            f"They are new, were edited, or have not run like {like.run_id}.{other}",
            missing,
        )
    return preparation.begin(launch, adoption)


def _why_not(store: Store, old: Run, new: Run) -> str:
    if differences := old.fingerprint.differences(new.fingerprint):
        return f"Older outputs cannot be mixed in: {'; '.join(differences)}."
    return (
        f"Older outputs cannot be mixed in: the code has changed ({some_of(changed_files(store, old, new))}). "
        "To keep them all the same, set accept_code_change."
    )
