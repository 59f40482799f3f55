"""A project folder: its settings, evals, agents and tools, and where its code came from."""

from vf_eval_pipeline.project.project import Project

__all__ = ["Project"]
