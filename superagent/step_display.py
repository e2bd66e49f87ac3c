"""Steps in words, for the terminal and the console. All of it is untrusted text, which each escapes in its own way."""

import difflib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

Data = Mapping[str, Any]

# The runs that the evidence may hold for a check, each with its name for people.
RUNS = {
    "before": "before",
    "new_tests_on_base": "with only the new tests",
    "after": "after",
    "with_old_tests": "with the old tests",
}


# The console puts Django's gettext here. The terminal loads no Django, and stays in English.
translate: Callable[[str], str] = str


def _(text: str) -> str:
    return translate(text)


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
        return _("stopped: {why}").format(why=ending["stopped"])
    how = _("passed in {time}") if passed(ending) else _("failed with exit code {code} in {time}")
    return how.format(code=ending.get("exit_code"), time=duration(ending.get("seconds") or 0))


def duration(seconds: float) -> str:
    if seconds < 60:
        return _("{seconds} s").format(seconds=f"{seconds:.1f}")
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return _("{minutes} min {seconds} s").format(minutes=minutes, seconds=rest)
    return _("{hours} h {minutes} min").format(hours=minutes // 60, minutes=minutes % 60)


def price(cost: float | None) -> str:
    if cost is None:
        return "cost unknown"
    if 0 < cost < 0.0001:
        return _("under $0.0001")
    return f"${cost:.4f}" if 0 < cost < 1 else f"${cost:,.2f}"


def count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"


def _reply(data: Data) -> list[Line]:
    lines = [Line(Tone.WARNING, _("Warning: {text}").format(text=data["warning"]))] if data.get("warning") else []
    if text := (data.get("text") or "").strip():
        lines.append(Line(Tone.WORDS, text))
    if data.get("flaw"):
        lines.append(Line(Tone.WARNING, _("The model's reply could not be used ({flaw}).").format(flaw=data["flaw"])))
    return lines


def _call(call: Data) -> Line:
    # The model chose these arguments, so any may be missing or of the wrong type.
    match call["name"], call.get("arguments") or {}:
        case "shell", {"command": str(command)}:
            return Line(Tone.ACTION, f"$ {command}")
        case "read_file", {"path": str(path)}:
            return Line(Tone.ACTION, _("Read {path}").format(path=path))
        case "write_file", {"path": str(path), "content": str(content)}:
            size = len(content.splitlines())
            title = _("Write {path} (1 line)") if size == 1 else _("Write {path} ({size} lines)")
            return Line(Tone.ACTION, title.format(path=path, size=f"{size:,}"), aside=content)
        case "edit_file", {"path": str(path), "old": str(old), "new": str(new)}:
            lines = list(difflib.unified_diff(old.splitlines(), new.splitlines(), lineterm="", n=1))[3:]
            return Line(Tone.ACTION, _("Edit {path}").format(path=path), diff="\n".join(lines))
        case "search", {"pattern": str(pattern), **rest}:
            title = _("Search for {pattern} in {path}") if rest.get("path") else _("Search for {pattern}")
            return Line(Tone.ACTION, title.format(pattern=pattern, path=rest.get("path")))
        case "report", {"text": str(text)}:
            return Line(Tone.WORDS, text)
        case "finish", {"summary": str(summary)}:
            return Line(Tone.ACTION, _("Finish"), aside=summary)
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
        return [Line(Tone.OUTPUT, _("It goes on in the background."))]
    return [Line(Tone.OUTPUT, "", aside=text)] if text else []


def _message(data: Data) -> Line:
    if data.get("kind") == "command":
        how = data.get("stopped") or _("exit code {code} after {time}").format(
            code=data.get("exit_code"), time=duration(data.get("seconds") or 0)
        )
        title = _("Ended ({how}): {command}").format(how=how, command=data.get("command"))
        return Line(Tone.ACTION, title, body=data.get("output") or "")
    said = {"sender": data.get("sender"), "text": data.get("text")}
    if data.get("kind") == "resumed":
        return Line(Tone.QUIET, _("{sender} resumed it.").format(**said))
    if data.get("kind") == "promoted":
        return Line(Tone.QUIET, _("{sender} promoted it, so its work is wanted.").format(**said))
    if data.get("kind") == "merged":
        return Line(Tone.GOOD, _("{sender} merged its pull request.").format(**said))
    if data.get("kind") == "children":
        ended = data.get("ended") or []
        title = _("Parts ended: {names}").format(names=", ".join(node["id"] for node in ended[:20]))
        body = "\n".join(f"{node['id']} ({node['state']}): {node['summary']}" for node in ended)
        return Line(Tone.WARNING if data.get("failed") else Tone.GOOD, title, aside=body)
    if data.get("kind") == "nudge":
        return Line(Tone.WARNING, _("The Watchdog says: {text}").format(**said))
    if data.get("kind") == "bot":
        return Line(Tone.QUIET, _("{sender} (a bot) says: {text}").format(**said))
    return Line(Tone.WORDS, _("{sender} says: {text}").format(**said))


def _check(data: Data) -> Line:
    output = data.get("output") or ""
    # A failure in these phases is no bad news: it shows that there was something to mend.
    early = {
        "before": _("Check before the change {verdict}: {command}"),
        "new tests": _("Check with only the new tests {verdict}: {command}"),
    }.get(data.get("phase", ""))
    old = data.get("phase") == "old tests" and _("Check with the old tests {verdict}: {command}")
    title = (early or old or _("Check {verdict}: {command}")).format(verdict=verdict(data), command=data.get("command"))
    if early:
        return Line(Tone.QUIET, title, aside=output)
    return Line(Tone.GOOD, title, aside=output) if passed(data) else Line(Tone.BAD, title, body=output)


def _brief(data: Data) -> Line:
    commit = (data.get("base_commit") or "")[:10]
    title = _("A Worker began at commit {commit}.") if commit else _("A Worker began.")
    return Line(Tone.QUIET, title.format(commit=commit), aside=data.get("text") or "")


def _base(data: Data) -> Line:
    return Line(
        Tone.QUIET, _("Its workspace moved to commit {commit}.").format(commit=data.get("base_commit", "")[:10])
    )


def _roll_back(data: Data) -> Line:
    title = _("{by} rolled it back to step {step}.").format(by=data.get("by"), step=data.get("step"))
    return Line(Tone.WARNING, f"{title} {data.get('reason')}".strip())


def _fold(data: Data) -> Line:
    if not data.get("through"):
        return Line(Tone.QUIET, _("Text that was too long for the model was cut short for it."))
    title = _("Steps up to {step} were folded out of the model's window.").format(step=data["through"])
    return Line(Tone.QUIET, title, aside=data.get("summary") or "")


def _note(data: Data) -> Line:
    if data.get("cause") == "refused_reasoning":
        title = _("The provider no longer accepts the model's earlier reasoning, so it goes on without that.")
        return Line(Tone.QUIET, title, aside=data.get("reason") or "")
    if data.get("cause") == "refused_images":
        return Line(Tone.WARNING, _("The model's server refused its images."), aside=data.get("reason") or "")
    if data.get("cause") == "window":
        title = _("{model} refused a request as too long, so it is now sent at most {window:,} tokens.")
        return Line(Tone.QUIET, title.format(model=data["model"], window=data["window"]))
    if not data.get("text"):
        return Line(Tone.QUIET, _("Its children left no files to merge."))
    return Line(Tone.QUIET, _("Told the model: {text}").format(text=data.get("text")))


def _wait(data: Data) -> Line:
    return Line(Tone.QUESTION if data.get("waiting_for") == "person" else Tone.QUIET, data.get("reason") or "")


def _compact(data: object) -> str:
    return json.dumps(data, ensure_ascii=False)


_SINGLE = {
    "brief": _brief,
    "base": _base,
    "roll_back": _roll_back,
    "fold": _fold,
    "note": _note,
    "message": _message,
    "check": _check,
    "wait": _wait,
}
