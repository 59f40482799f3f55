"""The failed records that a report has room for: new failures first, each beside the output that passed before."""

from collections.abc import Collection
from typing import NamedTuple

from vf_eval_pipeline.core.record import Record
from vf_eval_pipeline.core.report import Report


class Failures(NamedTuple):
    new: list[Record]
    others: list[Record]
    before: dict[str, Record]  # By example id. It is empty if the baseline's records are gone.
    more: int  # Failed records that are left out.

    @classmethod
    def of(cls, report: Report, limit: int) -> "Failures":
        records, ids = list(report.failed_records(limit)), set(report.new_failures)
        new = [record for record in records if record.example_id in ids]
        before = passed_before(report, {record.example_id for record in new})
        return cls(new, records[len(new) :], before, report.summary.failed - len(records))

    def output_before(self, record: Record) -> str:
        return self.before[record.example_id].text if record.example_id in self.before else ""


def passed_before(report: Report, example_ids: Collection[str]) -> dict[str, Record]:
    """A record of each of these examples that passed in the report's baseline."""
    baseline = report.find_baseline(report.comparison.baseline_run_id) if example_ids and report.comparison else None
    records = baseline.source.records_of(example_ids) if baseline else ()
    return {record.example_id: record for record in records if record.passed}
