"""Text edits that preserve what a model cannot see: byte order marks, line endings and bytes that are not UTF-8."""

import os
import re

from .errors import Failure

BOM = "\ufeff"

_UNDECODED = re.compile("[\udc80-\udcff]")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_ONLY_ASCII = "The file is not UTF-8, so only ASCII can be put in it here; use iconv in the shell."


def as_shown(text: str) -> str:
    """Return the text as a model sees it: the same length, with U+FFFD for each byte that is not UTF-8."""
    return _UNDECODED.sub("\ufffd", text)


def rewrite(old: str, new: str) -> str:
    """Return `new` with the byte order mark, the line endings and the undecoded bytes of `old`."""
    if old.startswith(BOM):
        return BOM + rewrite(old[1:], new.removeprefix(BOM))
    legacy, crlf, lines = bool(_UNDECODED.search(old)), old.count("\r\n"), old.count("\n")
    if not legacy and not crlf:
        return new
    new, usual = new.replace("\r\n", "\n"), "\r\n" if 2 * crlf > lines else "\n"
    if not legacy and crlf == lines:
        return new.replace("\n", usual)

    import difflib  # Imported late, so that sandboxes start faster.

    had, wanted, parts = _LINE.findall(old), _LINE.findall(new), []
    shown = [as_shown(line).replace("\r\n", "\n") for line in had]
    for change, start, end, first, last in difflib.SequenceMatcher(None, shown, wanted).get_opcodes():
        was, text = "".join(had[start:end]), "".join(wanted[first:last])
        ending = ("\r\n" if was.endswith("\r\n") else "\n") if was.endswith("\n") else usual
        parts.append(
            was if change == "equal" else (_with_bytes_of(was, text) if legacy else text).replace("\n", ending)
        )
    return "".join(parts)


def _with_bytes_of(old: str, new: str) -> str:
    """Restore the original bytes in changed lines of an unknown encoding. New non-ASCII text is refused."""
    had = _NOT_ASCII.findall(old)
    if not new.isascii() and _NOT_ASCII.findall(new) != [as_shown(run) for run in had]:
        raise Failure("input", _ONLY_ASCII)
    return _NOT_ASCII.sub(lambda _: had.pop(0), new)


def replace(text: str, old: str, new: str, replace_all: bool = False) -> tuple[str, list[int]]:
    """Return the edited text, and the lines at which it changed."""
    old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    if not old:
        raise Failure("input", "`old` is empty; use write_file to make a file.")
    if old == new:
        raise Failure("input", "`old` and `new` are the same.")
    shown = as_shown(text)
    legacy = shown != text

    # Only the part that differs is written, so the lines quoted around it keep their own endings and bytes.
    before = len(os.path.commonprefix([old, new]))  # noqa: RUF071
    after = len(os.path.commonprefix([old[before:][::-1], new[before:][::-1]]))  # noqa: RUF071
    parts = old[:before], old[before : len(old) - after], old[len(old) - after :]
    pattern = "{}({}){}".format(*(_pattern(part, legacy) for part in parts))
    # To be unique, a match must not overlap another either.
    matches = list(re.finditer(pattern if replace_all else f"(?={pattern})", shown))
    if not matches:
        raise Failure("input", f"`old` was not found.{_nearest(shown, old)}")
    if len(matches) > 1 and not replace_all:
        lines = ", ".join(str(_line_at(shown, match.start())) for match in matches[:10])
        raise Failure("input", f"`old` occurs {len(matches)} times (lines {lines}); quote more, or set replace_all.")

    inserted = new[before : len(new) - after]
    if legacy and not inserted.isascii():
        raise Failure("input", _ONLY_ASCII)
    pieces: list[str] = []
    places, done, line, line_end = [], 0, 1, -1
    for start, end in (match.span(1) for match in matches):
        if line_end < start:
            line_end = found if (found := shown.find("\n", start)) >= 0 else len(shown)
            ending = shown.rfind("\n", 0, line_end + 1)  # A last line with no ending takes the one before.
        is_crlf = ending > 0 and shown[ending - 1] == "\r"
        pieces += text[done:start], inserted.replace("\n", "\r\n") if is_crlf else inserted
        places.append(line := line + shown.count("\n", done, start))
        line, done = line + inserted.count("\n"), end
    return "".join(pieces) + text[done:], places


def _pattern(passage: str, legacy: bool) -> str:
    def one(character: str) -> str:
        if character == "\n":
            return r"(?:\r\n|(?<!\r)\n)"
        return f"[{character}\ufffd]" if legacy and not character.isascii() else re.escape(character)

    return "".join(map(one, passage))


def _line_at(text: str, index: int) -> int:
    return text.count("\n", 0, index) + 1


def _nearest(text: str, old: str) -> str:
    import difflib  # Imported late, so that sandboxes start faster.

    lines, wanted = text.replace("\r\n", "\n").split("\n"), old.split("\n")
    anchor = max(wanted, key=lambda line: len(line.strip()))
    stripped = [line.strip()[:300] for line in lines[:20_000]]
    for best in difflib.get_close_matches(anchor.strip()[:300], stripped, n=1, cutoff=0.3):
        start = max(stripped.index(best) - wanted.index(anchor), 0)
        return f" The nearest match, at line {start + 1}, is:\n" + "\n".join(lines[start : start + len(wanted)])[:2000]
    return ""
