"""Templates to responses, and the addresses that they link to."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote, urlencode

from fastapi import Depends
from starlette.responses import HTMLResponse

from vf_eval_pipeline.reports.html_parts import when
from vf_eval_pipeline.reports.templating import environment
from vf_eval_pipeline.studio.dependencies import CallerDep, WorkspaceDep
from vf_eval_pipeline.studio.pages import chart
from vf_eval_pipeline.studio.settings import RUN, WRITE


def link(*segments: object, **query: object) -> str:
    """An address on this server. Empty parameters are left out."""
    path = "/" + "/".join(quote(str(segment), safe=":", errors="replace") for segment in segments)
    given = urlencode({name: value for name, value in query.items() if value not in (None, "")}, True, errors="replace")
    return f"{path}?{given}" if given else path


def ago(time: datetime) -> str:
    minutes = int((datetime.now(UTC) - time).total_seconds() // 60)
    if not -1 <= minutes < 24 * 60:
        return when(time)
    return "just now" if minutes < 1 else f"{minutes} min ago" if minutes < 60 else f"{minutes // 60} h ago"


_jinja = environment(Path(__file__).with_name("templates"))
_jinja.globals.update(link=link, chart=chart)
_jinja.filters.update(ago=ago)


class Renderer:
    def __init__(self, workspace: WorkspaceDep, caller: CallerDep) -> None:
        self._shared = {"project": workspace.reference, "can_write": caller.can(WRITE), "can_run": caller.can(RUN)}

    def __call__(self, template: str, **values: Any) -> HTMLResponse:
        return HTMLResponse(_jinja.get_template(f"{template}.html").render(self._shared | values))


Render = Annotated[Renderer, Depends()]
