"""Access to language models, through Pydantic AI. Its libraries load when the first model is asked for."""

from vf_eval_pipeline.llm.models import check_model, get_model
from vf_eval_pipeline.llm.usage import usage_of, usage_of_response

__all__ = ["check_model", "get_model", "usage_of", "usage_of_response"]
