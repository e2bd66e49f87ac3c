"""Put a streamed reply together from its chunks, in the dialects that servers speak."""

import json
from dataclasses import dataclass, field
from typing import Any

from tasks.cleaning import clean
from workers.llm.usage import Usage


@dataclass
class DraftCall:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)


class Draft:
    def __init__(self) -> None:
        self.text: list[str] = []
        self.reasoning: list[str] = []
        self.calls: list[DraftCall] = []
        self.finish_reason = ""
        self.usage = Usage()
        self._open: dict[int | None, DraftCall] = {}

    def add(self, chunk: dict[str, Any]) -> bool:
        """Take in one chunk, and say whether the model got any further."""
        if chunk.get("usage"):
            self.usage = _counts(chunk["usage"])
        if not chunk.get("choices"):
            return False
        choice = chunk["choices"][0]
        self.finish_reason = choice.get("finish_reason") or self.finish_reason
        # A server that ignores `stream` sends the whole message.
        delta = choice.get("delta") or choice.get("message") or {}
        if text := delta.get("content") or delta.get("refusal"):
            self.text.append(text if isinstance(text, str) else "".join(part.get("text", "") for part in text))
        if reasoning := delta.get("reasoning_content"):
            self.reasoning.append(str(reasoning))
        grown = [self._add_call(piece) for piece in delta.get("tool_calls") or ()]
        # Servers that say `reasoning` do not want it back, and some refuse it, so it only counts as progress.
        return bool(text or reasoning or any(grown) or delta.get("reasoning"))

    def _add_call(self, piece: dict[str, Any]) -> bool:
        function = piece.get("function") or {}
        index, call_id, name = piece.get("index"), piece.get("id") or "", str(function.get("name") or "")
        call = self._open.get(index)
        # Some servers give every call the same index, or none.
        if call is None or (
            name and call.name and (index is None or name != call.name or call_id not in ("", call.id))
        ):
            call = self._open[index] = DraftCall(call_id)
            self.calls.append(call)
        call.name = call.name or name
        if arguments := function.get("arguments"):
            call.arguments.append(arguments if isinstance(arguments, str) else json.dumps(arguments))
        return bool(name or arguments)

    @property
    def characters(self) -> int:
        pieces = (self.text, self.reasoning, *(call.arguments for call in self.calls))
        return sum(len(piece) for group in pieces for piece in group)


def _counts(usage: dict[str, Any]) -> Usage:
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or usage.get("prompt_cache_hit_tokens")
    prompt, completion = usage.get("prompt_tokens"), usage.get("completion_tokens")
    return Usage(max(0, int(prompt or 0)), max(0, int(completion or 0)), max(0, int(cached or 0)))


def joined(pieces: list[str]) -> str:
    """The pieces as clean text. A chunk may end between the halves of a surrogate pair, which the round trip mends."""
    return clean("".join(pieces).encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
