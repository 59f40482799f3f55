"""Options written as Veryfront and agent-evals write them get a message with ours."""

import pytest

from vf_eval_pipeline import EvalError, datasets, eval_agent, eval_tool

ROWS = datasets.inline([{"input": "q"}])


@pytest.mark.parametrize("declare", [eval_agent, eval_tool])
@pytest.mark.parametrize(
    ("options", "ours"),
    [
        ({"task": str, "scorers": []}, r"target=FUNCTION.*metrics=\["),
        ({"target": str, "scorers": []}, r"metrics=\["),
        ({"target": str, "adapters": {"agent": str}}, r"run_eval\(evaluation, target="),
        ({"target": str, "export": {"exporterIds": ["mlflow"]}}, r"export=\[.*export_context="),
    ],
)
def test_in_a_definition(declare, options, ours):
    with pytest.raises(EvalError, match=ours):
        declare(dataset=ROWS, **options)
