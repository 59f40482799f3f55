"""What bisecting found, as data and in words."""

from collections.abc import Callable, Sequence
from typing import Literal

from msgspec import field

from vf_eval_pipeline.core.jsonio import Wire
from vf_eval_pipeline.core.record import WireStruct
from vf_eval_pipeline.core.text import count, preview, quoted
from vf_eval_pipeline.regression.bisection import SURE, Finding
from vf_eval_pipeline.regression.comparison import named
from vf_eval_pipeline.reports import facts


class Culprit(WireStruct):
    eval_id: str
    good: str
    bad: str
    run_id: str | None  # Of the regression that it started from.
    uncommitted: bool  # That run had changes that were not committed.
    outcome: Literal["commit", "outside", "not-reproduced", "undecided"] = "undecided"
    commit: str | None = None  # The first bad one.
    subject: str | None = None
    confidence: float = 0
    or_skipped: list[str] = field(default_factory=list)  # Commits just before it, which may as well be the first.
    likeliest: str | None = None  # Where it is undecided.
    commits: int = 0
    examples: list[str] = field(default_factory=list)
    unexplained: list[str] = field(default_factory=list)  # They fell too, but at another commit.
    skipped: dict[str, str] = field(default_factory=dict)  # Why, for each commit.
    calls: int = 0
    cost_usd: float | None = None

    def without_calls(self) -> "Culprit":
        """For a regression against runs of the same commit."""
        self.outcome, self.confidence = "not-reproduced" if self.uncommitted else "outside", 1
        return self

    def found(self, finding: Finding, commits: Sequence[str], subject: Callable[[str], str]) -> "Culprit":
        first = commits[finding.first_bad] if 0 < finding.first_bad < len(commits) else None
        self.confidence, self.commits = round(finding.confidence, 4), len(commits) - 1
        if finding.together < SURE:
            self.likeliest = first
        elif first:
            self.outcome, self.commit, self.subject = "commit", first, subject(first)
            self.or_skipped = [commits[number] for number in finding.skipped]
        else:
            self.outcome = "not-reproduced" if finding.first_bad else "outside"
        return self

    def document(self) -> Wire:
        return {"commit": None, "outcome": self.outcome, "calls": self.calls, **self.to_wire()}

    @property
    def headline(self) -> str:
        good, bad, sure = self.good[:7], self.bad[:7], f"{min(self.confidence, 0.99):.0%} sure"
        if self.outcome == "commit":
            others = ", ".join(sha[:7] for sha in self.or_skipped)
            doubt = f" It may as well be {others}, which could not be tried." * bool(others)
            doubt += f" Another commit broke {named(self.unexplained)}; bisect with --example." * bool(self.unexplained)
            return f"The first bad commit is {(self.commit or '')[:12]} ({sure}): {quoted(self.subject or '')}.{doubt}"
        if self.outcome == "outside":
            return (
                f"The cause is outside the code: {good} passed before, and fails now too ({sure}). "
                "Look at the model, the services and the data that the agent uses."
            )
        if self.outcome == "not-reproduced":
            cause = "in the changes that were not committed" if self.uncommitted else "gone, or outside the code"
            return f"{bad} is no worse than {good}." + f" The cause is {cause}." * bool(self.run_id)
        guess = f" The likeliest commit is {self.likeliest[:12]} ({sure})." if self.likeliest else ""
        return f"The calls did not settle it, as the drop is too small or comes from several commits.{guess}"

    @property
    def details(self) -> list[tuple[str, str]]:
        cost = "" if self.cost_usd is None else f", {facts.money(self.cost_usd)}"
        lines = {
            "Regression": self.run_id,
            "Searched": self.commits and f"{count(self.commits, 'commit')}, from {self.good[:7]} to {self.bad[:7]}",
            "Examples": named(self.examples),
            "Skipped": "\n".join(preview(why, 200) for why in list(self.skipped.values())[:10]),
            "Calls": f"{self.calls:,}{cost}",
        }
        return [(label, text) for label, text in lines.items() if isinstance(text, str) and text]
