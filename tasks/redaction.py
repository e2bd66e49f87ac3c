"""Secrets are taken out of text before it is stored as a Step or sent to a channel."""

import os
import re
import time
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, TypeVar
from urllib.parse import urlsplit

from tasks.models import Channel

T = TypeVar("T")

MARK = "[redacted]"
SECRET_NAME = re.compile(r"secret|token$|password|key$", re.IGNORECASE)

_SHAPES = re.compile(
    r"""gh[pousr]_[A-Za-z0-9]{30,} | github_pat_\w{40,} | glpat-[\w-]{20,} | xox[abeprs]-[\w-]{20,} | xapp-[\w-]{20,}
      | (?<![\w-])sk-[\w-]{30,} | (?<![\w-])sa_[\w-]{43}(?![\w-]) | (?:AKIA|ASIA)[A-Z0-9]{16}\b | AIza[\w-]{35}
      | -----BEGIN[A-Z\ ]*PRIVATE\ KEY-----[A-Za-z0-9+/=\s\\]{40,}(?:-----END[A-Z\ ]*PRIVATE\ KEY-----)?""",
    re.VERBOSE | re.ASCII,
)
_VARIABLES = re.compile(r"(OPENAI|DEEPSEEK)_API_KEY|SUPERAGENT_\w*(SECRET_KEY|TOKEN|PASSWORD)")
# A shorter value is more likely to be a word than the secret.
_SHORTEST = 8
_CACHE_SECONDS = 5


def redact(value: T) -> T:
    """Replace known secrets and common token shapes, in a string or anywhere in JSON data."""
    known = _known(int(time.monotonic() / _CACHE_SECONDS))

    def scrub(part: Any) -> Any:
        if isinstance(part, str) and len(part) >= _SHORTEST:
            for secret in known:
                part = part.replace(secret, MARK)
            return _SHAPES.sub(MARK, part)
        if isinstance(part, dict):
            return {key: scrub(item) for key, item in part.items()}
        return list(map(scrub, part)) if isinstance(part, list) else part

    return scrub(value)


def forget_known() -> None:
    _known.cache_clear()


@lru_cache(maxsize=1)
def _known(period: int) -> list[str]:
    return sorted({secret for secret in _secrets() if len(secret) >= _SHORTEST}, key=len, reverse=True)


def _secrets() -> Iterator[str]:
    yield from (value for name, value in os.environ.items() if _VARIABLES.fullmatch(name))
    yield from (urlsplit(os.environ.get(name, "")).password or "" for name in ("DATABASE_URL", "REDIS_URL"))
    for channel in Channel.objects.only("sealed"):
        yield from (
            v for name, v in channel.readable_settings.items() if SECRET_NAME.search(name) and isinstance(v, str)
        )
