"""Which runs there are: unfinished ones as small JSON files, summarized ones as rows of `runs`."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec

from vf_eval_pipeline.core.errors import NotFoundError, StoreError, some_of
from vf_eval_pipeline.core.jsonio import decode, dumps, encode
from vf_eval_pipeline.core.names import safe_name
from vf_eval_pipeline.core.report import Report, Verdict
from vf_eval_pipeline.core.run import Run
from vf_eval_pipeline.core.summary import Summary
from vf_eval_pipeline.core.text import epoch_ms
from vf_eval_pipeline.store.comparisons import Comparisons
from vf_eval_pipeline.store.files import Files
from vf_eval_pipeline.store.index import all_runs
from vf_eval_pipeline.store.reading import values_of
from vf_eval_pipeline.store.records import RunRows
from vf_eval_pipeline.store.tables import RUNS
from vf_eval_pipeline.store.writing import write_rows

RUN_ID = re.compile(r"evalrun_[\w.-]{1,200}", re.ASCII)
_run = msgspec.json.Decoder(Run).decode


class Catalog:
    def __init__(self, files: Files) -> None:
        self._files = files

    def begin(self, run: Run) -> None:
        self._files.write(f"pending/{run.run_id}.json", encode(run))

    def pending(self, run_id: str) -> Run | None:
        """The run, if it has begun and has not been closed."""
        path = f"pending/{run_id}.json"
        data = self._files.read(path) if RUN_ID.fullmatch(run_id) else None
        try:
            return None if data is None else msgspec.json.decode(data, type=Run)
        except msgspec.DecodeError as error:
            raise StoreError(f"{self._files.location}/{path}: the file is damaged ({error}). Delete it.") from error

    def all_pending(self, eval_id: str | None = None) -> Iterator[Run]:
        """Newest first."""
        for path in reversed(self._files.below("pending", ".json")):
            run = self.pending(path.removeprefix("pending/").removesuffix(".json"))
            if run and eval_id in (None, run.eval_id):
                yield run

    def save_abandoned(self) -> None:
        """Turns what killed runs left in this machine's journals into Parquet. A run that is at work is left alone."""
        for run_id, part in {found.parts[-3:-1] for found in self._files.scratch.glob("journal/*/*/*.jsonl")}:
            with suppress(StoreError):
                if run := self.pending(run_id):
                    RunRows(self._files, run).salvage(part)

    def resumable(self, eval_id: str | None = None) -> Iterator[Run]:
        """The pending runs that are continued by their own id, newest first."""
        runs = self.all_pending(eval_id)
        return (run for run in runs if run.role not in ("partial", "follow-up") and not run.continued_as)

    def save(self, report: Report) -> None:
        """Stores the run's summary, with its verdict as it stands."""
        assert report.run is not None
        write_rows(self._files, self._path(report.eval_id, report.run_id), RUNS, [_row(report, report.run)])

    def run(self, eval_id: str, run_id: str) -> Run | None:
        """A run, summarized or not."""
        report = self.summarized(eval_id, run_id)
        return report.run if report else self.pending(run_id)

    def members(self, suite_id: str) -> list[Run]:
        """The runs of a suite or a comparison, summarized or not."""
        stored = (
            _run(text) for text, of in values_of(all_runs(self._files).select(["run", "suite_id"])) if of == suite_id
        )
        runs = {run.run_id: run for run in (*self.all_pending(), *stored)}
        return [run for _, run in sorted(runs.items()) if run.suite_id == suite_id and not run.continued_as]

    def counted(self, eval_id: str, variant: str | None) -> list[tuple[Run, Any]]:
        """The runs that speak for an eval, or a variant of it, newest first, each with its verdict against history."""
        rows = values_of(all_runs(self._files, eval_id).select(["run", "against_history", "counts", "variant"]))
        return [(_run(text), verdict) for text, verdict, counts, its in rows if counts and its == variant]

    def latest_counted(self, eval_id: str, variant: str | None) -> Report | None:
        """The first of `counted`, found without reading the others."""
        return next((r for r in self.history(eval_id) if r.run and r.run.counts and r.run.variant == variant), None)

    def close(self, run: Run) -> None:
        """Marks a summarized run as having nothing left to resume."""
        self._files.remove(f"pending/{run.run_id}.json")
        RunRows(self._files, run).drop_journal()

    def summarized(self, eval_id: str, run_id: str) -> Report | None:
        path = self._path(eval_id, run_id)
        return self._report(path) if RUN_ID.fullmatch(run_id) and self._files.exists(path) else None

    def paths(self, eval_id: str | None = None) -> dict[str, str]:
        """The file of each summarized run by its id, newest first."""
        paths = self._files.below(f"runs/{safe_name(eval_id)}" if eval_id else "runs")
        named = {path.rpartition("/")[2].removesuffix(".parquet"): path for path in paths}
        return {name: named[name] for name in sorted(named, reverse=True) if RUN_ID.fullmatch(name)}

    def history(self, eval_id: str | None = None) -> Iterator[Report]:
        """Summarized runs, newest first, each read when it is reached."""
        return map(self._report, self.paths(eval_id).values())

    def find(self, name: str, eval_id: str | None = None) -> Report:
        """A summarized run by its id, by a part of it that no other has, or "latest"."""
        for report in self.history(eval_id) if name == "latest" else ():
            if report.run and report.run.role != "follow-up":
                return report
        paths = self.paths()
        found = [name] if name in paths else [n for n in paths if name in n]
        if len(found) == 1:
            return self._report(paths[found[0]])
        if found:
            raise NotFoundError(f'Several runs fit "{name}": {some_of(found, 3)}. Give more of the id.')
        if self.pending(name):
            raise NotFoundError(f"The run {name} is unfinished. Continue it with: vf-eval run --resume {name}")
        raise NotFoundError(f'There is no run "{name}" in {self._files.location}. `vf-eval runs` lists them.')

    def _path(self, eval_id: str, run_id: str) -> str:
        return f"runs/{safe_name(eval_id)}/{run_id}.parquet"

    def _report(self, path: str) -> Report:
        columns = ["run", "summary", *Verdict.__struct_fields__]
        ((run_json, summary_json, problems, comparison, decided, standing),) = values_of(
            self._files.table(path, columns)
        )
        run = msgspec.json.decode(run_json, type=Run)
        summary = decode(summary_json)
        ended_at = summary.pop("endedAt")
        report = Report.of(run, ended_at, msgspec.convert(summary, Summary), RunRows(self._files, run))
        # A run of format 1 has the verdict of its gates.
        report.verdict = Verdict(
            report.gate_problems if problems is None else problems, comparison, decided is not False, standing
        )
        report.read_comparison = comparison and partial(Comparisons(self._files).get, run.run_id, comparison)
        report.find_baseline = partial(self.summarized, run.eval_id)
        return report


