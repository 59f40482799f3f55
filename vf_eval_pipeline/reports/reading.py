"""Reading JSON files that people point us to: saved reports and policies."""

from pathlib import Path
from typing import Any

from vf_eval_pipeline.core.errors import EvalError, UsageError
from vf_eval_pipeline.core.jsonio import parse
from vf_eval_pipeline.core.limits import MAX_JSON_FILE_BYTES, MIB
from vf_eval_pipeline.core.report import Report


def read_json(path: Path, *, lines: bool = False) -> Any:
    try:
        if path.stat().st_size > MAX_JSON_FILE_BYTES:
            raise UsageError(f"{path} is over the limit of {MAX_JSON_FILE_BYTES // MIB} MiB. Use a stored run's id.")
        text = path.read_text("utf-8-sig")
        return [parse(line) for line in text.split("\n") if line.strip()] if lines else parse(text)
    except OSError as error:
        raise UsageError(f"{path}: cannot read the file: {error.strerror}. Check the path.") from error
    except UnicodeError as error:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except ValueError as error:
        raise UsageError(f"{path} is not valid JSON: {error}.") from error


def names_a_file(name: str, base: Path) -> bool:
    """Whether a baseline is a file, and not a run's id."""
    return (
        (base / name).exists() or Path(name).suffix in (".json", ".jsonl") or "/" in name or len(Path(name).parts) > 1
    )


def read_report(path: Path) -> Report:
    """A `report.json`, the output of `--json`, or a report folder or the `summary.json` in it."""
    path = path / "summary.json" if path.is_dir() else path
    wire = read_json(path)
    if isinstance(wire, dict) and isinstance(wire.get("data"), dict):
        wire = wire["data"].get("report")
    if isinstance(wire, dict) and "records" not in wire and (results := path.with_name("results.jsonl")).exists():
        wire["records"] = read_json(results, lines=True)
    try:
        return Report.from_wire(wire)
    except EvalError as error:
        raise UsageError(f"{path}: {error}") from error
