"""Evals as Dagster assets, jobs, schedules and sensors.

Dagster reads the annotations of asset functions at run time, so they must be real classes here.
"""

from vf_eval_pipeline.orchestration.build import build_definitions

__all__ = ["build_definitions"]
