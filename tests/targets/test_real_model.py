import os

import pytest

from support import read_jsonl

SOURCE = """
from vf_eval_pipeline import datasets, eval_agent, judges, metrics, targets

judge = judges.llm.rubric("openai/smol", temperature=0, max_output_tokens=400)
evaluation = eval_agent(
    target=targets.model("openai/smol", instructions="Answer in one sentence.", temperature=0),
    dataset=datasets.inline([{"input": "What is the capital of France?", "reference": "Paris"}]),
    metrics=[metrics.answer.contains(), metrics.judge.rubric("The answer is correct.", judge=judge).soft()],
)
"""


@pytest.mark.llm
def test_a_real_model_answers_and_judges(project):
    """A model this small has no judgement, so only the verdict's shape is checked."""
    url = os.environ.get("VF_EVAL_TEST_LLM_URL") or pytest.skip("VF_EVAL_TEST_LLM_URL is not set")
    project.write("evals/real.eval.py", SOURCE)
    env = {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "unused-key"}
    summary = project.json("run", "real", "--max-output-tokens", 40, "--report-dir", "out", env=env)["report"][
        "summary"
    ]
    [record] = read_jsonl("out/results.jsonl")
    assert 0 <= record["metrics"][1]["score"] <= 1 and "errors" not in summary["metrics"][1], record
    assert 0 < summary["usage"]["outputTokens"] <= 40 < summary["judgeUsage"]["totalTokens"]
