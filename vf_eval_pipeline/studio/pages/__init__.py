"""Studio's pages. They only read: whatever changes the project goes through the eval API."""

from fastapi import APIRouter

from vf_eval_pipeline.studio.pages import form, routes, static_files

router = APIRouter()
for part in (static_files, form, routes):
    router.include_router(part.router)
