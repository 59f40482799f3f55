"""Options written as Veryfront and agent-evals write them get a message with ours."""

import asyncio

import pytest

from vf_eval_pipeline import EvalError, datasets, eval_agent, eval_tool, run_eval, run_eval_async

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


@pytest.mark.parametrize("run", [run_eval, lambda *given, **options: asyncio.run(run_eval_async(*given, **options))])
def test_in_a_run(run, project):
    evaluation = eval_agent(target=str, dataset=ROWS)
    with pytest.raises(EvalError, match=r"target=FUNCTION.*metrics=\[.*takes what eval_agent returns"):
        run(task=str, dataset=ROWS, scorers=[])
    with pytest.raises(EvalError, match=r"run_eval\(evaluation, target="):
        run(evaluation, adapters={"agent": str})
    with pytest.raises(EvalError, match=r"export=\[.*export_context="):
        run(evaluation, export={"exporterIds": ["local"]})
    assert not project.store.exists()
