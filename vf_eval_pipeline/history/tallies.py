"""A tally for each run, kept in the store. It holds no input or output, and stays when the run is pruned."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

import msgspec
from msgspec import structs

from vf_eval_pipeline.core.errors import EvalError
from vf_eval_pipeline.core.names import safe_name
from vf_eval_pipeline.core.record import MetricResult
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.run import CHECK, MetricInfo
from vf_eval_pipeline.regression.tally import Measure, Tally, TallyBuilder
from vf_eval_pipeline.store import Store


def measures_of(metrics: Iterable[MetricInfo]) -> list[Measure]:
    """Two runs have the same metric if its key and its own code are the same."""
    return [
        Measure(
            f"{m.key}@{m.code}" if m.code else m.key,
            m.name,
            m.family,
            m.severity,
            m.label,
            m.key if m.key != m.name else None,
            m.better,
            m.max_drop,
        )
        for m in metrics
    ]


def builder_for(run_id: str, metrics: Sequence[MetricInfo]) -> TallyBuilder:
    measures = measures_of(metrics)
    identities = {info.key: measure.identity for info, measure in zip(metrics, measures, strict=True)}

    def identify(result: MetricResult) -> str:
        """A check may expect other things of each record, so all its expectations are one gate."""
        key = CHECK if result.name.startswith("expect.") else result.key or result.name
        return identities.get(key, key)

    return TallyBuilder(run_id, measures, identify, silence_passes=identities.get(CHECK))


def tally_of(report: Report) -> Tally:
    """Reads all of the report's records."""
    builder = builder_for(report.run_id, report.run.metrics if report.run else ())
    for batch in report.source.batches():
        builder.add(batch)
    return builder.tally() if report.summary.statistics else builder.tally().named_only()


def renamed(tally: Tally, identities: dict[str, str]) -> Tally:
    measures = [structs.replace(m, identity=identities.get(m.identity, m.identity)) for m in tally.measures]
    return structs.replace(tally, measures=measures)


class Tallies:
    def __init__(self, store: Store, eval_id: str) -> None:
        self._store, self._eval_id = store, eval_id

    def save(self, tally: Tally, follow_ups: Tally | None = None) -> None:
        parts = [tally.to_bytes(), follow_ups and follow_ups.to_bytes()]
        self._store.files.write(self._path(tally.run_id), msgspec.msgpack.encode(parts))

    def get(self, run_id: str) -> tuple[Tally, Tally | None]:
        """The tally of a run and of its follow-up calls. That of a plain run is made when it is first needed."""
        with suppress(EvalError, msgspec.DecodeError):
            own, more = msgspec.msgpack.decode(self._store.files.read(self._path(run_id)) or b"")
            return Tally.from_bytes(own), more and Tally.from_bytes(more)
        tally = tally_of(self._store.catalog.summarized(self._eval_id, run_id) or self._store.report(run_id))
        with suppress(EvalError):  # A store that cannot be written can still be compared with.
            self.save(tally)
        return tally, None

    def _path(self, run_id: str) -> str:
        return f"history/{safe_name(self._eval_id)}/tallies/{run_id}.bin"
