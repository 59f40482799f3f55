"""The `vf-eval` command. A command's module loads only when it is used."""

from vf_eval_pipeline.cli.app import main

__all__ = ["main"]