def relation_columns(run: Run) -> dict[str, Any]:
    return {name: getattr(run, name) for name in ("suite_id", "parent_run_id", "role", "variant", "counts")}


def _row(report: Report, run: Run) -> dict[str, Any]:
    summary, git = report.summary, run.provenance.get("git", {})
    usage, judges = summary.usage, summary.judge_usage
    low, high = summary.statistics.pass_rate_interval if summary.statistics else (None, None)
    counts = {
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "total_tokens": usage.tokens,
        "judge_tokens": judges and judges.tokens,
    }
    return {
        **{name: getattr(run, name) for name in _FROM_RUN},
        **{name: getattr(summary, name) for name in ("records", "passed", "failed", "errors", "pass_rate")},
        **{name: getattr(summary.duration, name) for name in ("mean_ms", "p50_ms", "p95_ms")},
        **{name: min(round(n), 2**62) for name, n in counts.items() if isinstance(n, int | float)},
        **{f"git_{name}": git.get(name) for name in ("sha", "branch", "dirty")},
        **relation_columns(run),
        **msgspec.structs.asdict(report.verdict or Verdict(report.problems)),
        "status": report.status,
        "judge_estimated_cost_usd": judges and judges.estimated_cost_usd,
        "pass_rate_low": low,
        "pass_rate_high": high,
        "dataset_hash": run.dataset.hash,
        "started_at": epoch_ms(report.started_at),
        "ended_at": epoch_ms(report.ended_at),
        "examples": summary.flakes.examples,
        "flaky_examples": summary.flakes.flaky,
        "cost_usd": usage.cost,
        "estimated_cost_usd": usage.estimated_cost_usd,
        "judge_cost_usd": judges and judges.cost,
        "environment": run.provenance.get("environment"),
        "code_hash": run.fingerprint.code,
        "provenance": dumps(run.provenance),
        "summary": dumps({**decode(encode(summary.totals())), "endedAt": report.ended_at}),
        "run": dumps(run),
    }


_FROM_RUN = (
    *("run_id", "eval_id", "name", "target", "model", "repetitions", "tags"),
    *("launched_by", "launch_id", "origin", "filtered", "assembled"),
)
