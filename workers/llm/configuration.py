"""Which model each part of the platform uses, read from the environment."""

import os
from dataclasses import dataclass, field
from decimal import Decimal
from functools import lru_cache
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from workers.llm.errors import ModelRefused
from workers.llm.usage import Price

Part = Literal["worker", "router", "watchdog"]


@dataclass(frozen=True)
class Model:
    name: str
    base_url: str
    api_key: str = field(default="", repr=False)
    context_tokens: int = 32_768
    constrained: bool = False
    idle_seconds: float = 180
    total_seconds: float = 1200
    price: Price | None = None
    key_variable: str = "OPENAI_API_KEY"

    @property
    def address(self) -> str:
        """The URL without the parts that may hold a secret, for messages."""
        url = urlsplit(self.base_url)
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"


DEEPSEEK = Model("deepseek-flash", "https://api.deepseek.com", context_tokens=1_000_000)
OPENAI = Model("gpt-6.2-sol", "https://api.openai.com/v1", context_tokens=200_000)


class _Variables(BaseSettings):
    """A field's description completes the sentence "NAME must be …"."""

    model_config = SettingsConfigDict(env_ignore_empty=True, str_strip_whitespace=True)

    openai_api_key: str = Field("", pattern="^[ -~]*$", description="one line of ASCII characters")
    deepseek_api_key: str = Field("", pattern="^[ -~]*$", description="one line of ASCII characters")
    openai_base_url: str = ""
    superagent_worker_model: str = ""
    superagent_router_model: str = ""
    superagent_watchdog_model: str = ""
    superagent_context_tokens: PositiveInt | None = Field(None, description="a whole number, such as 128000")
    superagent_tool_calling: Annotated[Literal["native", "constrained"], BeforeValidator(str.lower)] = Field(
        "native", description="native or constrained"
    )
    superagent_model_deadlines: Annotated[
        tuple[PositiveFloat, PositiveFloat], NoDecode, BeforeValidator(lambda text: text.split(","))
    ] = Field(
        (Model.idle_seconds, Model.total_seconds),
        validate_default=False,
        description="the seconds of silence and the seconds in all that a call may take, such as 180,1200",
    )
    # The local stack names the model that it serves.
    superagent_free_model: str = ""


_NAMES = tuple(name.upper() for name in _Variables.model_fields)


def is_configured() -> bool:
    """Whether a key or a URL is set. If not, the local stack serves a model itself."""
    return any(os.environ.get(name, "").strip() for name in ("OPENAI_API_KEY", "DEEPSEEK_API_KEY", "OPENAI_BASE_URL"))


def configured(part: Part, name: str = "", url: str = "") -> Model:
    """The model of one part of the platform. `name` is a Role's own choice, and `url` that model's own server."""
    variables = _read(tuple(os.environ.get(variable) for variable in _NAMES))
    name = name or getattr(variables, f"superagent_{part}_model") or variables.superagent_worker_model
    url = url or _url(variables, name)
    provider = next((known for known in (DEEPSEEK, OPENAI) if _host(known.base_url) == _host(url)), None)
    if not name:
        if provider is None:
            raise ModelRefused("OPENAI_BASE_URL is set but no model is named: set SUPERAGENT_WORKER_MODEL.")
        name = provider.name
    # DeepSeek's key goes to DeepSeek alone, whatever the URL.
    for_deepseek = provider is DEEPSEEK and variables.deepseek_api_key
    return Model(
        name=name,
        base_url=url,
        api_key=variables.deepseek_api_key if for_deepseek else variables.openai_api_key,
        key_variable="DEEPSEEK_API_KEY" if for_deepseek else "OPENAI_API_KEY",
        context_tokens=variables.superagent_context_tokens or (provider or Model).context_tokens,
        constrained=variables.superagent_tool_calling == "constrained",
        idle_seconds=variables.superagent_model_deadlines[0],
        total_seconds=variables.superagent_model_deadlines[1],
        price=Price(Decimal(0), Decimal(0)) if name == variables.superagent_free_model else None,
    )


@lru_cache(maxsize=1)
def _read(values: tuple[str | None, ...]) -> _Variables:
    """Parsing costs more than a model call's own work, so `values` keys a cache."""
    try:
        return _Variables()
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][0])
        # The cause would quote the value, which may be a key.
        raise ModelRefused(f"{name.upper()} must be {_Variables.model_fields[name].description}.") from None


def _url(variables: _Variables, name: str) -> str:
    if variables.openai_base_url:
        return variables.openai_base_url.rstrip("/")
    if variables.deepseek_api_key and (not variables.openai_api_key or not name or name.startswith("deepseek")):
        return DEEPSEEK.base_url
    if variables.openai_api_key:
        return OPENAI.base_url
    raise ModelRefused("No model is configured: set DEEPSEEK_API_KEY, OPENAI_API_KEY or OPENAI_BASE_URL.")


def _host(url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable():
            return parts.hostname
    except ValueError:
        pass
    raise ModelRefused("OPENAI_BASE_URL must be an http or https URL, such as http://localhost:11434/v1.")
