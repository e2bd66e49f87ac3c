"""HTTP calls to a service. A failure raises Busy, Unclear or Rejected, by whether the service may have acted."""

import ipaddress
from contextlib import suppress
from functools import cache
from typing import Any

import httpx2

from superagent.channels.errors import Busy, Rejected, Unclear

TIMEOUT = httpx2.Timeout(20, connect=5)


@cache
def _client(*, direct: bool) -> httpx2.Client:
    return httpx2.Client(timeout=TIMEOUT, headers={"User-Agent": "superagent"}, trust_env=not direct)


def client_for(url: str) -> httpx2.Client:
    """Return a shared client. It bypasses any proxy for a loopback address."""
    return _client(direct=is_loopback(httpx2.URL(url).host))


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def is_web_url(url: str) -> bool:
    with suppress(httpx2.InvalidURL):
        parts = httpx2.URL(url)
        return parts.scheme in ("http", "https") and bool(parts.host)
    return False


def send(method: str, url: str, **options: Any) -> httpx2.Response:
    """Return the response, whatever its status. Redirects are not followed unless asked for."""
    host = httpx2.URL(url).host
    try:
        return client_for(url).request(method, url, **options)
    except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError) as error:
        raise Busy(f"{host} cannot be reached ({error}).") from None
    except httpx2.HTTPError as error:
        raise Unclear(f"{host} did not answer ({type(error).__name__}).") from None


def require_success(response: httpx2.Response) -> httpx2.Response:
    if response.is_success or response.status_code == httpx2.codes.NOT_MODIFIED:
        return response
    body = " ".join(response.text[:300].split())
    message = f"{response.request.url.host} answered {response.status_code}{f' ({body})' if body else ''}."
    if response.status_code == httpx2.codes.TOO_MANY_REQUESTS:
        raise Busy(message, retry_after(response))
    if response.is_server_error or response.status_code == httpx2.codes.REQUEST_TIMEOUT:
        raise Unclear(message)
    raise Rejected(message, response.status_code)


def retry_after(response: httpx2.Response, header: str = "Retry-After") -> float | None:
    seconds = response.headers.get(header, "")
    return float(seconds) if seconds.isdecimal() else None
