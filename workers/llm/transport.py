"""Send one request through a provider's SDK, within its deadlines. Only this module loads the slow SDK imports."""

import ipaddress
import json
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cache
from importlib import import_module
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import httpx2
from pydantic_core import to_json

from workers.llm import providers
from workers.llm.apis.draft import Draft, Stop
from workers.llm.errors import ModelBusy, ModelUnreachable
from workers.llm.messages import Json
from workers.llm.model import Model
from workers.llm.server_errors import not_an_api, quote, refusal

CONNECT_SECONDS = 10
LISTING_SECONDS = 15
EVENT_BYTES = 32 * 2**20  # The last event of a Response holds all of it.

_client_lock = threading.Lock()


def post(model: Model, path: str, body: Json, draft: Draft, alive: Callable[[], None]) -> None:
    """Fill `draft` with the reply. `alive` is called as it arrives, and raises to abort."""
    started = time.monotonic()
    timeout = httpx2.Timeout(min(model.idle_seconds, model.total_seconds), connect=CONNECT_SECONDS)
    with _translate_errors(model):
        # The SDKs' `create` walks the whole history to check its types, which costs more than the rest of a Step.
        response: httpx2.Response = _client(model).post(
            path, content=to_json(body), cast_to=httpx2.Response, options={"timeout": timeout}, stream=True
        )
        with closing(response):
            stream = response.stream = _DeadlineStream(response.stream, model, started, alive)
            for event in _events(model, response):
                if event == "[DONE]":
                    draft.stop, draft.is_over = draft.stop or Stop.DONE, True
                elif event and _add(model, draft, event):
                    stream.progressed = time.monotonic()
                # Reading to the end lets the connection be reused, but only a body of known length is sure to end.
                if draft.is_over and "content-length" not in response.headers:
                    break
    if draft.stop in (None, Stop.BROKEN):
        raise ModelBusy(f"The model server at {model.address} broke off its reply: try again later.")


def model_names(model: Model) -> list[str]:
    path = "/v1/models" if model.api == "anthropic" else "/models"
    with _translate_errors(model):
        response = _client(model).get(path, cast_to=httpx2.Response, options={"timeout": LISTING_SECONDS})
    try:
        return sorted(str(entry["id"]) for entry in response.json()["data"])
    except (ValueError, KeyError, TypeError):
        return []


def _events(model: Model, response: httpx2.Response) -> Iterator[str]:
    content_type = response.headers.get("content-type", "")
    if "html" in content_type:
        raise not_an_api(model, "it answered with a web page")
    if "event-stream" in content_type:
        yield from (event.data.strip() for event in httpx2.EventSource(response, EVENT_BYTES))
    else:
        response.read()
        yield response.text


def _add(model: Model, draft: Draft, event: str) -> bool:
    with readable(model):
        fields = json.loads(event)
        progressed = not fields.get("error") and draft.add(fields)
        if error := fields.get("error") or draft.error:
            raise refusal(model, 200, error, {})
        return progressed


@contextmanager
def readable(model: Model) -> Iterator[None]:
    """Turn an error in parsing a reply into ModelBusy."""
    try:
        yield
    except (ValueError, TypeError, AttributeError, LookupError, RecursionError) as error:
        raise ModelBusy(f"The model server at {model.address} sent a garbled reply: try again later.") from error


class _DeadlineStream(httpx2.SyncByteStream):
    """Checks the deadlines on the raw bytes. The event parser hides keep-alive lines, so it could wait for ever."""

    def __init__(self, stream: Any, model: Model, started: float, alive: Callable[[], None]) -> None:
        self._stream, self._model, self._started, self._alive = stream, model, started, alive
        self.progressed = started

    def __iter__(self) -> Iterator[bytes]:
        for block in self._stream:
            yield block
            self._alive()
            if time.monotonic() - self._started > self._model.total_seconds:
                raise _too_slow(self._model, f"did not finish its reply in {self._model.total_seconds:g} s")
            if time.monotonic() - self.progressed > self._model.idle_seconds:
                raise _silent(self._model)

    def close(self) -> None:
        self._stream.close()


def _silent(model: Model) -> ModelBusy:
    return _too_slow(model, f"was silent for {min(model.idle_seconds, model.total_seconds):g} s")


def _too_slow(model: Model, what: str) -> ModelBusy:
    return ModelBusy(f"The model at {model.address} {what}: try again later, or raise SUPERAGENT_MODEL_DEADLINES.")


@contextmanager
def _translate_errors(model: Model) -> Iterator[None]:
    sdk = import_module(_sdk_name(model))
    try:
        yield
    except sdk.APIStatusError as error:
        # Drop the cause: it has the server's raw text, which may quote the key.
        raise refusal(model, error.status_code, error.body, error.response.headers) from None
    except (sdk.APIConnectionError, httpx2.RequestError) as error:
        cause = error.__cause__ if isinstance(error, sdk.APIConnectionError) else error
        reason = quote(model, cause) or type(cause).__name__
        if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
            raise ModelUnreachable(
                f"Cannot reach the model server at {model.address} ({reason}): "
                "check that it is running, and check its URL and the network."
            ) from error
        if isinstance(cause, httpx2.TimeoutException):
            raise _silent(model) from error
        raise ModelBusy(
            f"The model server at {model.address} dropped the connection ({reason}): try again later."
        ) from error


def _sdk_name(model: Model) -> str:
    return "anthropic" if model.api == "anthropic" else "openai"


def _client(model: Model) -> Any:
    # Without the lock, each thread of a first burst would make a client of its own.
    with _client_lock:
        return _shared_client(_sdk_name(model), model.base_url, model.api_key)


@cache
def _shared_client(sdk_name: str, url: str, key: str) -> Any:
    sdk, (base_url, _, query) = import_module(sdk_name), url.partition("?")
    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=100)
    # A custom transport makes httpx ignore the proxy variables. A proxy cannot reach our loopback.
    direct = httpx2.HTTPTransport(limits=limits) if _is_loopback(url) else None
    options = {
        # Without a key, the SDK looks for one in the environment. A server that needs no key ignores this one.
        "api_key": key or "none",
        "max_retries": 0,
        "default_query": dict(parse_qsl(query)),
        "default_headers": dict.fromkeys(_foreign_headers(sdk_name, url), sdk.omit),
        # A redirect would take the key to another host.
        "http_client": sdk.DefaultHttpxClient(limits=limits, transport=direct, follow_redirects=False),
    }
    if sdk_name == "anthropic":
        return sdk.Anthropic(base_url=base_url.removesuffix("/v1"), open_telemetry=False, **options)
    if "/openai/deployments/" in url:  # Azure's older URLs.
        options["default_headers"]["api-key"] = key
    return sdk.OpenAI(base_url=base_url, **options)


def _foreign_headers(sdk_name: str, url: str) -> list[str]:
    """Return the headers that the SDK takes from the environment, unless they were set for this server."""
    prefix, usual = sdk_name.upper(), providers.ANTHROPIC if sdk_name == "anthropic" else providers.OPENAI
    if urlsplit(os.environ.get(f"{prefix}_BASE_URL") or usual.url).netloc == urlsplit(url).netloc:
        return []
    custom = os.environ.get(f"{prefix}_CUSTOM_HEADERS", "").split("\n")
    return [
        "OpenAI-Organization",
        "OpenAI-Project",
        *(line.partition(":")[0].strip() for line in custom if ":" in line),
    ]


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified
