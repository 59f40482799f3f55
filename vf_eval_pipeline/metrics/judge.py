"""Metrics that leave the verdict to a judge."""

from vf_eval_pipeline.metrics.judged import rubric

__all__ = ["rubric"]
