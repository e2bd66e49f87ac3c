"""Outgoing connections: check a destination, then connect directly or through this host's upstream proxy."""

import asyncio
import base64
import ipaddress
import os
import socket
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from urllib.parse import SplitResult, unquote, urlsplit

from .destinations import AccessRules, Address, Destination, unwrapped
from .streams import Stream

# The third argument is the head of a plain HTTP request to forward. It is empty for a tunnel.
Connect = Callable[[AccessRules, Destination, list[str]], Awaitable[Stream]]

_ATTEMPT_SECONDS = 5


async def connect(rules: AccessRules, to: Destination, request: list[str]) -> Stream:
    rules.check_name(to)
    upstream = _upstream(to, "http" if request else "https")
    found: list[Address] = []
    # Behind a company's proxy, often only that proxy can resolve public names, and a local look-up fails or hangs.
    if not (upstream and rules.trusts(to)):
        with suppress(socket.gaierror, TimeoutError):
            async with asyncio.timeout(_ATTEMPT_SECONDS if upstream else None):
                found = await resolve(to)
    rules.check_addresses(to, found, [each for each in found if is_own(each)])
    if not (found or upstream):
        raise OSError("its name does not resolve")
    # Connect to the addresses that were checked. A second look-up could return others (DNS rebinding).
    stream = await (_open_proxy(upstream) if upstream else _first_to_answer(found, to.port))
    try:
        if upstream and upstream.scheme.startswith("socks"):
            await _ask_socks(stream, upstream, to)
        elif upstream and request:
            method, rest = request[0].split(" ", 1)
            request = [f"{method} http://{to}{rest}", *request[1:], *_authorization(upstream)]
        elif upstream:
            await stream.send_head([f"CONNECT {to} HTTP/1.1", f"Host: {to}", *_authorization(upstream)])
            if not (status := "".join((await stream.head())[0].split()[1:2])).startswith("2"):
                raise OSError(f"this host's own proxy answered {status}")
        if request:
            await stream.send_head(request)
    except BaseException:
        stream.close()
        raise
    return stream


async def resolve(to: Destination) -> list[Address]:
    found = await asyncio.get_running_loop().getaddrinfo(to.host, to.port, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(unwrapped(str(each[4][0])) for each in found))


def is_own(address: Address) -> bool:
    """Check for an address of this host. Even a public one reaches local services without passing a firewall."""
    family = socket.AF_INET if address.version == 4 else socket.AF_INET6
    with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.bind((str(address), 0))
        return not _binds_any_address(address.version)
    return False


def _binds_any_address(version: int) -> bool:
    """Check for ip_nonlocal_bind, which load balancers set. With it, a successful bind proves nothing."""
    with suppress(OSError):
        return Path(f"/proc/sys/net/ipv{version}/ip_nonlocal_bind").read_text().strip() == "1"
    return False


async def _first_to_answer(addresses: list[Address], port: int) -> Stream:
    # Try IPv4 first: it fails at once if it is missing, while broken IPv6 tends to hang.
    addresses = sorted(addresses, key=lambda address: address.version)
    for address in addresses[:-1]:
        with suppress(OSError):
            async with asyncio.timeout(_ATTEMPT_SECONDS):
                return Stream(*await asyncio.open_connection(str(address), port))
    return Stream(*await asyncio.open_connection(str(addresses[-1]), port))


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.upper(), "")


def _upstream(to: Destination, scheme: str) -> SplitResult | None:
    url = _variable(f"{scheme}_proxy") or _variable("all_proxy")
    is_local = to.is_loopback or not (to.address or "." in to.host)
    if not url or is_local or any(_exempts(each, to) for each in _variable("no_proxy").replace(",", " ").split()):
        return None
    return urlsplit(url if "://" in url else f"http://{url}")


def _exempts(entry: str, to: Destination) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(to.host) in ipaddress.ip_network(entry, strict=False)
    suffix = "." + entry.lower().lstrip("*.")
    return entry == "*" or f".{to.host}".endswith(suffix) or f".{to}".endswith(suffix)


async def _open_proxy(proxy: SplitResult) -> Stream:
    port = proxy.port or {"http": 80, "https": 443}.get(proxy.scheme, 1080)
    tls = _tls() if proxy.scheme == "https" else None
    try:
        return Stream(*await asyncio.open_connection(proxy.hostname, port, ssl=tls))
    except OSError:
        raise OSError("this host's own proxy does not answer") from None


@cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context()


def _login(proxy: SplitResult) -> list[bytes]:
    return [unquote(part or "").encode() for part in (proxy.username, proxy.password)] if proxy.username else []


def _authorization(proxy: SplitResult) -> list[str]:
    login = _login(proxy)
    return [f"Proxy-Authorization: Basic {base64.b64encode(b':'.join(login)).decode()}"] if login else []


async def _ask_socks(stream: Stream, proxy: SplitResult, to: Destination) -> None:
    login = _login(proxy)
    await stream.send(b"\5\2\0\2" if login else b"\5\1\0")
    if (await stream.reader.readexactly(2))[1] == 2:
        await stream.send(b"\1" + b"".join(bytes([len(part)]) + part for part in login))
        await stream.reader.readexactly(2)
    await stream.send(b"\5\1\0\3" + bytes([len(to.host)]) + to.host.encode() + to.port.to_bytes(2))
    if (await stream.reader.readexactly(3))[1]:
        raise OSError("this host's own proxy refused it")
    await read_socks_address(stream)


async def read_socks_address(stream: Stream) -> tuple[str, int]:
    read = stream.reader.readexactly
    kind = (await read(1))[0]
    if kind == 3:
        host = (await read((await read(1))[0])).decode()
    else:
        host = str(ipaddress.ip_address(await read(4 if kind == 1 else 16)))
    return host, int.from_bytes(await read(2))
