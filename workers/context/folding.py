"""Choose a fold: how to shorten a transcript. These are pure functions, so recorded runs can be replayed."""

from collections.abc import Callable
from dataclasses import replace

from tasks.steps import FoldStep
from tasks.text.templates import render_macro
from workers.context.window import NOTES, Item, Keep, folded, size

# A fold leaves at most about this share of the space in use, so that the next fold is far off.
TARGET_SHARE = 0.5
_RECENT, _UNSENT, _LASTING, _SUMMARY = 0.2, 0.3, 0.25, 0.1
_LEAST_TOKENS = 60
_SUMMARY_TOKENS = 3000

# Takes the messages and a token limit, and returns a summary, or "" if it cannot.
Summarise = Callable[[list[Item], int], str]


def choose(items: list[Item], budget: int, summarise: Summarise) -> FoldStep:
    """Return the mildest fold that brings the messages well within `budget` tokens."""
    replies = [n for n, item in enumerate(items) if item.message.role == "assistant"]
    unsent = items[replies[-1] :] if replies else items
    sent = unsent[0].step - 1
    # First cut only what no model has seen, which keeps the provider's cache valid.
    spill = FoldStep(recent_tokens=tokens_each(unsent, budget * (_UNSENT if replies else TARGET_SHARE)), sent=sent)
    items = folded(items, spill)
    if not replies or (spill.recent_tokens is not None and size(items) <= budget * (1 - _RECENT)):
        return spill

    # The kept part starts with a reply, so that no call is separated from its result.
    start, kept = replies[-1], size(items[replies[-1] :])
    for earlier in reversed(replies[:-1]):
        if (kept := kept + size(items[earlier:start])) > budget * _RECENT:
            break
        start = earlier
    old = items[:start]
    lasting = tokens_each([item for item in old if item.keep == Keep.ALWAYS], budget * _LASTING)
    fold = replace(spill, through=items[start].step - 1, lasting_tokens=lasting)
    if size(folded(items, fold)) <= budget * TARGET_SHARE or all(item.keep == Keep.ALWAYS for item in old):
        return fold
    most = max(min(int(budget * _SUMMARY), _SUMMARY_TOKENS), _LEAST_TOKENS)
    summary = summarise(old, most).strip() or _list_calls(old, most)
    return replace(fold, summary=summary.encode()[: most * 3].decode(errors="ignore"))


def tokens_each(items: list[Item], tokens: float) -> int | None:
    """Return the limit per item at which all fit in `tokens`, leaving short ones whole. None if they fit already."""
    sizes = sorted(item.tokens for item in items)
    for n, each in enumerate(sizes):
        if each * (len(sizes) - n) > tokens:
            return max(int(tokens / (len(sizes) - n)), _LEAST_TOKENS)
        tokens -= each
    return None


def for_summary(old: list[Item], tokens: float) -> list[Item]:
    """Select the summariser's input: the start, any earlier summary, and the latest whole turns. It may be empty."""
    if (each := tokens_each(old, tokens * 0.9)) is not None:
        old = [item if item.keep == Keep.SUMMARY else item.cut_to(each) for item in old]
    turns = [n for n, item in enumerate(old) if item.message.role == "assistant"] or [len(old)]
    start = old[: turns[0]]
    left = tokens - size(start)
    return next(([*start, *old[n:]] for n in turns if size(old[n:]) <= left), [])


def _list_calls(items: list[Item], tokens: int) -> str:
    """Summarise without a model: the previous summary, then the latest calls."""
    previous = "".join(item.message.text for item in items if item.keep == Keep.SUMMARY)
    earlier = previous.partition("\n")[2][: tokens * 3 // 2]
    calls = [f"step:{item.step} {call.name} {call.json[:80]}" for item in items for call in item.message.calls]
    return render_macro(NOTES, "unsummarised", earlier=earlier, calls=calls[-(tokens // 80 + 1) :])
