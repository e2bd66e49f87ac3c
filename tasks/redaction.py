"""Secrets are taken out of text before it is stored as a Step or sent to a channel."""

import math
import os
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

T = TypeVar("T")

MARK = "[redacted]"
SECRET_NAME = re.compile(r"secret|token$|password|key$", re.IGNORECASE)

# Each begins with a plain letter, which lets the search skip most of a text.
_SHAPES = re.compile(
    r"""gh[pousr]_[A-Za-z0-9]{30,} | github_pat_\w{40,} | glpat-[\w-]{20,} | xox[abeprs]-[\w-]{20,} | xapp-[\w-]{20,}
      | sk-(?<![\w-]sk-)[\w-]{30,} | sa_(?<![\w-]sa_)[\w-]{43}(?![\w-]) | A[KS]IA[A-Z0-9]{16}\b | AIza[\w-]{35}
      | sk_live_[A-Za-z0-9]{24,} | rk_live_[A-Za-z0-9]{24,} | npm_[A-Za-z0-9]{36}\b | hf_[A-Za-z]{34,}\b
      | -----BEGIN[A-Z\ ]*PRIVATE\ KEY(?:\ BLOCK)?-----[A-Za-z0-9+/=\s\\]{40,}(?:-----END[A-Z\ ]*-----)?""",
    re.VERBOSE | re.ASCII,
)
_VARIABLES = re.compile(r"(OPENAI|DEEPSEEK)_API_KEY|SUPERAGENT_\w*(SECRET|SECRET_KEYS?|TOKEN|PASSWORD)")
_SECRET_VARIABLE = re.compile(r"secret|password|(^|_)(token|key)$", re.IGNORECASE)
# The platform's own names, which a Project's pattern for, say, forty hexadecimal digits must not take out.
_OURS = frozenset(
    {"tree", "base_tree", "base_commit", "commit", "head", "parent", "pack", "stored", "branch", "source", "repo"}
    | {"id", "call_id", "kind", "tool", "risk", "phase", "approval", "approvals"}
)
# A shorter value is more likely to be a word than the secret.
_SHORTEST = 8
_CACHE_SECONDS = 5


@dataclass(frozen=True)
class _Known:
    secrets: list[str]
    patterns: list[re.Pattern[str]]
    read_at: float = -math.inf


_known = _Known([], [])
_tried_at = -math.inf


def redact(value: T) -> T:
    """Replace known secrets, common token shapes and the Projects' patterns, in a string or anywhere in JSON data."""
    global _known, _tried_at
    now = time.monotonic()
    # No copy is used past its time. In its last second, one thread reads anew while the others go on.
    if now - _known.read_at > _CACHE_SECONDS or now - _tried_at > _CACHE_SECONDS - 1:
        _tried_at = now
        _known = _read_known()
    return _scrub(value, _known)


def _read_known() -> _Known:
    # Here, as the log's formatter needs this module before Django has loaded any model.
    from tasks.models import Channel, LanguageModel, Project, ToolServer

    projects = list(Project.objects.values_list("env", "redact"))
    stored = [
        *(channel.readable_settings for channel in Channel.objects.only("sealed")),
        *({"key": model.readable_key} for model in LanguageModel.objects.exclude(sealed="")),
    ]
    secrets = [value for each in stored for name, value in each.items() if SECRET_NAME.search(name)]
    secrets += [value for env, _ in projects for name, value in env.items() if _SECRET_VARIABLE.search(name)]
    for server in ToolServer.objects.exclude(sealed="").only("sealed"):
        secrets += _of_a_server(server.readable_secrets)
    patterns = [re.compile(pattern) for _, patterns in projects for pattern in patterns]
    return _Known(_usable([*secrets, *_in_environment()]), patterns, time.monotonic())


def redact_offline(value: T) -> T:
    """For logs and error reports, which cannot ask the database: it goes by what this process last read there."""
    return _scrub(value, replace(_known, secrets=_usable([*_known.secrets, *_in_environment()])))


def learn(settings: dict[str, Any]) -> None:
    """Hide a channel's secrets in the log of a process that uses it, though it may never have called `redact`."""
    global _known
    secrets = [value for name, value in settings.items() if SECRET_NAME.search(name)]
    _known = replace(_known, secrets=_usable([*_known.secrets, *secrets]))


def forget_known() -> None:
    global _known
    _known = replace(_known, read_at=-math.inf)


def _scrub(part: Any, known: _Known) -> Any:
    if isinstance(part, str):
        return _scrub_text(part, known)
    if isinstance(part, dict):
        for_ours = replace(known, patterns=[]) if known.patterns else known
        return {key: _scrub(item, for_ours if key in _OURS else known) for key, item in part.items()}
    return [_scrub(item, known) for item in part] if isinstance(part, list) else part


def _scrub_text(text: str, known: _Known) -> str:
    """All are found before any is replaced, since taking out one could break up another and leave the rest of it."""
    patterns = known.patterns
    if len(text) >= _SHORTEST:
        patterns = [*patterns, _SHAPES, *(re.compile(re.escape(secret)) for secret in known.secrets if secret in text)]
    parts, done = [], 0
    for start, end in sorted(found.span() for pattern in patterns for found in pattern.finditer(text) if found[0]):
        if start >= done:
            parts += [text[done:start], MARK]
        done = max(done, end)
    return "".join([*parts, text[done:]])


def _usable(secrets: list[Any]) -> list[str]:
    return list({each for each in secrets if isinstance(each, str) and len(each) >= _SHORTEST})


def _of_a_server(secrets: dict[str, Any]) -> Iterator[str]:
    yield secrets.get("key", "")
    for name, value in (secrets.get("env", {}) | secrets.get("headers", {})).items():
        if _SECRET_VARIABLE.search(name.replace("-", "_")) or name.lower().endswith(("authorization", "cookie")):
            yield from (value, value.rpartition(" ")[2])
        yield from re.findall(r"://[^\s:/@]*:([^\s@]+)@", value)


def _in_environment() -> Iterator[str]:
    for name, value in os.environ.items():
        if _VARIABLES.fullmatch(name):
            yield from (value, *value.split(","))
    for name in ("DATABASE_URL", "REDIS_URL", "SUPERAGENT_STORAGE_URL"):
        password = urlsplit(os.environ.get(name, "")).password or ""
        yield from (password, unquote(password))
