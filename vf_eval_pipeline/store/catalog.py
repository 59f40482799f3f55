"""Which runs there are: unfinished ones as small JSON files, summarized ones as rows of `runs`."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import msgspec

from vf_eval_pipeline.core.errors import NotFoundError, StoreError, some_of
from vf_eval_pipeline.core.jsonio import decode, dumps, encode
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.run import Run
from vf_eval_pipeline.core.summary import Summary
from vf_eval_pipeline.store.files import Files, safe_name
from vf_eval_pipeline.store.reading import values_of
from vf_eval_pipeline.store.records import RunRows
from vf_eval_pipeline.store.tables import RUNS
from vf_eval_pipeline.store.writing import write_rows

RUN_ID = re.compile(r"evalrun_[\w.-]{1,200}", re.ASCII)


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

    def summarize(self, report: Report) -> None:
        assert report.run is not None
        write_rows(self._files, self._path(report.eval_id, report.run_id), RUNS, [_row(report, report.run)])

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
        paths = self.paths(eval_id if name == "latest" else None)
        found = list(paths)[:1] if name == "latest" else [name] if name in paths else [n for n in paths if name in n]
        if len(found) == 1:
            return self._report(paths[found[0]])
        if found:
            raise NotFoundError(f'Several runs fit "{name}": {some_of(found, 3)}. Give more of the id.')
        if self.pending(name):
            raise NotFoundError(f"The run {name} is unfinished. Continue it with: vf-eval run --resume {name}")
        raise NotFoundError(f'There is no run "{name}" in {self._files.location}. `vf-eval runs` lists them.')

    def save_code(self, digest: str, files: dict[str, str]) -> None:
        if not self._files.exists(f"code/{digest}.json"):
            self._files.write(f"code/{digest}.json", encode(files))

    def code(self, digest: str) -> dict[str, str]:
        """The digest of each file behind a fingerprint's `code`."""
        files: dict[str, str] = decode(self._files.read(f"code/{digest}.json") or b"{}")
        return files

    def _path(self, eval_id: str, run_id: str) -> str:
        return f"runs/{safe_name(eval_id)}/{run_id}.parquet"

    def _report(self, path: str) -> Report:
        ((run_json, summary_json),) = values_of(self._files.table(path, ["run", "summary"]))
        run = msgspec.json.decode(run_json, type=Run)
        summary = decode(summary_json)
        ended_at = summary.pop("endedAt")
        return Report.of(run, ended_at, msgspec.convert(summary, Summary), RunRows(self._files, run))


def epoch_ms(iso: str) -> int:
    return round(datetime.fromisoformat(iso).timestamp() * 1000)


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
        "status": report.status,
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
