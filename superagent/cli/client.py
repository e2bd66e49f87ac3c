"""The API, as the commands use it. Whatever goes wrong ends in one sentence."""

import contextlib
import ipaddress
import json
import os
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import click
import httpx2

from superagent import stack
from superagent.cli.ui.screen import one_line

Json = dict[str, Any]

# Long enough for a supervisor or a cluster to bring web back.
RESTART_SECONDS = 120
SECONDS = 60  # How long an answer may take.
_AWAY = (429, 502, 503, 504)


class Failure(click.ClickException):
    def __init__(self, sentence: str) -> None:
        super().__init__(one_line(sentence))


class Away(Failure):
    """The same request may do better later."""


class Client:
    def __init__(self, url: str, token: str, local: stack.Status | None = None) -> None:
        self.url = url.rstrip("/")
        self.local = local
        # Whether the caller's paths mean the same to the stack, and it would accept them.
        self.owns_stack = local is not None and token == local.token
        self.stack_stays = not (local and local.started_here)
        # For how many seconds a request is tried again while web is away.
        self.patience = 15.0 if local else 0.0
        try:
            address = httpx2.URL(f"{self.url}/api/v1/")
        except httpx2.InvalidURL:
            address = httpx2.URL()
        if address.scheme not in ("http", "https") or not address.host:
            raise Failure(f"SUPERAGENT_URL must look like https://superagent.example.org, and it is {url!r}.")
        if not (token.isascii() and token.isprintable()):
            raise Failure("SUPERAGENT_TOKEN holds characters that no token has.")
        self.on_this_machine = _is_loopback(address.host)
        self._http = httpx2.Client(
            base_url=address,
            headers={"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
            timeout=httpx2.Timeout(SECONDS, connect=5),
            trust_env=not self.on_this_machine,
            # Loading the certificates takes longer than most requests.
            verify=address.scheme == "https",
        )

    def close(self) -> None:
        self._http.close()

    def get(self, route: str, **query: Any) -> Json:
        return self._json(self._send("GET", route, query=query, repeatable=True))

    def post(self, route: str, body: object = None, *, repeatable: bool = False, seconds: float = SECONDS) -> Json:
        """Unless it is `repeatable`, the request is sent again only if it surely never arrived."""
        content = None if body is None else json.dumps(body, ensure_ascii=False).encode(errors="replace")
        return self._json(self._send("POST", route, content=content, repeatable=repeatable, seconds=seconds))

    def delete(self, route: str) -> Json:
        return self._json(self._send("DELETE", route, repeatable=False))

    def each(self, route: str, **query: Any) -> Iterator[Json]:
        while True:
            page = self.get(route, **query)
            yield from page["results"]
            if not page["next"]:
                return
            # Only the cursor is taken, so the token goes to no address but the one that the caller named.
            query["cursor"] = httpx2.URL(page["next"]).params["cursor"]

    def download(self, task_id: str, artifact_id: str) -> bytes:
        return self._send("GET", task_route(task_id, "artifacts", artifact_id, "download"), repeatable=True).content

    def stream(self, route: str, **query: Any) -> Iterator[bytes]:
        """An answer that may be larger than memory, as it arrives."""
        try:
            with self._http.stream("GET", route, params=query) as response:
                if not response.is_success:
                    response.read()
                    raise Failure(self._refusal(response))
                yield from response.iter_bytes()
        except httpx2.RequestError as error:
            raise Failure(
                f"The stack at {self.url} did not send all of it ({error or type(error).__name__})."
            ) from None

    def _send(
        self,
        method: str,
        route: str,
        *,
        repeatable: bool,
        query: Json | None = None,
        content: bytes | None = None,
        seconds: float = SECONDS,
    ) -> httpx2.Response:
        deadline, timeout = time.monotonic() + self.patience, httpx2.Timeout(seconds, connect=5)
        while True:
            try:
                response = self._http.request(method, route, params=query, content=content, timeout=timeout)
            except httpx2.RequestError as error:
                trouble = f"The stack at {self.url} does not answer ({error or type(error).__name__})."
                again = repeatable or isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
            else:
                if response.is_success:
                    return response
                trouble, again = self._refusal(response), repeatable and response.status_code in _AWAY
            if not again:
                raise Failure(trouble)
            if time.monotonic() >= deadline:
                raise Away(trouble)
            time.sleep(0.3)

    def _refusal(self, response: httpx2.Response) -> str:
        try:
            return str(response.json()["detail"])
        except (ValueError, KeyError, TypeError):
            return f"The server at {self.url} answered {response.status_code} {response.reason_phrase}."

    def _json(self, response: httpx2.Response) -> Json:
        try:
            return response.json()
        except ValueError:
            raise Failure(f"The server at {self.url} is not superagent: its answer is not JSON.") from None


def route(thing: str, id: str, *below: str) -> str:
    if not id.strip(". ") or "/" in id:
        raise Failure(f"{id!r} is no {thing.capitalize()}'s id; `superagent {thing} list` shows them.")
    return "/".join([f"{thing}s", quote(id.strip().lower(), errors="replace"), *below, ""])


def task_route(task_id: str, *below: str) -> str:
    return route("task", task_id, *below)


def remote() -> Client | None:
    """The stack that SUPERAGENT_URL names, if it is set."""
    if not (url := os.environ.get("SUPERAGENT_URL", "").strip()):
        return None
    if not _token():
        raise Failure("SUPERAGENT_URL is set, so set SUPERAGENT_TOKEN too, to an API token from that stack's console.")
    return Client(url, _token())


def local(status: stack.Status) -> Client:
    return Client(status.url, _token() or status.token, status)


def connect() -> contextlib.closing[Client]:
    if client := remote():
        return contextlib.closing(client)
    if status := stack.running():
        return contextlib.closing(local(status))
    raise Failure("No stack is running: start one with `superagent up`.")


@contextlib.contextmanager
def connect_or_start(named: Client | None, *, sandbox: bool) -> Iterator[Client]:
    """The named stack, or the running one, or else one that lasts while it is needed."""
    with contextlib.ExitStack() as held:
        client = named or local(held.enter_context(stack.temporary(sandbox=sandbox)))
        yield held.enter_context(contextlib.closing(client))


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def _token() -> str:
    return os.environ.get("SUPERAGENT_TOKEN", "").strip()


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
