"""The Dagster code location of the project in the working directory."""

from vf_eval_pipeline.orchestration.build import code_location

defs = code_location()
