"""Prints text, styled on a terminal and plain in a pipe. Markup and escapes in the text have no effect."""

import io
import sys

from rich.console import Console
from rich.text import Text

from superagent.cli.text import sanitize
from superagent.step_display import Line, Tone, count

_MAX_LINE_LENGTH = 1000
_MARKS = {
    Tone.QUIET: ("·", "dim"),
    Tone.WORDS: ("»", ""),
    Tone.ACTION: ("•", "cyan"),
    Tone.OUTPUT: (" ", "dim"),
    Tone.GOOD: ("✓", "green"),
    Tone.BAD: ("✗", "red"),
    Tone.WARNING: ("!", "bold yellow"),
    Tone.QUESTION: ("?", "bold magenta"),
}


class Screen:
    def __init__(self, *, stderr: bool = False) -> None:
        stream = sys.stderr if stderr else sys.stdout
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
        self.console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)

    def print(self, text: str = "", style: str = "", *, lead: str = "", wrap: bool = True) -> None:
        """Print text after `lead`, and align later lines with the first. Turn `wrap` off for text to be copied."""
        whole = Text(sanitize(text).expandtabs(4))
        if wrap and self.console.is_terminal:
            rows = whole.wrap(self.console, max(self.console.width - len(lead), 20))
        else:
            rows = whole.split(allow_blank=True)
        lines = [((" " * len(lead) if n else lead) + row.plain).rstrip() for n, row in enumerate(rows)]
        self.console.print(Text("\n".join(lines), style), soft_wrap=True)

    def head(self, text: str, most: int, *, indent: int = 4, diff: bool = False) -> None:
        """Print the first lines of some output, and say how many are left out."""
        lines, hidden = _lines(text, most)
        for line in lines[: len(lines) - hidden]:
            style = {"+": "green", "-": "red"}.get(line[:1], "dim") if diff else "dim"
            self.print(_cut(line, _MAX_LINE_LENGTH), style, lead=" " * indent)
        if hidden:
            self.print(f"… {count(hidden, 'more line')}", "dim italic", lead=" " * indent)

    def tail(self, text: str, most: int) -> None:
        """Print the last lines of some output, and say how many are left out."""
        lines, hidden = _lines(text, most)
        if hidden:
            self.print(f"… {count(hidden, 'earlier line')}", "dim italic", lead="    ")
        for line in lines[hidden:]:
            self.print(_cut(line, _MAX_LINE_LENGTH), "dim", lead="    ")

    def tell(self, line: Line) -> None:
        mark, style = _MARKS[line.tone]
        if line.title:
            rows = line.title.strip().splitlines()
            most = {Tone.QUESTION: 1000, Tone.WORDS: 40}.get(line.tone, 6)
            title = "\n".join(rows[:most]) + (" …" if len(rows) > most else "")
            self.print(_cut(title, most * 200), style, lead=f"{mark} ")
        self.head(line.diff, 12, diff=True)
        self.tail(line.body, 8)


def _lines(text: str, most: int) -> tuple[list[str], int]:
    """Return the lines and how many to hide. A single extra line is shown, as the note would be no shorter."""
    lines = sanitize(text).strip("\n").rstrip().splitlines()
    return lines, len(lines) - most if len(lines) > most + 1 else 0


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}…"
