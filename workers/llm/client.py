"""Call a model, with quick retries and adaptation to the server's quirks."""

import json
import random
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from difflib import SequenceMatcher

from pydantic_core import PydanticSerializationError

from tasks.model_apis import Api
from tasks.text.cleaning import clean
from workers.llm import constrained, transport
from workers.llm.apis import anthropic, chat, responses
from workers.llm.apis.draft import Draft, RawCall, Stop
from workers.llm.errors import ModelBusy, ModelError, ModelRefused, ModelUnreachable, PartRefused
from workers.llm.messages import Call, Request
from workers.llm.model import Model, Quirk
from workers.llm.replies import Reply, flaw_of_text, read_call
from workers.llm.server_errors import BadCall, BadPart, FoundQuirk, UnknownModel, quote
from workers.llm.usage import CHARACTERS_A_TOKEN, Usage, estimate_tokens, measure, truncation_warning

PAUSES = (0.25, 1.0)  # Seconds before each retry, unless the server asks for longer.
RETRY_WINDOW_SECONDS = 3  # No retry starts later. The caller handles longer waits, without using a thread.

_APIS = {Api.CHAT: chat, Api.RESPONSES: responses, Api.ANTHROPIC: anthropic}
# The quirks that this process has learnt from servers' errors, by the model's identity.
_learnt: dict[str, frozenset[Quirk]] = defaultdict(frozenset)


def complete(model: Model, request: Request, alive: Callable[[], None] = lambda: None) -> Reply:
    """Return the model's next reply. `alive` is called while it streams in, and may raise to abort."""
    while True:
        model = replace(model, quirks=model.quirks | _learnt[model.identity])
        sent = (constrained.constrain(request) if model.constrained else request).for_model(model)
        try:
            draft = _post(model, sent, alive)
        except FoundQuirk as found:
            _learnt[model.identity] |= {found.quirk}
        except UnknownModel as error:
            raise _with_model_names(model, error) from None
        except BadPart as error:
            if any(getattr(message, error.part) for message in sent.messages):
                raise PartRefused(str(error), error.part) from None
            raise
        except BadCall as error:
            usage = measure(Usage(), model, sent=estimate_tokens(sent), received=0)
            return Reply(usage=usage, flaw="markup", warning=f"The server refused the model's tool call: {error}.")
        else:
            with transport.readable(model):
                return _reply(model, request, sent, draft)


def _post(model: Model, request: Request, alive: Callable[[], None]) -> Draft:
    api = _APIS[model.api]
    body = api.body(request, model)
    last_start = time.monotonic() + RETRY_WINDOW_SECONDS
    pauses = iter(PAUSES)
    while True:
        draft: Draft = api.Draft()
        try:
            try:
                transport.post(model, api.PATH, body, draft, alive)
            except PydanticSerializationError:
                # Cleaning every request would be slow, and only text that was not cleaned on arrival needs it.
                transport.post(model, api.PATH, clean(body), draft, alive)
            return draft
        except (ModelBusy, ModelUnreachable) as error:
            pause = next(pauses, None)
            if pause is None:
                raise
            # The jitter keeps Tasks that failed together from coming back together.
            pause = max(pause * random.uniform(0.75, 1.25), getattr(error, "retry_after", None) or 0)
            if time.monotonic() + pause > last_start:
                raise
        time.sleep(pause)
        alive()


def _reply(model: Model, asked: Request, sent: Request, draft: Draft) -> Reply:
    content, cut, estimate = draft.content(), draft.stop == Stop.CUT, estimate_tokens(sent)
    characters = len(content.text) + len(content.reasoning) + sum(len(call.arguments) for call in content.calls)
    usage = measure(draft.usage, model, sent=estimate, received=-(-characters // CHARACTERS_A_TOKEN))
    reply = Reply(content.text, content.reasoning, usage=usage, warning=truncation_warning(usage, estimate))
    if draft.stop == Stop.REFUSED or (content.refusal and not content.calls):
        why = quote(model, content.refusal) or "it gave no reason"
        return replace(
            reply, flaw="refused", warning=f"The model {model.name} or its provider refused to go on: {why}."
        )

    if draft.stop == Stop.MALFORMED:
        return replace(reply, flaw="markup")
    if sent.schema:
        text, calls = constrained.read(f"{sent.call_prefix}_0", content.text, cut=cut)
        reply = replace(reply, text=text, calls=calls)
    else:
        calls = _calls(content.calls, sent, cut=cut)
        turn = draft.turn(calls)
        stored = json.dumps(clean(turn), ensure_ascii=False) if turn else ""
        reply = replace(reply, calls=calls, author=model.identity, turn=stored)
    if calls:
        return reply
    if draft.stop == Stop.PAUSED:
        return replace(reply, flaw="paused", warning=f"The provider paused the turn of {model.name} before its end.")
    flaw = flaw_of_text(reply.text, [tool.name for tool in asked.tools], cut=cut)
    # The schema allows only calls, so plain text is a failed attempt at one.
    return replace(reply, flaw=flaw or ("markup" if sent.schema else ""))


def _calls(raw_calls: list[RawCall], request: Request, *, cut: bool) -> list[Call]:
    """Give each call our own id. Keep the provider's id too, unless the history already uses it."""
    taken = {id for message in request.messages for call in message.calls for id in (call.id, call.provider_id)}
    calls = []
    for index, raw in enumerate(raw_calls):
        call = read_call(f"{request.call_prefix}_{index}", raw.name, raw.arguments, cut=cut and raw is raw_calls[-1])
        is_usable = raw.id not in taken and raw.id.isprintable() and not raw.id.startswith(f"{request.call_prefix}_")
        calls.append(replace(call, provider_id=raw.id if is_usable else ""))
        taken.add(raw.id)
    return calls


def _with_model_names(model: Model, error: UnknownModel) -> ModelRefused:
    try:
        names = transport.model_names(model)
    except ModelError:
        return error
    if not names:
        return error
    # A large provider has hundreds of models, so list the most similar names first.
    names.sort(key=lambda name: -SequenceMatcher(None, name, model.name).ratio())
    return ModelRefused(f"{str(error).rstrip('.')} ({quote(model, ', '.join(names[:12]))}).")
