"""A run's report files."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from vf_eval_pipeline.core.jsonio import encode_lines
from vf_eval_pipeline.core.record import Record
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.engine.request import Request
from vf_eval_pipeline.reports import changes, markdown
from vf_eval_pipeline.reports.html import write_report_html
from vf_eval_pipeline.reports.junit import report_suite, write_junit
from vf_eval_pipeline.reports.output import check_writable, output_file, write_text
from vf_eval_pipeline.reports.wire import report_document, summary_file_document, write_json, write_results


@dataclass
class ReportFiles:
    folder: Path | None
    report: Path | None = None
    junit: Path | None = None
    _has_results: bool = field(default=False, init=False)

    @classmethod
    def of(cls, request: Request) -> "ReportFiles":
        """Raises if a file that the request names cannot be written."""
        folder, report, junit = (
            Path(name) if name else None for name in (request.report_dir, request.report, request.junit)
        )
        for path in filter(None, (folder and folder / "summary.json", report, junit)):
            check_writable(path)
        return cls(folder, report, junit)

    @contextmanager
    def results_sink(self, wanted: bool) -> Iterator[Callable[[list[Record]], object]]:
        """Writes `results.jsonl` while the records are being scored."""
        if self.folder is None or not wanted:
            yield lambda _: None
            return
        with output_file(self.folder / "results.jsonl") as file:
            yield lambda records: file.write(encode_lines(records))
        self._has_results = True

    def write(self, report: Report) -> dict[str, str]:
        """Returns the paths, by their names on the wire."""
        comparison = report.comparison
        paths = {"directory": self.folder, "report": self.report, "junit": self.junit}
        if folder := self.folder:
            paths["summary"] = summary = folder / "summary.json"
            paths["results"] = results = folder / "results.jsonl"
            paths["reportMarkdown"] = text = folder / "report.md"
            paths["reportHtml"] = page = folder / "report.html"
            write_json(summary, summary_file_document(report, comparison.to_wire() if comparison else None))
            sections = [changes.section(comparison)] if comparison else []
            write_text(text, markdown.render(report, *sections))
            write_report_html(page, report)
            if not self._has_results:
                write_results(results, report)
                self._has_results = True
        if self.report:
            write_json(self.report, report_document(report))
        if self.junit:
            write_junit(self.junit, report_suite(report, [changes.case(comparison)] if comparison else []))
        return {name: str(path) for name, path in paths.items() if path}
