"""A run's report files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from vf_eval_pipeline.analysis.baseline import Comparison
from vf_eval_pipeline.core.jsonio import encode_lines
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.reports import changes, markdown
from vf_eval_pipeline.reports.html import write_report_html
from vf_eval_pipeline.reports.junit import report_suite, write_junit
from vf_eval_pipeline.reports.output import check_writable, output_file, write_text
from vf_eval_pipeline.reports.wire import report_document, summary_file_document, write_json, write_results
from vf_eval_pipeline.stages.score import Sink


@dataclass(frozen=True)
class Findings:
    """What was concluded about a run beyond its own summary."""

    problems: Sequence[str]  # Why the run fails.
    comparison: Comparison | None = None

    @classmethod
    def of(cls, report: Report, comparison: Comparison | None, *, only_regressions: bool = False) -> "Findings":
        """With `only_regressions`, a comparison takes the place of the gates. Without one, they still decide."""
        excused = only_regressions and comparison is not None
        problems = report.unmeasured if excused else report.problems
        return cls([*problems, *([changes.problem(comparison)] if comparison and comparison.fails else [])], comparison)


@dataclass
class ReportFiles:
    folder: Path | None
    report: Path | None = None
    junit: Path | None = None
    _has_results: bool = field(default=False, init=False)

    def check(self) -> None:
        for path in (self.folder and self.folder / "summary.json", self.report, self.junit):
            if path:
                check_writable(path)

    @contextmanager
    def results_sinks(self) -> Iterator[list[Sink]]:
        """Writes `results.jsonl` while the records are being scored."""
        if self.folder is None:
            yield []
            return
        with output_file(self.folder / "results.jsonl") as file:
            yield [lambda records: file.write(encode_lines(records))]
        self._has_results = True

    def write(self, report: Report, findings: Findings) -> dict[str, str]:
        """Returns the paths, by their names on the wire."""
        comparison = findings.comparison
        paths = {"directory": self.folder, "report": self.report, "junit": self.junit}
        if folder := self.folder:
            paths["summary"] = summary = folder / "summary.json"
            paths["results"] = results = folder / "results.jsonl"
            paths["reportMarkdown"] = text = folder / "report.md"
            paths["reportHtml"] = page = folder / "report.html"
            write_json(summary, summary_file_document(report, comparison.to_wire() if comparison else None))
            sections = [changes.section(comparison)] if comparison else []
            write_text(text, markdown.render(report, *sections, problems=findings.problems))
            write_report_html(page, report, comparison, findings.problems)
            if not self._has_results:
                write_results(results, report)
                self._has_results = True
        if self.report:
            write_json(self.report, report_document(report))
        if self.junit:
            write_junit(self.junit, report_suite(report, [changes.case(comparison)] if comparison else []))
        return {name: str(path) for name, path in paths.items() if path}
