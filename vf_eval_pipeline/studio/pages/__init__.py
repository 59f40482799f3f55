"""Studio's pages. They only read: whatever changes the project goes through the eval API."""

from vf_eval_pipeline.studio.pages.routes import router

__all__ = ["router"]
