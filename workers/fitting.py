"""Making the next request fit its model's window."""

from dataclasses import asdict, replace

from tasks.actions.steps import Entry, Spend
from tasks.models import Step
from tasks.texts import render
from workers import calling, llm
from workers.context import folding
from workers.context.window import Fold, Item, Json, size
from workers.errors import NeedsHuman
from workers.llm.usage import most_tokens
from workers.worker import Worker

_REPLY_SHARE, _REPLY_TOKENS = 0.125, 32_000
_SMALLEST_ROOM = 300
# Such a model is sent a short prompt of its own in place of ours.
_SMALL_MODELS_PROMPT = 600


def usable_of(window: int) -> float:
    """The tokens that a request may have, so that there is room for the reply."""
    return window - min(window * _REPLY_SHARE, _REPLY_TOKENS)


def fit(worker: Worker, system: Json, tools: list[Json], *, refused: bool = False) -> None:
    """Fold if need be. `refused` says that the provider found the request too long as it is."""
    history = worker.history
    fixed = _SMALL_MODELS_PROMPT if worker.model.constrained else most_tokens([system], tools)
    window = min(worker.model.context_tokens, history.window or worker.model.context_tokens)
    ours = fixed + size(history.items)
    # The provider's count wins where it is the higher, as it is for digits and base64.
    theirs = max(ours, history.likely_tokens)
    if refused:
        window = min(window, theirs) * 3 // 4
    usable = usable_of(window)
    if theirs <= usable:
        return
    room = int(usable * ours / theirs) - fixed
    spent = []

    def summarise(old: list[Item], tokens: int) -> str:
        if reply := _ask_for_summary(worker, old, tokens, int(usable * ours / theirs) - tokens):
            spent.append(Spend(**asdict(reply.usage)))
        return reply.text if reply and not (reply.calls or reply.flaw) else ""

    fold = folding.choose(history.items, room, summarise) if room >= _SMALLEST_ROOM else Fold()
    if size(fold.of(history.items)) > room:
        raise NeedsHuman(
            f"Its instructions, its tools and what people said do not fit in {window:,} tokens, even when cut short: "
            "give it a model with a larger window, or correct SUPERAGENT_CONTEXT_TOKENS."
        )
    worker.store([Entry(Step.Kind.FOLD, asdict(replace(fold, window=window if refused else None)))], *spent)


def _ask_for_summary(worker: Worker, old: list[Item], tokens: int, room: int) -> llm.Reply | None:
    if worker.model.constrained:
        return None  # Such a model is too small to be believed.
    if not (old := folding.for_summary(old, room * 0.9)):
        return None
    text = render("prompts/summary.j2", items=old, words=tokens // 2)
    question = calling.Question([{"role": "user", "content": text}], [], "summary")
    try:
        return calling.ask(worker.model, question, worker.policy, worker.budget, alive=worker.hold.check)[0]
    except llm.ModelError:
        return None
