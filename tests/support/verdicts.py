"""Each way in which a run can pass or fail, for whatever must agree with the exit code."""

from typing import NamedTuple

from vf_eval_pipeline import run_eval

SOURCE = """
import os
from vf_eval_pipeline import Score, datasets, eval_agent, metric, metrics

def target(number):
    said = os.environ["ANSWERS"][number]
    if said == "E":
        raise ValueError("no answer")
    return f"{{'wrong' if said == 'F' else 'right'}} {{said}}"

@metric
def graded(record):
    return Score(value=0.5 if record.text.endswith("-") else 1, passed=True)

evaluation = eval_agent(
    target=target,
    min_pass_rate={floor},
    dataset=datasets.inline([{{"id": f"q{{n}}", "input": n, "reference": "right"}} for n in range(4)]),
    metrics=[metrics.answer.contains(), graded.gate()],
)
"""
GATE = {"fail_on": "regression"}


class Scenario(NamedTuple):
    """A letter for each example: F is a wrong answer, E an error, and a dash a lower score."""

    answers: str
    shown: str  # The same for the tests, with x for a failure that is tolerated.
    options: dict = {}  # noqa: RUF012
    before: str | None = None
    floor: float | None = None
    unexplained: str = ""  # Words of a problem that no example explains.

    @property
    def passes(self):
        return not (self.unexplained or set(self.shown) & set("FE"))

    def prepare(self, project, monkeypatch):
        project.write("evals/e.eval.py", SOURCE.format(floor=self.floor))
        if self.before:
            monkeypatch.setenv("ANSWERS", self.before)
            run_eval("e")
        monkeypatch.setenv("ANSWERS", self.answers)


SCENARIOS = {
    "a failure and an error": Scenario(".F.E", ".F.E"),
    "within the floor": Scenario(".F.E", ".x.x", floor=0.5),
    "under the floor": Scenario("FFF.", "FFF.", floor=0.5),
    "a known failure": Scenario("F...", "x...", GATE, before="F..."),
    "a known failure that is only compared": Scenario("F...", "F...", {"baseline": "auto"}, before="F..."),
    "a regression above the floor": Scenario("F.F.", "x.F.", GATE, before="F...", floor=0.25),
    "a lower score": Scenario("F---", "x...", GATE, before="F...", unexplained="mean score"),
    "invalid": Scenario("FEEE", "xEEE", GATE, before="F...", unexplained="ended in errors"),
    "a required export": Scenario(
        "F...", "x...", {"export": "http", "require_export": True}, floor=0.5, unexplained="export to http"
    ),
}
