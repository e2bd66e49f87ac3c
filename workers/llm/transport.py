"""One request to a model server, within its deadlines. Only this module imports openai, which is slow to load."""

import ipaddress
import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import httpx2
import openai
from pydantic_core import to_json

from workers.llm.configuration import Model
from workers.llm.draft import Draft
from workers.llm.errors import ModelBusy, ModelUnreachable
from workers.llm.refusals import not_an_api, quote, refusal

CONNECT_SECONDS = 10
LISTING_SECONDS = 15

_making_client = threading.Lock()


def chat(model: Model, body: dict[str, Any], alive: Callable[[], None]) -> Draft:
    clock = _Clock(model)
    with _our_errors(model):
        # `chat.completions.create` walks the whole history to check its types, which costs more than all the rest.
        # Next would be its JSON encoder.
        response = _client(model).post(
            "/chat/completions",
            content=to_json({**body, "model": model.name, "stream": True, "stream_options": {"include_usage": True}}),
            cast_to=httpx2.Response,
            options={"timeout": _timeout(min(model.idle_seconds, model.total_seconds))},
            stream=True,
        )

    def blocks() -> Iterator[bytes]:
        # We read the bytes ourselves because openai's stream hides keep-alive lines, and with them the passing time.
        for block in response.iter_bytes():
            yield block
            alive()
            clock.check()

    draft = Draft()
    content_type = response.headers.get("content-type", "")
    with closing(response), _our_errors(model):
        if "html" in content_type:
            raise not_an_api(model, "it answered with a web page")
        for event in _events(blocks()):
            if event == b"[DONE]":
                draft.finish_reason = draft.finish_reason or "stop"
                # Reading to the end keeps the connection for the next call, but only a known length is sure to end.
                if "content-length" not in response.headers:
                    break
            elif _take(model, draft, event):
                clock.progress()
    if draft.finish_reason in ("", "error", "abort", "insufficient_system_resource"):
        raise ModelBusy(f"The model server at {model.address} broke off its reply: try again later.")
    return draft


def model_names(model: Model) -> list[str]:
    with _our_errors(model):
        response = _client(model).get("/models", cast_to=httpx2.Response, options={"timeout": LISTING_SECONDS})
    try:
        return sorted(str(entry["id"]) for entry in response.json()["data"])
    except (ValueError, KeyError, TypeError):
        return []


class _Clock:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._started = self._progressed = time.monotonic()

    def progress(self) -> None:
        self._progressed = time.monotonic()

    def check(self) -> None:
        now = time.monotonic()
        if now - self._started > self._model.total_seconds:
            raise _too_slow(self._model, f"did not finish its reply in {self._model.total_seconds:g} s")
        if now - self._progressed > self._model.idle_seconds:
            raise _silent(self._model)


def _silent(model: Model) -> ModelBusy:
    return _too_slow(model, f"was silent for {min(model.idle_seconds, model.total_seconds):g} s")


def _too_slow(model: Model, what: str) -> ModelBusy:
    return ModelBusy(f"The model at {model.address} {what}: try again later, or raise SUPERAGENT_MODEL_DEADLINES.")


def _events(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """The data of each server-sent event, or the whole body if the server sent plain JSON."""
    rest, plain = b"", []
    for block in blocks:
        *lines, rest = (rest + block).split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                yield line[5:].strip()
            else:
                plain.append(line)
    if rest.startswith(b"data:"):
        yield rest[5:].strip()
    elif (body := b"".join([*plain, rest]).strip()).startswith(b"{"):
        yield body


def _take(model: Model, draft: Draft, event: bytes) -> bool:
    if not event:
        return False
    try:
        chunk = json.loads(event.decode(errors="replace"))
        if chunk.get("error"):
            raise refusal(model, 200, chunk, {})
        return draft.add(chunk)
    except (ValueError, TypeError, AttributeError, LookupError) as error:
        raise ModelBusy(f"The model server at {model.address} sent a garbled reply: try again later.") from error


@contextmanager
def _our_errors(model: Model) -> Iterator[None]:
    try:
        yield
    except openai.APIStatusError as error:
        # The cause holds the server's words as they came, which may quote the key.
        raise refusal(model, error.status_code, error.body, error.response.headers) from None
    except (openai.APIConnectionError, httpx2.RequestError) as error:
        cause = error.__cause__ if isinstance(error, openai.APIConnectionError) else error
        reason = quote(model, cause) or type(cause).__name__
        if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
            raise ModelUnreachable(
                f"Cannot reach the model server at {model.address} ({reason}): "
                "check that it is running, and check OPENAI_BASE_URL and the network."
            ) from error
        if isinstance(cause, httpx2.TimeoutException):
            raise _silent(model) from error
        raise ModelBusy(
            f"The model server at {model.address} dropped the connection ({reason}): try again later."
        ) from error


def _timeout(seconds: float) -> httpx2.Timeout:
    return httpx2.Timeout(seconds, connect=CONNECT_SECONDS)


def _client(model: Model) -> openai.OpenAI:
    # Without the lock, each thread of a first burst would make a client of its own.
    with _making_client:
        return _shared_client(model.base_url, model.api_key)


@cache
def _shared_client(base_url: str, api_key: str) -> openai.OpenAI:
    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=100)
    # A transport of our own makes httpx ignore the proxy variables: a proxy's loopback is not ours.
    direct = httpx2.HTTPTransport(limits=limits) if _is_loopback(base_url) else None
    return openai.OpenAI(
        base_url=base_url,
        api_key=api_key or "none",  # openai insists on a key, and a server that needs none ignores it.
        max_retries=0,
        http_client=openai.DefaultHttpxClient(limits=limits, transport=direct),
    )


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified
