"""Parquet tables, and the journal that feeds them."""

from vf_eval_pipeline.store.store import Store

__all__ = ["Store"]
