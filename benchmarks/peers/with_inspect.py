import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput
from inspect_ai.scorer import includes, match, pattern
from inspect_ai.solver import solver
from shared import CONCURRENCY, agent, rows


@solver
def answer():
    async def solve(state, generate):
        state.output = ModelOutput.from_content("agent", await agent(state.input_text))
        return state

    return solve


samples = [Sample(id=r["id"], input=r["input"], target=r["reference"], metadata=r["metadata"]) for r in rows()]
task = inspect_ai.Task(samples, solver=answer(), scorer=[match("exact"), includes(), pattern(r"^(ans-\d+)$")])
[log] = inspect_ai.eval(task, model="none", display="none", max_samples=CONCURRENCY, log_dir="inspect")
print(f"{round(log.results.scores[0].metrics['accuracy'].value * len(samples))} passed")
