"""Turn a server's error into ours. Servers agree on little, so the words count as much as the status."""

import math
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

from tasks.cleaning import clean
from workers.llm.configuration import Model
from workers.llm.errors import ContextOverflow, ModelBusy, ModelError, ModelRefused

_NO_CREDIT = re.compile(r"insufficient[_ ](quota|balance|credit)|credit balance|billing_hard_limit", re.I)
_OVERFLOW = re.compile(
    r"context_length_exceeded|maximum context length|exceed\w* .{0,30}context|context (length|window|size) exceeded"
    r"|(prompt|input) is too long|request too large|maximum model length",
    re.I,
)
_UNKNOWN_MODEL = re.compile(
    r"model_not_found|model\b.{0,120}\b(not found|not exist)"
    r"|(unknown|invalid|no such) model|supported .{0,9}model names",
    re.I,
)


class UnknownModel(ModelRefused):
    """The client follows this up with the names that the server has."""


def refusal(model: Model, status: int, body: object, headers: Mapping[str, str]) -> ModelError:
    """`status` is 200 for an error that arrives inside a stream."""
    error = body.get("error", body) if isinstance(body, dict) else body
    fields = error if isinstance(error, dict) else {"message": error}
    words = quote(model, fields.get("message") or fields.get("detail") or "")
    clues = f"{fields.get('code')} {fields.get('type')} {words}"
    if status == 200 and str(fields.get("code")).isdecimal():
        status = int(str(fields["code"]))
    server = f"The model server at {model.address}"
    said = f"{status}: {words}" if words else str(status)

    if status == 402 or _NO_CREDIT.search(clues):
        return ModelRefused(f"{server} says that the account has no credit: add some, or change {model.key_variable}.")
    if status == 401:
        # Its own words may quote a part of the key.
        problem = "refused the API key" if model.api_key else "wants an API key"
        return ModelRefused(f"{server} {problem} (401): set {model.key_variable} to a valid key.")
    if status == 413 or _OVERFLOW.search(clues):
        return ContextOverflow(f"The request is too long for {model.name} ({said}): lower SUPERAGENT_CONTEXT_TOKENS.")
    if status in (200, 408, 409, 429) or status >= 500:
        state = "is limiting requests" if status == 429 else "failed"
        return ModelBusy(f"{server} {state} ({said}): try again later.", _retry_after(headers))
    if status == 403:
        return ModelRefused(f"{server} denied access ({said}): check that {model.key_variable} may use {model.name}.")
    if _UNKNOWN_MODEL.search(clues):
        return UnknownModel(
            f"{server} has no model named {model.name}: set SUPERAGENT_WORKER_MODEL to one that it has."
        )
    if status in (404, 405):
        return not_an_api(model, said)
    if re.search(r"not support tools|tool-call-parser", words):
        return ModelRefused(f"{server} cannot call tools ({said}): set SUPERAGENT_TOOL_CALLING=constrained.")
    return ModelRefused(f"{server} refused the request ({said}): check the settings of {model.name}.")


def not_an_api(model: Model, said: str) -> ModelRefused:
    return ModelRefused(
        f"There is no chat API at {model.address} ({said}): check OPENAI_BASE_URL, which usually ends in /v1."
    )


def quote(model: Model, words: object) -> str:
    """Someone else's words as one short line, without the key."""
    text = str(words)
    if len(model.api_key) >= 8:  # A shorter one is a placeholder, such as "x", and would match ordinary words.
        text = text.replace(model.api_key, "[key]")
    return clean(" ".join(text.split())[:300].rstrip("."))


def _retry_after(headers: Mapping[str, str]) -> float | None:
    value = headers.get("retry-after", "")
    try:
        seconds = float(value)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(value).timestamp() - time.time()
        except ValueError:
            return None
    return min(max(seconds, 0), 24 * 3600) if math.isfinite(seconds) else None
