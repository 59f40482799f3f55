"""The `options` resource: what a launch from Dagster may set."""

import dagster as dg
from pydantic import Field


class Options(dg.ConfigurableResource):  # type: ignore[type-arg]
    model: str | None = Field(None, description="The model that the target should use, as provider/name.")
