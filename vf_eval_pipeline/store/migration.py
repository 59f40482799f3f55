"""Brings a store of format 1 to format 2.

Each file is replaced in one step, and the store's version changes last. So a migration that is killed has lost nothing,
and the next one goes on with the files that are left. Executions, scores and verdicts stay as they are.
"""

import atexit
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from hashlib import blake2b
from pathlib import Path
from typing import Any

import msgspec

from vf_eval_pipeline.core.canonical import canonical
from vf_eval_pipeline.core.jsonio import Wire, decode, dumps
from vf_eval_pipeline.core.record import content_hash
from vf_eval_pipeline.core.run import FORMAT_1_FILE, Role, Run
from vf_eval_pipeline.core.text import epoch_ms
from vf_eval_pipeline.core.usage import Usage
from vf_eval_pipeline.store.baselines import Baselines
from vf_eval_pipeline.store.catalog import Catalog, relation_columns
from vf_eval_pipeline.store.files import DamagedFileError, Files
from vf_eval_pipeline.store.reading import listed, note_of
from vf_eval_pipeline.store.records import TARGET, RunRows
from vf_eval_pipeline.store.tables import EXAMPLES, JUDGEMENTS, RUNS, DependencyRow, Table
from vf_eval_pipeline.store.writing import row_stream

# Format 1 kept a run's relations in its id: a suffix for a suite's or a comparison's, and a digest for a follow-up's.
_MEMBER = re.compile(r"(evalrun_\d{8}_\d{9}_[0-9a-f]{16})_(.+)")
_ROLES: dict[str, Role] = {"confirmation": "follow-up", "rescore": "rescore", "partitions": "partial"}


def migrate(files: Files) -> None:
    catalog = Catalog(files)
    summarized, pending = catalog.paths(), list(catalog.all_pending())
    parents = {blake2b(run_id.encode(), digest_size=8).hexdigest(): run_id for run_id in summarized}

    def upgraded(run: Run) -> Run:
        _relate(run, parents)
        _move_dependencies(files, run)
        for path in RunRows(files, run).paths(JUDGEMENTS):
            paid_by = run.sources[0] if "/adopted-" in path and run.sources else run.run_id
            more = {"source_run_id": paid_by, "started_at": epoch_ms(run.started_at)}
            _rewrite(files, path, JUDGEMENTS, more.__or__)
        return run

    for path in summarized.values():
        _rewrite(
            files, path, RUNS, lambda row: _run_row(files, row, upgraded(msgspec.json.decode(row["run"], type=Run)))
        )
    for run in pending:
        catalog.begin(upgraded(run))
    for path in files.below(EXAMPLES.name):
        if path.count("/") > 1:
            _rewrite(files, path, EXAMPLES, _example_row)
    baselines = Baselines(files)
    for pin in baselines.all():
        report = catalog.summarized(pin.eval_id, pin.run_id) if pin.model else None
        if report and report.run and report.run.variant is None:  # That model was the eval's own.
            baselines.move(pin, None)


def stand_in_for(files: Files) -> Files:
    """For a store that cannot be written: a copy that lasts as long as the process, is migrated, and takes no run."""
    folder = tempfile.mkdtemp(prefix="vf-eval-store-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    copy = Files(folder)
    with files.translating("read the store"):
        for entry in files.entries(""):
            (path := Path(copy.full(entry.path))).parent.mkdir(parents=True, exist_ok=True)
            if not entry.path.endswith(".lock"):
                shutil.copyfile(files.full(entry.path), path)
    copy.location = files.location
    return copy


def _relate(run: Run, parents: dict[str, str]) -> None:
    run.role = _ROLES.get(run.origin, "main")
    run.variant = None if run.target == f"model:{run.model}" or run.live else run.model
    if run.role == "follow-up":
        run.parent_run_id = parents.get(run.run_id[-16:])
    elif run.role == "rescore":
        run.parent_run_id = next(iter(run.sources), None)
    elif member := _MEMBER.fullmatch(run.run_id):
        run.suite_id = member[1]
        if not member[2].isdigit():
            run.role, run.variant = "candidate", run.model
            run.parent_run_id = member[1] if run.launched_by == "dagster" else None
    asked = {"model": run.variant, "max_output_tokens": run.fingerprint.settings.get("max_output_tokens")}
    asked |= {"repetitions": None if run.suite_id else run.repetitions, **run.selection.to_wire()}
    run.request = {name: value for name, value in asked.items() if value and not (name == "model" and run.suite_id)}
    run.launches = [run.started_at]


def _move_dependencies(files: Files, run: Run) -> None:
    digests: dict[str, str] = decode(files.read(f"code/{run.fingerprint.code}.json") or b"{}")
    entries = [(FORMAT_1_FILE, name, digest) for name, digest in digests.items()]
    entries += [("given", part, "") for part in ("metadata", "reference")]
    RunRows(files, run).save_used([DependencyRow(0, TARGET, "format 1", *entry) for entry in entries], "format-1")


def _run_row(files: Files, row: Wire, run: Run) -> Wire:
    judges = Usage.of(decode(row["summary"]).get("judgeUsage"))
    compared = [path.rpartition("/")[2].removesuffix(".parquet") for path in files.below(f"comparisons/{run.run_id}")]
    comparison = next((name for name in compared if not name.startswith("model-")), None)
    more = {"run": dumps(run), "judge_estimated_cost_usd": judges.estimated_cost_usd, "comparison": comparison}
    return row | relation_columns(run) | more


def _example_row(row: Wire) -> Wire:
    value, reference = (row[name] and canonical(decode(row[name])) for name in ("input", "reference"))
    return row | {"input_hash": content_hash(value), "case_hash": content_hash(value, reference or "")}


def _rewrite(files: Files, path: str, table: Table, change: Callable[[Wire], Wire]) -> None:
    """Leaves a file alone if it has been done, or is damaged: only its own run is then unreadable, as before."""
    try:
        file = files.parquet(path)
        if file.schema_arrow.names == table.schema.names or not file.metadata.num_rows:
            return
        groups = (list(map(change, rows)) for rows in _row_groups(files, path))
        first = next(groups)
    except DamagedFileError:
        return
    with row_stream(files, path, table, first[0], note_of(file)) as stream:
        stream.add(first)
        for rows in groups:
            stream.add(rows)


def _row_groups(files: Files, path: str) -> Iterator[list[dict[str, Any]]]:
    with files.reading(path):
        file = files.parquet(path)
        for number in range(file.num_row_groups):
            group = file.read_row_group(number, use_threads=False)
            yield [
                dict(zip(group.column_names, row, strict=True)) for row in zip(*map(listed, group.columns), strict=True)
            ]
