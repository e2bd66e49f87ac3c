"""Shorten the messages in a model's context window: cut one, replace it by a reference, or apply a fold."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

from tasks.steps import FoldStep
from tasks.text.templates import render_macro
from workers import llm
from workers.llm.messages import Part

NOTES = "prompts/worker_notes.j2"
# Output or an argument shorter than this is never cut or replaced by a reference.
MIN_CUT_CHARACTERS = 300


class Keep(Enum):
    """What a fold may do to a message."""

    UNTIL_FOLDED = auto()
    # What a person said, the goal, the criteria or the plan. It may be cut short, but is never dropped.
    ALWAYS = auto()
    # An earlier fold's summary, which only the next summary replaces.
    SUMMARY = auto()


@dataclass(frozen=True)
class Item:
    """One message, and the number of the Step that has its full text."""

    message: llm.Message
    step: int
    keep: Keep = Keep.UNTIL_FOLDED

    @property
    def tokens(self) -> int:
        return self.message.tokens

    def cut_to(self, tokens: int) -> "Item":
        """Return a copy that keeps only the start and end of each long text."""
        if self.tokens <= tokens:
            return self
        whole = self._bare().tokens
        if whole <= tokens:
            return self._bare()
        return self._bare()._with_texts(lambda text: self._ends(text, len(text) * tokens // whole))

    def as_reference(self) -> "Item":
        if self.keep != Keep.UNTIL_FOLDED or self.tokens <= MIN_CUT_CHARACTERS // 3:
            return self
        return self._bare()._with_texts(lambda text: render_macro(NOTES, "stored", step=self.step, start=text[:60]))

    def _bare(self) -> "Item":
        """Return a copy without images and reasoning. Reasoning is signed with its whole turn, so it cannot be cut."""
        return replace(self, message=self.message.without_reasoning().without_images("no_longer_shown"))

    def _ends(self, text: str, kept: int) -> str:
        head, tail = max(kept * 2 // 3, 100), max(kept // 3, 50)
        mark = render_macro(NOTES, "spilled", step=self.step, characters=len(text) - head - tail)
        return min(text, f"{text[:head]}\n{mark}\n{text[-tail:]}", key=len)

    def _with_texts(self, shorten: Callable[[str], str]) -> "Item":
        def shortened(value: Any) -> Any:
            if isinstance(value, dict):
                return {name: shortened(each) for name, each in value.items()}
            if isinstance(value, list):
                return [shortened(each) for each in value]
            return shorten(value) if isinstance(value, str) and len(value) > MIN_CUT_CHARACTERS else value

        def part(whole: Part) -> Part:
            if isinstance(whole, llm.Call):
                return replace(whole, arguments=shortened(whole.arguments))
            return replace(whole, text=shortened(whole.text)) if isinstance(whole, llm.Text | llm.Result) else whole

        return replace(self, message=replace(self.message, parts=tuple(map(part, self.message.parts))))


def folded(items: list[Item], fold: FoldStep) -> list[Item]:
    """Apply a fold. Replaying one gives the same bytes, whatever the window is by then."""
    old = [item for item in items if item.step <= fold.through]
    recent = items[len(old) :]
    if fold.summary:
        summary = llm.Message.user(render_macro(NOTES, "folded", through=fold.through, text=fold.summary))
        old = [*(item for item in old if item.keep == Keep.ALWAYS), Item(summary, fold.through, Keep.SUMMARY)]
    else:
        old = [item.as_reference() for item in old]
    if fold.lasting_tokens is not None:
        old = [item.cut_to(fold.lasting_tokens) if item.keep == Keep.ALWAYS else item for item in old]
    if fold.recent_tokens is not None:
        recent = [item.cut_to(fold.recent_tokens) if item.step > fold.sent else item for item in recent]
    return [*old, *recent]


def size(items: list[Item]) -> int:
    return sum(item.tokens for item in items)
