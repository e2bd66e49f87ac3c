"""The file tools."""

import binascii
import codecs
import os
import re
from pathlib import Path

from . import edits
from .children import Child
from .failures import Failure

FILE_BYTES = 10_000_000
PAGE_CHARACTERS = 30_000
LINE_CHARACTERS = 2_000
SEARCH_SECONDS = 30

_UTF_16 = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_IMAGE = re.compile(rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", re.DOTALL)


def _locate(path: str, confined: bool) -> Path:
    """In a sandbox, the tools see what commands see. With none, they are confined to the workspace."""
    real = Path(os.path.realpath(path))
    if confined and not real.is_relative_to(Path.cwd()):
        raise Failure("permission", f"{path} is outside the workspace.")
    # A pipe or a device could block for ever.
    if real.exists() and not (real.is_file() or real.is_dir()):
        raise Failure("input", f"{path} is not a regular file.")
    return real


def _load(file: Path, path: str) -> bytes:
    if (size := file.stat().st_size) > FILE_BYTES:
        raise Failure("input", f"{path} has {size:,} bytes, and the limit is {FILE_BYTES:,}; use the shell for it.")
    return file.read_bytes()


def _decode(data: bytes, path: str) -> tuple[str, str]:
    """Return a file's text and codec, such that encoding the text gives back every byte."""
    codec = _UTF_16.get(data[:2], "utf-8")
    text = data.decode(codec, "surrogateescape")
    if "\0" in text:
        raise Failure("input", f"{path} is a binary file of {len(data):,} bytes.")
    return text, codec


def read(path: str, offset: int, limit: int, confined: bool) -> dict[str, str]:
    file = _locate(path, confined)
    if file.is_dir():
        names = sorted(f"{entry.name}/" if entry.is_dir() else entry.name for entry in file.iterdir())
        return {"text": f"{path} is a folder with {len(names)} entries:\n" + "\n".join(names)[:PAGE_CHARACTERS]}
    if _IMAGE.match(data := _load(file, path)):
        return {"text": f"{path} is an image.", "image": binascii.b2a_base64(data, newline=False).decode()}
    text = edits.as_shown(_decode(data, path)[0]).removeprefix("\ufeff").replace("\r\n", "\n")
    if not text:
        return {"text": f"[{path} is empty]"}
    lines = re.findall(r"[^\n]*\n|[^\n]+", text)
    if offset > len(lines):
        raise Failure("input", f"{path} has only {len(lines)} lines.")
    page, room = [], PAGE_CHARACTERS
    for line in lines[offset - 1 : offset - 1 + limit]:
        shown = line if len(line) <= LINE_CHARACTERS else f"{line[:LINE_CHARACTERS]}[… line cut …]\n"
        if (room := room - len(shown)) < 0:
            break
        page.append(shown)
    if len(page) < len(lines):
        page.insert(0, f"[lines {offset} to {offset + len(page) - 1} of {len(lines)}]\n")
    return {"text": "".join(page)}


def write(path: str, content: str, confined: bool) -> dict[str, str]:
    data = content.encode()
    if len(data) > FILE_BYTES:
        raise Failure("input", f"The content has {len(data):,} bytes, and the limit is {FILE_BYTES:,}.")
    file = _locate(path, confined)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(data)
    return {"text": f"Wrote {len(data):,} bytes to {path}."}


def place(path: str, content: str, confined: bool) -> dict[str, str]:
    """Write a file that someone sent, given in base64."""
    file = _locate(path, confined)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(binascii.a2b_base64(content))
    return {}


def edit(path: str, old: str, new: str, confined: bool) -> dict[str, str]:
    file = _locate(path, confined)
    text, codec = _decode(_load(file, path), path)
    edited, line = edits.replace_once(text, old, new)
    file.write_bytes(edited.encode(codec, "surrogateescape"))
    return {"text": f"Edited {path} at line {line}."}


def search(pattern: str, path: str, programs: str, confined: bool) -> dict[str, str]:
    target, here = _locate(path, confined), Path.cwd()
    target.stat()
    folder = here if target.is_relative_to(here) else target if target.is_dir() else target.parent
    # What is ignored is passed over, unless it was asked for by name.
    ignored = "--exclude-standard" if target == here else "--no-exclude-standard"
    git = ["git", "-C", str(folder), "--git-dir", os.devnull, "--literal-pathspecs", "-c", "core.quotePath=false"]
    argv = [*git, "grep", "--no-index", ignored, "-nIP", "-e", pattern, "--", str(target.relative_to(folder))]
    ending = Child(argv, {"PATH": programs, "LANG": "C.UTF-8"}).finish(SEARCH_SECONDS)
    output = str(ending["output"])
    if ending["exit_code"] not in (0, 1):
        raise Failure("input", f"The search failed: {ending['stopped'] or output.strip()}")
    return {"text": "\n".join(line[:300] for line in output.splitlines()) or "No matches."}
