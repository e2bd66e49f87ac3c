"""Writing for people: styled on a terminal, plain in a pipe. No text can bring markup or escapes of its own."""

import io
import re
import sys

from rich.console import Console
from rich.text import Text

from superagent.step_display import Line, Tone, count

_ESCAPE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")
# Control characters, the marks that reverse the order of text, and halves of surrogate pairs.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_WIDEST = 1000
_LOOKS = {
    Tone.QUIET: ("·", "dim"),
    Tone.WORDS: ("»", ""),
    Tone.ACTION: ("•", "cyan"),
    Tone.OUTPUT: (" ", "dim"),
    Tone.GOOD: ("✓", "green"),
    Tone.BAD: ("✗", "red"),
    Tone.WARNING: ("!", "bold yellow"),
    Tone.QUESTION: ("?", "bold magenta"),
}


def harmless(text: str) -> str:
    return _CONTROL.sub("\ufffd", re.sub(r"\r\n?", "\n", _ESCAPE.sub("", text)))


def one_line(text: str) -> str:
    return " ".join(harmless(text).split())


class Screen:
    def __init__(self, *, stderr: bool = False) -> None:
        stream = sys.stderr if stderr else sys.stdout
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
        self.console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)

    def say(self, text: str = "", style: str = "", *, lead: str = "", wrap: bool = True) -> None:
        """Write text after `lead`, and line its later lines up with the first. What people copy must not `wrap`."""
        whole = Text(harmless(text).expandtabs(4))
        if wrap and self.console.is_terminal:
            rows = whole.wrap(self.console, max(self.console.width - len(lead), 20))
        else:
            rows = whole.split(allow_blank=True)
        lines = [((" " * len(lead) if n else lead) + row.plain).rstrip() for n, row in enumerate(rows)]
        self.console.print(Text("\n".join(lines), style), soft_wrap=True)

    def excerpt(self, text: str, most: int, *, end: bool, indent: int = 4, diff: bool = False) -> None:
        """Write the start or the end of some output, and say how much is left out."""
        lines = harmless(text).strip("\n").rstrip().splitlines()
        lead, hidden = " " * indent, len(lines) - most
        if hidden > 1 and end:
            self.say(f"… {count(hidden, 'earlier line')}", "dim italic", lead=lead)
        for line in lines if hidden <= 1 else lines[-most:] if end else lines[:most]:
            style = {"+": "green", "-": "red"}.get(line[:1], "dim") if diff else "dim"
            self.say(_cut(line, _WIDEST), style, lead=lead)
        if hidden > 1 and not end:
            self.say(f"… {count(hidden, 'more line')}", "dim italic", lead=lead)

    def tell(self, line: Line) -> None:
        mark, style = _LOOKS[line.tone]
        if line.title:
            rows = line.title.strip().splitlines()
            most = {Tone.QUESTION: 1000, Tone.WORDS: 40}.get(line.tone, 6)
            title = "\n".join(rows[:most]) + (" …" if len(rows) > most else "")
            self.say(_cut(title, most * 200), style, lead=f"{mark} ")
        self.excerpt(line.diff, 12, end=False, diff=True)
        self.excerpt(line.body, 8, end=True)


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}…"
