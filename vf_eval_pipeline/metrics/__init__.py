"""Built-in metrics by family: `metrics.answer.contains(text="Paris").gate()`."""

from vf_eval_pipeline.metrics import agent, answer, ops

__all__ = ["agent", "answer", "ops"]
