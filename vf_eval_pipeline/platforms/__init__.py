"""Where reports are exported to, and where datasets are pulled from. Each platform loads when it is named."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vf_eval_pipeline.core.report import Receipt
    from vf_eval_pipeline.platforms.braintrust import Braintrust
    from vf_eval_pipeline.platforms.context import ExportContext, Exporter
    from vf_eval_pipeline.platforms.gateway import Http
    from vf_eval_pipeline.platforms.langfuse import Langfuse
    from vf_eval_pipeline.platforms.langsmith import LangSmith
    from vf_eval_pipeline.platforms.local import Local
    from vf_eval_pipeline.platforms.mlflow import Mlflow
    from vf_eval_pipeline.platforms.registry import register

__all__ = [
    "Braintrust",
    "ExportContext",
    "Exporter",
    "Http",
    "LangSmith",
    "Langfuse",
    "Local",
    "Mlflow",
    "Receipt",
    "register",
]

_HOMES = {
    "Http": "gateway",
    "ExportContext": "context",
    "Exporter": "context",
    "Receipt": "context",
    "register": "registry",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"platforms has no {name!r}. It has: {', '.join(__all__)}.")
        return getattr(import_module(f"{__name__}.{_HOMES.get(name, name.lower())}"), name)
