"""Evals unlike the overhead workload, as (examples, source)."""

from harness import EVAL

_ANSWER = "return question[:12]"
_RICH = EVAL.replace("import datasets", "import Result, datasets")
_CALLS = '[{"name": "look", "input": {"n": n}, "output": "found"} for n in range(100)]'
_FOUND = '[{"source": f"doc-{n}.md", "content": question} for n in range(10)]'
_KNOWLEDGE = ", ".join(
    f'metrics.knowledge.{name}(k=5, expected=["doc-3.md"])' for name in ("recall_at_k", "mrr", "ndcg_at_k")
)


def _with(metrics: str, answer: str = _ANSWER) -> str:
    return _RICH.replace("metrics=[", f"metrics=[{metrics}, ").replace(_ANSWER, answer)


SHAPES = {
    "a sync target": (100_000, EVAL.replace("async def", "def")),
    "CSV input": (100_000, EVAL.replace('jsonl("data.jsonl")', 'csv("data.csv")')),
    "every example failing": (100_000, EVAL.replace(_ANSWER, 'return "no"')),
    "50 KB outputs": (10_000, EVAL.replace(_ANSWER, "return question * 250")),
    "100 tool calls": (
        10_000,
        _with("metrics.agent.no_failed_tools()", f"return Result(text=question[:12], tool_calls={_CALLS})"),
    ),
    "20 metrics": (20_000, _with('*(metrics.answer.contains(f"{n}").soft() for n in range(17))')),
    "3 knowledge metrics": (
        20_000,
        _with(_KNOWLEDGE, f"return Result(text=question[:12], retrieved_context={_FOUND})"),
    ),
    "a judge function": (20_000, _with('metrics.judge.rubric("Fits.", judge=lambda case: {"score": 1})')),
}
