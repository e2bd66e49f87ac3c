"""Steps in words, for the terminal and the console. All of it is untrusted text, which each escapes in its own way."""

import difflib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

Data = Mapping[str, Any]

# The runs that the evidence may hold for a check, each with its name for people.
RUNS = {"before": "before", "new_tests_on_base": "with only the new tests", "after": "after"}


class Tone(StrEnum):
    QUIET = "quiet"  # the platform
    WORDS = "words"  # the model or a person
    ACTION = "action"
    OUTPUT = "output"
    GOOD = "good"
    BAD = "bad"
    WARNING = "warning"
    QUESTION = "question"


@dataclass(frozen=True)
class Line:
    tone: Tone
    title: str
    body: str = ""  # Output, of which the end matters most.
    diff: str = ""
    aside: str = ""  # Worth showing only where it can be folded away.


class Narrator:
    """Tells one Task's Steps in order. Of several calls in one reply, each is told just before its result."""

    def __init__(self) -> None:
        self._calls: list[Data] = []

    def tell(self, kind: str, data: Data) -> list[Line]:
        if kind == "reply":
            self._calls = list(data.get("calls") or [])
            return [*_reply(data), *self._next_call()]
        if kind == "result":
            return [*_result(data), *self._next_call()]
        return [_SINGLE[kind](data) if kind in _SINGLE else Line(Tone.QUIET, kind, aside=_compact(data))]

    def _next_call(self) -> list[Line]:
        call = self._calls.pop(0) if self._calls else None
        # The Step that follows one of these two tells it better.
        return [_call(call)] if call and call["name"] not in ("ask", "wait") else []


def passed(ending: Data) -> bool:
    return ending.get("exit_code") == 0 and not ending.get("stopped")


def verdict(ending: Data) -> str:
    """How a check or a command ended, such as "failed with exit code 1 in 2.0 s"."""
    if ending.get("stopped"):
        return f"stopped: {ending['stopped']}"
    how = "passed" if passed(ending) else f"failed with exit code {ending.get('exit_code')}"
    return f"{how} in {duration(ending.get('seconds') or 0)}"


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def price(cost: float | None) -> str:
    if cost is None:
        return "cost unknown"
    if 0 < cost < 0.0001:
        return "under $0.0001"
    return f"${cost:.4f}" if 0 < cost < 1 else f"${cost:,.2f}"


def count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"


def _reply(data: Data) -> list[Line]:
    lines = [Line(Tone.WARNING, f"Warning: {data['warning']}")] if data.get("warning") else []
    if text := (data.get("text") or "").strip():
        lines.append(Line(Tone.WORDS, text))
    if data.get("flaw"):
        lines.append(Line(Tone.WARNING, f"The model's reply could not be used ({data['flaw']})."))
    return lines


def _call(call: Data) -> Line:
    # The model chose these arguments, so any may be missing or of the wrong type.
    match call["name"], call.get("arguments") or {}:
        case "shell", {"command": str(command)}:
            return Line(Tone.ACTION, f"$ {command}")
        case "read_file", {"path": str(path)}:
            return Line(Tone.ACTION, f"Read {path}")
        case "write_file", {"path": str(path), "content": str(content)}:
            return Line(Tone.ACTION, f"Write {path} ({count(len(content.splitlines()), 'line')})", aside=content)
        case "edit_file", {"path": str(path), "old": str(old), "new": str(new)}:
            lines = list(difflib.unified_diff(old.splitlines(), new.splitlines(), lineterm="", n=1))[3:]
            return Line(Tone.ACTION, f"Edit {path}", diff="\n".join(lines))
        case "search", {"pattern": str(pattern), **rest}:
            return Line(Tone.ACTION, f"Search for {pattern}" + (f" in {rest['path']}" if rest.get("path") else ""))
        case "report", {"text": str(text)}:
            return Line(Tone.WORDS, text)
        case "finish", {"summary": str(summary)}:
            return Line(Tone.ACTION, "Finish", aside=summary)
        case name, arguments:
            return Line(Tone.ACTION, f"{name} {_compact(arguments)[:200] if arguments else ''}".strip())
    raise AssertionError("The last case matches all.")


def _result(data: Data) -> list[Line]:
    text, facts = data.get("text") or "", data.get("data") or {}
    if "exit_code" in facts:
        return [Line(Tone.OUTPUT, "", body=text)]
    if data.get("error"):
        return [Line(Tone.BAD, text)]
    if facts.get("started"):
        return [Line(Tone.OUTPUT, "It goes on in the background.")]
    return [Line(Tone.OUTPUT, "", aside=text)] if text else []


def _message(data: Data) -> Line:
    if data.get("kind") == "command":
        how = data.get("stopped") or f"exit code {data.get('exit_code')} after {duration(data.get('seconds') or 0)}"
        return Line(Tone.ACTION, f"Ended ({how}): {data.get('command')}", body=data.get("output") or "")
    if data.get("kind") == "resumed":
        return Line(Tone.QUIET, f"{data.get('sender')} resumed it.")
    if data.get("kind") == "promoted":
        return Line(Tone.QUIET, f"{data.get('sender')} promoted it, so its work is wanted.")
    if data.get("kind") == "merged":
        return Line(Tone.GOOD, f"{data.get('sender')} merged its pull request.")
    if data.get("kind") == "bot":
        return Line(Tone.QUIET, f"{data.get('sender')} (a bot) says: {data.get('text')}")
    return Line(Tone.WORDS, f"{data.get('sender')} says: {data.get('text')}")


def _check(data: Data) -> Line:
    output = data.get("output") or ""
    # A failure in these phases is no bad news: it shows that there was something to mend.
    if when := {"before": "before the change", "new tests": "with only the new tests"}.get(data.get("phase", "")):
        return Line(Tone.QUIET, f"Check {when} {verdict(data)}: {data.get('command')}", aside=output)
    title = f"Check {verdict(data)}: {data.get('command')}"
    return Line(Tone.GOOD, title, aside=output) if passed(data) else Line(Tone.BAD, title, body=output)


def _brief(data: Data) -> Line:
    at = f" at commit {data['base_commit'][:10]}" if data.get("base_commit") else ""
    return Line(Tone.QUIET, f"A Worker began{at}.", aside=data.get("text") or "")


def _base(data: Data) -> Line:
    return Line(Tone.QUIET, f"Its workspace moved to commit {data.get('base_commit', '')[:10]}.")


def _note(data: Data) -> Line:
    return Line(Tone.QUIET, f"Told the model: {data.get('text')}")


def _wait(data: Data) -> Line:
    return Line(Tone.QUESTION if data.get("waiting_for") == "person" else Tone.QUIET, data.get("reason") or "")


def _compact(data: object) -> str:
    return json.dumps(data, ensure_ascii=False)


_SINGLE = {"brief": _brief, "base": _base, "note": _note, "message": _message, "check": _check, "wait": _wait}
