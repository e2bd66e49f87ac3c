"""The known providers, which need only a key, and what a server's URL and a model's name tell about it."""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from tasks.model_apis import Api
from workers.llm.model import Quirk


@dataclass(frozen=True)
class Provider:
    id: str
    url: str
    api: Api
    names: str  # A pattern for the start of its models' names.
    worker_model: str
    light_model: str  # For the Router and the Watchdog.

    @property
    def key_variable(self) -> str:
        return f"{self.id.upper()}_API_KEY"


OPENAI = Provider("openai", "https://api.openai.com/v1", Api.RESPONSES, r"gpt-|o\d", "gpt-6.2-sol", "gpt-6-luna")
ANTHROPIC = Provider(
    "anthropic", "https://api.anthropic.com", Api.ANTHROPIC, "claude-", "claude-sonnet-5-6", "claude-haiku-5-5"
)
# With several keys set, the first one's provider is the default.
PROVIDERS = (
    Provider("deepseek", "https://api.deepseek.com", Api.CHAT, "deepseek[^/]*$", "deepseek-flash", "deepseek-flash"),
    OPENAI,
    ANTHROPIC,
    Provider(
        "gemini",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        Api.CHAT,
        "gemini-|gemma-",
        "gemini-4-hydrogen",
        "gemini-3.5-flash-lite",
    ),
    Provider(
        "openrouter",
        "https://openrouter.ai/api/v1",
        Api.CHAT,
        "[^/]+/",
        "anthropic/claude-sonnet-5.6",
        "anthropic/claude-haiku-5.5",
    ),
)
AZURE = "azure"
_AZURE_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")


def at(url: str) -> Provider | None:
    """Return the provider at a URL. Regional hosts, such as eu.api.openai.com, count too."""
    host = f".{urlsplit(url).hostname}"
    return next((provider for provider in PROVIDERS if host.endswith(f".{urlsplit(provider.url).hostname}")), None)


def endpoint(url: str, usual: Api) -> tuple[str, Api]:
    """Return the URL to call, and the API that it uses."""
    parts = urlsplit(url)
    if parts.path.rstrip("/").endswith("/anthropic") and (at(url) or is_azure(url)):
        return url, Api.ANTHROPIC
    if is_azure(url) and "/deployments/" not in parts.path:
        return parts._replace(path=parts.path.rstrip("/") or "/openai/v1").geturl(), Api.RESPONSES
    return url, usual


def is_azure(url: str) -> bool:
    return (urlsplit(url).hostname or "").endswith(_AZURE_HOSTS)


def is_openai_model(name: str) -> bool:
    return bool(re.match(r"(openai/)?(gpt-\d|o\d)", name))


def quirks_of(provider: str, name: str) -> frozenset[Quirk]:
    name = name.lower()
    known = {
        Quirk.NEEDS_REASONING_CONTENT: provider == "deepseek" or name.startswith("deepseek-"),
        Quirk.NEEDS_THOUGHT_SIGNATURES: provider == "gemini",
        Quirk.NEEDS_MAX_COMPLETION_TOKENS: provider in (OPENAI.id, AZURE),
        Quirk.NO_IMAGES: name.startswith("deepseek-v4-pro"),
    }
    return frozenset(quirk for quirk, applies in known.items() if applies)
