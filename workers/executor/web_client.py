"""The executor's HTTP client for the web process."""

import http.client
import json
import urllib.error
import urllib.parse
import urllib.request
from contextlib import suppress
from typing import Any

from .egress.gateway import Gateway

# The last three are raised when parsing a response from something else, such as a captive portal or a proxy.
CONNECTION_ERRORS = (OSError, http.client.HTTPException, ValueError, LookupError, TypeError)


class Rejected(Exception):
    """The web process rejected this executor's token or identity. The message says why."""


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Redirects are not followed, because the token would be sent to the new address."""

    def redirect_request(self, *_: object) -> None:
        return None


class _ThroughGateway(urllib.request.HTTPHandler, urllib.request.HTTPSHandler):
    def __init__(self, gateway: Gateway) -> None:
        super().__init__()
        self._gateway = gateway

    def do_open(self, http_class: Any, req: urllib.request.Request, **options: Any) -> http.client.HTTPResponse:
        def connection(*arguments: Any, **named: Any) -> Any:
            made = http_class(*arguments, **named)
            made._create_connection = self._gateway.tunnel
            return made

        return super().do_open(connection, req, **options)


class WebClient:
    def __init__(self, url: str, token: str, gateway: Gateway | None = None) -> None:
        self.url = url.rstrip("/")
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/octet-stream"}
        loopback = urllib.parse.urlsplit(url).hostname in ("127.0.0.1", "localhost", "::1")
        proxies = urllib.request.ProxyHandler({} if loopback or gateway else None)
        self._opener = urllib.request.build_opener(
            proxies, _NoRedirects, *([_ThroughGateway(gateway)] if gateway else [])
        )

    def post(self, route: str, body: bytes, seconds: float) -> bytes:
        request = urllib.request.Request(f"{self.url}/executors/{route}/", body, self._headers)
        try:
            with self._opener.open(request, timeout=seconds) as response:
                return bytes(response.read())
        except urllib.error.HTTPError as error:
            with error:
                if error.code in (401, 403) and error.headers.get_content_type() == "application/json":
                    with suppress(*CONNECTION_ERRORS):
                        raise Rejected(json.load(error)["detail"]) from None
            raise
