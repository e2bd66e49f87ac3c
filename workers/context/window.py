"""The messages that a model is sent: a cache of the Steps, which only grows at its end until a fold."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any

from tasks.text.templates import render_macro
from workers import llm
from workers.llm.messages import Part

NOTES = "prompts/worker_notes.j2"
# Output or an argument that is shorter than this is not worth a reference.
TRIFLE = 300


@dataclass(frozen=True)
class Item:
    """One message, and the Step that holds the whole of it."""

    message: llm.Message
    step: int
    # A person said it, or it is the goal, the criteria or the plan. It may be cut short, but is never dropped.
    lasting: bool = False
    summary: bool = False

    @property
    def tokens(self) -> int:
        return self.message.tokens

    def cut_to(self, tokens: int) -> "Item":
        """With only the ends of each long text in it."""
        if self.tokens <= tokens:
            return self
        whole = self._bare().tokens
        if whole <= tokens:
            return self._bare()
        return self._bare()._with_texts(lambda text: self._ends(text, len(text) * tokens // whole))

    def as_reference(self) -> "Item":
        if self.lasting or self.summary or self.tokens <= TRIFLE // 3:
            return self
        return self._bare()._with_texts(lambda text: render_macro(NOTES, "stored", step=self.step, start=text[:60]))

    def _bare(self) -> "Item":
        """Without the parts that cannot be shortened. Reasoning holds its whole turn, and is signed."""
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
            return shorten(value) if isinstance(value, str) and len(value) > TRIFLE else value

        def part(whole: Part) -> Part:
            if isinstance(whole, llm.Call):
                return replace(whole, arguments=shortened(whole.arguments))
            return replace(whole, text=shortened(whole.text)) if isinstance(whole, llm.Text | llm.Result) else whole

        return replace(self, message=replace(self.message, parts=tuple(map(part, self.message.parts))))


@dataclass(frozen=True)
class Fold:
    """What a Step of this kind holds. Replaying it gives the same bytes, whatever the window is by then."""

    # The messages up to this Step become references, or with a summary, go.
    through: int = 0
    summary: str = ""
    # The most tokens for a lasting message up to `through`, and for any after it that came after the Step `sent`.
    lasting_tokens: int | None = None
    recent_tokens: int | None = None
    sent: int = 0

    @classmethod
    def from_step(cls, data: dict[str, Any]) -> "Fold":
        return cls(**{field.name: data[field.name] for field in fields(cls)})

    def of(self, items: list[Item]) -> list[Item]:
        old = [item for item in items if item.step <= self.through]
        recent = items[len(old) :]
        if self.summary:
            told = llm.Message.user(render_macro(NOTES, "folded", through=self.through, text=self.summary))
            old = [*(item for item in old if item.lasting), Item(told, self.through, summary=True)]
        else:
            old = [item.as_reference() for item in old]
        if self.lasting_tokens is not None:
            old = [item.cut_to(self.lasting_tokens) if item.lasting else item for item in old]
        if self.recent_tokens is not None:
            recent = [item.cut_to(self.recent_tokens) if item.step > self.sent else item for item in recent]
        return [*old, *recent]


def size(items: list[Item]) -> int:
    return sum(item.tokens for item in items)
