"""From a model's name to a model that can be called."""

import inspect
import os
import re
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from vf_eval_pipeline.core import secrets
from vf_eval_pipeline.core.errors import UsageError, describe
from vf_eval_pipeline.net.endpoint import check_url

if TYPE_CHECKING:
    from pydantic_ai.models import Model
    from pydantic_ai.providers import Provider

# Pydantic AI would otherwise greet on stderr, and ask its makers' server for updates.
os.environ.setdefault("PYDANTIC_AI_NO_BANNER", "1")
os.environ.setdefault("PYDANTIC_AI_NO_VERSION_CHECK", "1")

_OPENAI = re.compile(r"https://([\w-]+\.)?api\.openai\.com(:443)?(/|$)", re.I)
_MORE_VARIABLES = {
    "AZURE": ("AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_API_KEY", "OPENAI_API_VERSION"),
    "GOOGLE": ("GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY", "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION"),
    "BEDROCK": ("AWS_ENDPOINT_URL", "AWS_DEFAULT_REGION", "AWS_REGION", "AWS_PROFILE", "AWS_ACCESS_KEY_ID"),
}
_EXTRAS = {"GOOGLE": "google", "BEDROCK": "bedrock"}


class OpenAIAccess(NamedTuple):
    """What another framework needs to call a model as we do."""

    model: str
    client: Any
    uses_responses: bool


def split(name: str, base_url: str | None = None) -> tuple[str, str]:
    """Pydantic AI's name for the provider, and the provider's name for the model."""
    name = name.strip()
    provider, colon, model = name.partition(":")
    if not colon or ("/" in provider and not provider.startswith("gateway/")):
        provider, _, model = name.partition("/")
        provider = _openai_api(model, base_url) if provider == "openai" else provider
    if not (provider and model):
        raise UsageError(
            f'The model "{name}" must be written provider/name, as in openai/{model or provider or "NAME"}.'
        )
    return provider, model


def _openai_api(model: str, base_url: str | None) -> str:
    """OpenAI itself gets the Responses API. Another server gets Chat, unless the model refuses tools there."""
    url = base_url or os.environ.get("OPENAI_BASE_URL")
    if not url or _OPENAI.match(url):
        return "openai-responses"
    from pydantic_ai.providers.openai import OpenAIProvider

    refuses_tools = (OpenAIProvider.model_profile(model) or {}).get("openai_chat_function_tools_require_reasoning_off")
    return "openai-responses" if refuses_tools else "openai-chat"


def check_model(name: str, base_url: str | None = None) -> None:
    """Raises if the name, the key or the endpoint would fail every call. It sends nothing."""
    get_model(name, base_url)


def get_model(name: str, base_url: str | None = None) -> "Model":
    """A shared model, for any event loop. Its requests obey the transport rule and get our retries."""
    return _model(name, base_url, variables_of(name))


def variables_of(name: str) -> tuple[str | None, ...]:
    """The values that say where a model's provider is and who asks, the base URL first. A change needs a new client."""
    prefix = _prefix(name)
    return tuple(map(os.environ.get, (f"{prefix}_BASE_URL", f"{prefix}_API_KEY", *_MORE_VARIABLES.get(prefix, ()))))


def openai_access(name: str) -> OpenAIAccess | None:
    """None unless the provider speaks one of OpenAI's APIs."""
    model = get_model(name)
    client = getattr(model, "client", None)
    if not type(client).__module__.startswith("openai"):
        return None
    from pydantic_ai.models.openai import OpenAIResponsesModel

    return OpenAIAccess(model.model_name, client, isinstance(model, OpenAIResponsesModel))


def _prefix(name: str) -> str:
    """How the provider's variables begin, from its name or a model's."""
    return re.split("[-/:]", name.strip(), maxsplit=1)[0].upper()


@lru_cache(maxsize=64)
def _model(name: str, base_url: str | None, variables: tuple[str | None, ...]) -> "Model":
    provider, model_name = split(name, base_url)
    if base_url:
        check_url(base_url, "base_url")
    elif variables[0] is not None:
        check_url(variables[0], f"{_prefix(provider)}_BASE_URL")
    secrets.remember_environment(os.environ)

    from pydantic_ai.models import infer_model

    try:
        model = infer_model(f"{provider}:{model_name}", lambda _: _provider(provider, base_url))
    except UsageError:
        raise
    except Exception as error:
        extra = isinstance(error, ImportError) and _EXTRAS.get(_prefix(provider))
        why = f'Install its provider: pip install "vf-eval-pipeline[{extra}]"' if extra else describe(error)
        raise UsageError(f'The model "{name}" cannot be used. {why}') from error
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
