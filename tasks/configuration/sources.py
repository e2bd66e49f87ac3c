"""A Project's settings for `fetch`."""

import ipaddress
import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from tasks.configuration.values import line, listed


def _source(typed: str) -> str:
    """As host[/path]. People paste whole URLs, and write *.example.org."""
    found = re.fullmatch(r"(?:https?://)?(?:\*?\.)?([-\w.]*[-\w])\.?(?::\d+)?(/[^\s?#*]*)?\*?", typed, re.IGNORECASE)
    if not found:
        raise ValueError(f"{typed[:64]!r} will not do; give a site such as python.org, or python.org/doc for a part")
    return found[1].lower() + (found[2] or "").rstrip("/")


def _network(typed: str) -> str:
    try:
        return str(ipaddress.ip_network(typed, strict=False))
    except ValueError:
        raise ValueError(f"{typed[:64]!r} will not do; give an address, or a network such as 10.1.0.0/16") from None


Sources = Annotated[
    list[Annotated[str, line(500), AfterValidator(_source)]], Field(max_length=1000), BeforeValidator(listed)
]
Networks = Annotated[
    list[Annotated[str, line(50), AfterValidator(_network)]], Field(max_length=100), BeforeValidator(listed)
]
