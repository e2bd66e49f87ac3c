"""A Project's `hosts` and a Role's `network`, each read as people type it."""

import ipaddress
import re
from contextlib import suppress
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter

from tasks.configuration.values import line, listed
from tasks.models.roles import PACKAGES, Network

_PORTS = {"http": 80, "https": 443}


def _host(typed: str) -> str:
    """As host or host:port. People paste whole URLs."""
    if "@" in typed:
        raise ValueError("give a host or host:port, with no user or password")
    with suppress(ValueError):
        bare_ipv6 = typed.count(":") > 1 and not re.search(r"[\[/]", typed)
        url = urlsplit(f"//[{typed}]" if bare_ipv6 else typed if "://" in typed else f"//{typed}")
        port = _PORTS.get(url.scheme) if url.port is None else url.port
        if port != 0 and (url.scheme or url.path in ("", "/")) and not re.search(r"[\s%]", typed):
            return _spelt(url.hostname or "") + (f":{port}" if port else "")
    raise ValueError(f"{typed[:64]!r} will not do; give one host, such as npm.acme.internal, or 10.0.0.7:5432")


def _spelt(host: str) -> str:
    if ":" in host:
        return f"[{ipaddress.IPv6Address(host)}]"
    name = host.removesuffix(".").encode("idna").decode()
    if not re.fullmatch(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*", name) or len(name) > 253:
        raise ValueError
    return str(ipaddress.IPv4Address(name)) if name.rpartition(".")[2].isdecimal() else name


def _network(typed: object) -> Network:
    if str(typed).strip().lower() == PACKAGES:
        return PACKAGES
    try:
        return TypeAdapter(bool).validate_python(typed)
    except ValueError:
        raise ValueError(f"this must be false, packages or true, not {repr(typed)[:64]}") from None


Hosts = Annotated[
    list[Annotated[str, line(500), AfterValidator(_host)]], Field(max_length=100), BeforeValidator(listed)
]
RoleNetwork = Annotated[Network, BeforeValidator(_network)]
