"""Renders a program's output as a terminal would show it, so that a progress bar leaves only its last frame."""

import codecs
import re

# How far up the cursor can go, and how long a line can grow before it is final.
ROWS = 200
COLUMNS = 20_000

_COLOUR = re.compile(r"\x1b\[[0-9;:]*m")
# A string such as a title or a link ends at a line break too, so that a stray escape cannot hide what follows.
_CONTROL = re.compile(
    r"([\r\x08\x07]|\x1b\[[0-?]*[ -/]*[@-~]|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?|\x1b[ -/]*[0-~]?)"
)
_UNFINISHED = re.compile(r"\x1b(?:\[[0-?]*[ -/]*|[\]PX^_][^\x07\x1b\n]*\x1b?|[ -/]*)\Z")


class Terminal:
    """A screen that never wraps lines. Clearing it keeps what it showed, as scrollback does."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unfinished = ""
        self._lines = [""]
        self._row = self._column = 0
        self._saved = 0, 0
        self._final: list[str] = []

    @property
    def screen(self) -> str:
        """The text that later output can still change."""
        return "\n".join(self._lines) + self._decoder.getstate()[0].decode(errors="replace")

    def feed(self, data: bytes) -> str:
        """Take more output, and return the text that has left the screen."""
        text, self._unfinished = self._unfinished + self._decoder.decode(data), ""
        if "\x1b" in text:
            if unfinished := _UNFINISHED.search(text, max(len(text) - COLUMNS, 0)):
                text, self._unfinished = text[: unfinished.start()], unfinished[0]
            text = _COLOUR.sub("", text)
        has_controls = any(control in text for control in "\r\x08\x07\x1b")
        for number, part in enumerate(_CONTROL.split(text.replace("\r\n", "\n")) if has_controls else [text]):
            if number % 2:
                self._obey(part)
            elif part:
                self._write(part)
        final, self._final = "".join(self._final), []
        return final

    def _write(self, text: str) -> None:
        # Plain output is one block, however many lines it has.
        first, *rest = text.split("\n", 1 if self._row == len(self._lines) - 1 else len(self._lines) - self._row)
        self._overwrite(first)
        for line in rest:
            self._row, self._column = self._row + 1, 0
            if self._row < len(self._lines):
                self._overwrite(line)
            else:
                self._lines += line.rsplit("\n", ROWS + 1)
                self._row, self._column = len(self._lines) - 1, len(self._lines[-1])
        self._scroll(len(self._lines) - ROWS)
        if self._column > COLUMNS:
            self._scroll(self._row)
            self._final.append(self._lines[0])
            self._lines[0], self._column = "", 0

    def _overwrite(self, text: str) -> None:
        if text:
            line, start, self._column = self._lines[self._row], self._column, self._column + len(text)
            self._lines[self._row] = line[:start].ljust(start) + text + line[self._column :]

    def _scroll(self, rows: int) -> None:
        if rows > 0:
            self._final += "\n".join(self._lines[:rows]), "\n"
            del self._lines[:rows]
            self._row, self._saved = max(self._row - rows, 0), (max(self._saved[0] - rows, 0), self._saved[1])

    def _obey(self, control: str) -> None:
        if control == "\r":
            self._column = 0
        elif control == "\b":
            self._column = max(self._column - 1, 0)
        elif control in ("\x1b7", "\x1b[s"):
            self._saved = self._row, self._column
        elif control in ("\x1b8", "\x1b[u"):
            self._move(*self._saved)
        elif control == "\x1bM":
            self._move(self._row - 1, self._column)
        elif control == "\x1bc":
            self._start_below()
        elif found := re.fullmatch(r"\x1b\[(\d{0,5})(?:;\d*)?([A-HJKf])", control):
            self._obey_sequence(found[2], int(found[1] or 0))

    def _obey_sequence(self, letter: str, number: int) -> None:
        row, column, steps = self._row, self._column, number or 1
        if letter == "K":
            line = self._lines[row]
            self._lines[row] = {0: line[:column], 1: (" " * (column + 1) + line[column + 1 :]).rstrip()}.get(number, "")
        elif letter == "J" and not number:
            self._lines[row:] = [self._lines[row][:column]]
        elif letter in "JHf":
            self._start_below()
        elif letter in "ABEF":
            self._move(row + (steps if letter in "BE" else -steps), column if letter in "AB" else 0)
        else:
            self._move(row, {"C": column + steps, "D": column - steps, "G": steps - 1}[letter])

    def _move(self, row: int, column: int) -> None:
        self._row, self._column = min(max(row, 0), len(self._lines)), min(max(column, 0), COLUMNS)
        if self._row == len(self._lines):
            self._lines.append("")
            self._scroll(len(self._lines) - ROWS)

    def _start_below(self) -> None:
        if self._lines[-1]:
            self._lines.append("")
        self._scroll(len(self._lines) - 1)
        self._row = self._column = 0
