"""What an eval calls: functions, agents of other frameworks, models and live services."""

from vf_eval_pipeline.targets.bare_model import model
from vf_eval_pipeline.targets.live import ag_ui
from vf_eval_pipeline.targets.replay import recorded

__all__ = ["ag_ui", "model", "recorded"]
