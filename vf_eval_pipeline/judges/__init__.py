"""Judges for `metrics.judge.rubric` and `metrics.answer.groundedness`: `judges.llm.rubric(model="openai/NAME")`."""

from vf_eval_pipeline.judges import llm

__all__ = ["llm"]
