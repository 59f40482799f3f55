"""What a run's target and metrics depend on: noted as they run, and checked before anything of theirs is kept."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from vf_eval_pipeline.core.definition import EvalDefinition
from vf_eval_pipeline.core.errors import EvalError
from vf_eval_pipeline.core.metric import Metric, Threshold
from vf_eval_pipeline.core.record import TargetKind
from vf_eval_pipeline.core.run import CHECK, Dependencies, MetricInfo
from vf_eval_pipeline.fingerprint.dependencies import Tracker, digest_of
from vf_eval_pipeline.project import Project
from vf_eval_pipeline.store.records import TARGET, Used
from vf_eval_pipeline.store.tables import DependencyRow
from vf_eval_pipeline.targets.base import Target

_KEPT = "kept"  # Names under which other runs have judgements that still hold.


class Tracking:
    def __init__(self, project: Project, definition: EvalDefinition, target: Target | None, *, untouched: bool) -> None:
        self._project, origin = project, project.origin(untouched=untouched)
        self.metrics = _distinct(definition.metrics)
        self.target = Tracker.of_target(origin, target)
        self._scorers = {m.key or m.name: Tracker(origin, {"the metric": m.measure}) for m in self.metrics if m.custom}
        if definition.check:
            self._scorers[CHECK] = Tracker(origin, {"the check": definition.check})
        own = {key: digest_of(tracker.entries, own_code_only=True) for key, tracker in self._scorers.items()}
        self.described = [_described(metric, own.get(metric.key or metric.name)) for metric in self.metrics]
        self.described += [MetricInfo(CHECK, CHECK, code=own[CHECK])] if definition.check else []
        self._subjects: dict[str, str] = {}
        self._stored = {TARGET: self.target}
        for metric in (metric for metric in self.metrics if metric.paid):
            subject, twins = metric.measure_key, sum(name.startswith(metric.measure_key) for name in self._stored)
            self._subjects[metric.key or metric.name] = subject = f"{subject}/{twins + 1}" if twins else subject
            self._stored[subject] = self._scorers.get(metric.key or metric.name) or Tracker(origin, {})

    def lookup(self, kind: TargetKind, name: str) -> Any:
        """Finds a tool for a call. From then on it is part of the target."""
        found = self._project.lookup(kind, name)
        self.target.follow(kind, name, found)
        return found

    def target_changes(self, stored: Dependencies) -> list[str]:
        gone = []
        for name in self.target.names("tool", stored):
            gone.append(f"the tool {name}")
            with suppress(EvalError):
                self.lookup("tool", name)
                gone.pop()
        return gone + self.target.changes(stored)

    def judge(self, metric: Metric) -> Tracker:
        return self._stored[self._subjects[metric.key or metric.name]]

    def judgement_name(self, metric: Metric) -> str:
        """What a paid metric's results are stored under."""
        return f"{self._subjects[metric.key or metric.name]} {self.judge(metric).edition}"

    def judgement_names(self, metric: Metric) -> set[str]:
        return {self.judgement_name(metric), *self.judge(metric).names(_KEPT)}

    def keep_judgements(self, used: dict[str, Used], *, same_run: bool) -> set[str]:
        """Accepts a stored run's judgements by each metric that is unchanged, and returns their names."""
        names: set[str] = set()
        for metric in (metric for metric in self.metrics if metric.paid):
            subject, tracker = self._subjects[metric.key or metric.name], self.judge(metric)
            kept = []
            if subject in used and not tracker.changes(used[subject].entries):
                edition, entries = used[subject]
                tracker.edition = edition if same_run else tracker.edition
                tracker.inherit(entries)
                kept = [f"{subject} {edition}", *tracker.names(_KEPT, entries)]
            elif subject not in used and _is_format_1(used) and (same_run or metric.floor):
                kept = [f"{metric.key or metric.name} {metric.severity}"]  # It noted nothing of the user's judges.
            for name in kept:
                tracker.add(_KEPT, name)
            names.update(kept)
        return names

    @property
    def has_news(self) -> bool:
        for tracker in self._stored.values():  # noqa: SIM110 - this runs after every call.
            if tracker.has_news:
                return True
        return False

    def news(self) -> list[DependencyRow]:
        return [
            DependencyRow(time.time_ns(), subject, tracker.edition, *entry)
            for subject, tracker in self._stored.items()
            for entry in tracker.news()
        ]

    def begin_calls(self) -> None:
        for tracker in self._stored.values():
            tracker.watch.begin()

    def edited(self) -> list[str]:
        """What someone changed while calls were reading it."""
        return [name for tracker in self._stored.values() for name in tracker.edited()]

    def settle(self) -> None:
        for tracker in (self.target, *self._scorers.values()):
            tracker.settle()


def _described(metric: Metric, code: str | None) -> MetricInfo:
    bounds = metric.threshold or Threshold()
    better: Any = "higher" if bounds.max is None else "lower" if bounds.min is None else "neither"
    code = None if metric.floor else code  # A model judge's key says all.
    identity = (metric.key or metric.name, metric.name, metric.family, metric.severity, metric.label)
    return MetricInfo(*identity, code, better, metric.max_drop)


def _is_format_1(used: dict[str, Used]) -> bool:
    return TARGET in used and used[TARGET].edition == "format 1"


def _distinct(metrics: Sequence[Metric]) -> list[Metric]:
    """Gives each metric its own key, also where two share a name and options."""
    seen: Counter[str] = Counter()
    distinct = []
    for metric in metrics:
        seen[key := metric.key or metric.name] += 1
        distinct.append(metric if seen[key] == 1 else replace(metric, version=f"{metric.version}/{seen[key]}"))
    return distinct
