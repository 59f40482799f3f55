"""From a model's name to a model that can be called."""

import inspect
import os
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from vf_eval_pipeline.core import secrets
from vf_eval_pipeline.core.errors import UsageError, describe
from vf_eval_pipeline.net.endpoint import check_url

if TYPE_CHECKING:
    from pydantic_ai.models import Model
    from pydantic_ai.providers import Provider

# Pydantic AI would otherwise greet on stderr, and ask its makers' server for updates.
os.environ.setdefault("PYDANTIC_AI_NO_BANNER", "1")
os.environ.setdefault("PYDANTIC_AI_NO_VERSION_CHECK", "1")


def split(name: str) -> tuple[str, str]:
    """Pydantic AI's name for the provider, and the provider's name for the model."""
    name = name.strip()
    provider, colon, model = name.partition(":")
    if not colon or ("/" in provider and not provider.startswith("gateway/")):
        provider, _, model = name.partition("/")
        provider = "openai-chat" if provider == "openai" else provider
    if not (provider and model):
        raise UsageError(
            f'The model "{name}" must be written provider/name, as in openai/{model or provider or "NAME"}.'
        )
    return provider, model


def check_model(name: str, base_url: str | None = None) -> None:
    """Raises if the name, the key or the endpoint would fail every call. It sends nothing."""
    get_model(name, base_url)


def get_model(name: str, base_url: str | None = None) -> "Model":
    """A shared model, for any event loop. Its requests obey the transport rule and get our retries."""
    prefix = _prefix(split(name)[0])
    return _model(name, base_url, os.environ.get(f"{prefix}_BASE_URL"), os.environ.get(f"{prefix}_API_KEY"))


def openai_client(name: str) -> tuple[str, Any] | None:
    """The provider's name for the model and a client for other frameworks, if the provider speaks OpenAI's API."""
    model = get_model(name)
    client = getattr(model, "client", None)
    return (model.model_name, client) if type(client).__module__.startswith("openai") else None


def _prefix(provider: str) -> str:
    return provider.partition("-")[0].upper()


@lru_cache(maxsize=64)
def _model(name: str, base_url: str | None, url_variable: str | None, _key: str | None) -> "Model":
    """The variables are arguments so that changing one gives a new model."""
    provider, model_name = split(name)
    if base_url:
        check_url(base_url, "base_url")
    elif url_variable is not None:
        check_url(url_variable, f"{_prefix(provider)}_BASE_URL")
    secrets.remember_environment(os.environ)

    from pydantic_ai.models import infer_model

    try:
        model = infer_model(f"{provider}:{model_name}", lambda _: _provider(provider, base_url))
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f'The model "{name}" cannot be used. {describe(error)}') from error
    if model.base_url and "://" in model.base_url:
        check_url(model.base_url, f"The base URL of {name}")
    return model


def _provider(name: str, base_url: str | None) -> "Provider[Any]":
    from pydantic_ai.exceptions import UserError
    from pydantic_ai.providers import infer_provider_class

    from vf_eval_pipeline.llm.client import http_client

    make: Any
    if name.startswith("gateway/"):
        from functools import partial

        from pydantic_ai.providers.gateway import gateway_provider

        make = partial(gateway_provider, name.removeprefix("gateway/"))
    else:
        try:
            make = infer_provider_class(name)
        except ValueError:
            raise UsageError(
                f'There is no model provider "{name}". For a server that speaks the OpenAI API, '
                "write openai/NAME and set OPENAI_BASE_URL."
            ) from None
    takes = inspect.signature(make).parameters
    if base_url and "base_url" not in takes:
        raise UsageError(f'The provider "{name}" takes no base_url. Write the model as openai/NAME.')
    options: dict[str, Any] = {"base_url": base_url} if base_url else {}
    if "http_client" in takes:
        options["http_client"] = http_client()
    try:
        provider: Provider[Any] = make(**options)
    except UserError as error:
        keys = getattr(make, "credential_env_vars", ())
        if keys and not any(map(os.environ.get, keys)):
            raise UsageError(f"{keys[0]} is not set. Set it to your key for this provider.") from error
        raise
    if "http_client" in takes and hasattr(provider.client, "max_retries"):
        provider.client.max_retries = 0
    return provider
