"""The stored runs that a request names."""

from collections.abc import Iterator
from heapq import merge

from vf_eval_pipeline.core.errors import NotFoundError, UsageError
from vf_eval_pipeline.core.run import Run
from vf_eval_pipeline.engine.request import LATEST, Request
from vf_eval_pipeline.store import Store


def settings_of(run: Run) -> Request:
    limit = run.fingerprint.settings.get("max_output_tokens")
    return Request(
        model=run.variant or (run.model if run.live else None), max_output_tokens=limit, repetitions=run.repetitions
    )


def unfinished(store: Store, name: str, eval_id: str | None = None) -> Run:
    """The run that `--resume NAME` means."""
    if name == LATEST:
        if run := next(store.catalog.resumable(eval_id), None):
            return run
        raise NotFoundError(f"There is no unfinished run{f' of {eval_id}' if eval_id else ''} to resume.")
    run = stored_run(store, name, eval_id)
    return unfinished(store, run.continued_as, eval_id) if run.continued_as else run


def stored_run(store: Store, name: str, eval_id: str | None = None) -> Run:
    """A run, summarized or not."""
    run = store.catalog.pending(name)
    run = (run and store.catalog.run(run.eval_id, name)) or store.catalog.find(name, eval_id).run
    assert run is not None
    if eval_id not in (None, run.eval_id):
        raise UsageError(f"{run.run_id} is a run of {run.eval_id}, not of {eval_id}.")
    return run


def newest_first(store: Store, eval_id: str) -> Iterator[Run]:
    """The eval's runs, summarized or not."""
    summarized = (report.run for report in store.catalog.history(eval_id) if report.run)
    pending = (run for run in store.catalog.all_pending(eval_id) if not run.continued_as)
    return merge(summarized, pending, key=lambda run: run.run_id, reverse=True)
