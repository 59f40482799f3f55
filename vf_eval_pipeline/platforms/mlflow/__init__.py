"""MLflow: a tracking run for each report, and traces as examples."""

from vf_eval_pipeline.platforms.mlflow.exporter import Mlflow

__all__ = ["Mlflow"]
