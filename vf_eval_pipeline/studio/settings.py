"""`[tool.vf-eval.studio]`."""

from pathlib import Path
from typing import Annotated, Literal, get_args

from msgspec import Meta, field

from vf_eval_pipeline.settings import Section, read_settings

Capability = Literal["project.evals.read", "project.evals.write", "project.evals.run"]
CAPABILITIES: tuple[Capability, ...] = get_args(Capability)
READ, WRITE, RUN = CAPABILITIES


class ApiKey(Section):
    name: str
    sha256: Annotated[str, Meta(pattern="^[0-9a-f]{64}$")]
    capabilities: list[Capability]


class StudioSettings(Section):
    project_reference: Annotated[str, Meta(pattern="^[^/]+$")] | None = None
    allowed_hosts: list[str] = field(default_factory=list)  # Names beside loopback's, as a proxy passes them on.
    keys: list[ApiKey] = field(default_factory=list)
    jwt_issuer: str | None = None
    jwt_audience: str | None = None
    jwt_public_key: str | None = None  # A PEM file.
    max_runs: Annotated[int, Meta(ge=1)] = 4  # Child processes at once. Further runs wait.


def studio_settings(root: Path) -> StudioSettings:
    """As `pyproject.toml` reads now."""
    return read_settings(root).section("studio", StudioSettings)
