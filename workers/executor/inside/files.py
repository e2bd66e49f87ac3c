"""The file tools."""

import binascii
import os
import re
import shlex
from contextlib import suppress
from pathlib import Path

from . import edits
from .children import Child
from .errors import Failure

FILE_BYTES = 10_000_000
PAGE_CHARACTERS = 30_000
LINE_CHARACTERS = 2_000
SEARCH_SECONDS = 30

_WIDE = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
# Git on the Task's own .git. It only lists paths, and these settings stop its config from running any program.
_TASK_GIT = ["git", "--git-dir=.git", "--work-tree=.", "-c", "core.fsmonitor=false"]
_NO_FETCHING = {"GIT_ALLOW_PROTOCOL": ""}
_IMAGE = re.compile(rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", re.DOTALL)


def _locate(path: str, confined: bool) -> Path:
    """Resolve a path. With no sandbox, `confined` is set and paths outside the workspace are refused."""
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
    codec = next((codec for codec in _WIDE if data.startswith(edits.BOM.encode(codec))), "utf-8")
    with suppress(UnicodeDecodeError):
        if "\0" not in (text := data.decode(codec, "surrogateescape" if codec == "utf-8" else "strict")):
            return text, codec
    raise Failure("input", f"{path} is a binary file of {len(data):,} bytes.")


def _name(real: Path) -> str:
    return str(real.relative_to(Path.cwd()) if real.is_relative_to(Path.cwd()) else real)


def _run(argv: list[str]) -> dict[str, object]:
    return Child(argv, {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", **_NO_FETCHING}).finish(SEARCH_SECONDS)


def _is_ignored(file: Path) -> bool:
    if not (file.is_relative_to(Path.cwd()) and Path(".git").is_dir()):
        return False
    found = _run([*_TASK_GIT, "check-ignore", "-v", f"./{_name(file)}"])
    # A rule with `!` keeps the file. What `setup` made is excluded by its exact path, and is delivered once it changes.
    return found["exit_code"] == 0 and not re.match(r"[^\t]*?:\d+:!|\.git/info/exclude:\d+:/", str(found["output"]))


def resolve(path: str, confined: bool) -> dict[str, str]:
    """Return the real path: relative if it is in the workspace, and with a trailing slash for a folder."""
    real = _locate(path, confined)
    return {"path": _name(real).rstrip("/") + "/" * real.is_dir()}


def read(path: str, offset: int, limit: int, confined: bool) -> dict[str, str]:
    file = _locate(path, confined)
    if file.is_dir():
        names = sorted(f"{entry.name}/" if entry.is_dir() else entry.name for entry in file.iterdir())
        return {"text": f"{path} is a folder with {len(names)} entries:\n" + "\n".join(names)[:PAGE_CHARACTERS]}
    if _IMAGE.match(data := _load(file, path)):
        return {"text": f"{path} is an image.", "image": binascii.b2a_base64(data, newline=False).decode()}
    text = edits.as_shown(_decode(data, path)[0]).removeprefix(edits.BOM).replace("\r\n", "\n")
    if not text:
        return {"text": f"[{path} is empty]"}
    lines = re.findall(r"[^\n]*\n|[^\n]+", text)
    if offset > len(lines):
        raise Failure("input", f"{path} has only {len(lines)} lines.")
    page, remaining = [], PAGE_CHARACTERS
    for line in lines[offset - 1 : offset - 1 + limit]:
        shown = line if len(line) <= LINE_CHARACTERS else f"{line[:LINE_CHARACTERS]}[… line cut …]\n"
        if (remaining := remaining - len(shown)) < 0:
            break
        page.append(shown)
    if len(page) < len(lines):
        page.insert(0, f"[lines {offset} to {offset + len(page) - 1} of {len(lines)}]\n")
    return {"text": "".join(page)}


def write(path: str, content: str, confined: bool) -> dict[str, object]:
    """Write a file. An existing text file keeps its encoding, byte order mark and line endings."""
    if (size := len(content.encode())) > FILE_BYTES:
        raise Failure("input", f"The content has {size:,} bytes, and the limit is {FILE_BYTES:,}.")
    file = _locate(path, confined)
    try:
        old, codec = _decode(_load(file, path), path)
    except (FileNotFoundError, Failure):
        old, codec = "", "utf-8"
    data = edits.rewrite(old, content).encode(codec, "surrogateescape")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(data)
    kept = ", in the encoding and line endings that it had" * (data != content.encode())
    return _written(f"Wrote {len(data):,} bytes to {path}{kept}.", file)


def _written(text: str, file: Path) -> dict[str, object]:
    return {"text": text, "ignored": [_name(file)]} if _is_ignored(file) else {"text": text}


def place(path: str, content: str, confined: bool) -> dict[str, str]:
    """Write an attachment, given in base64."""
    file = _locate(path, confined)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(binascii.a2b_base64(content))
    return {}


def edit(path: str, old: str, new: str, confined: bool) -> dict[str, object]:
    file = _locate(path, confined)
    text, codec = _decode(_load(file, path), path)
    edited, line = edits.replace_once(text, old, new)
    file.write_bytes(edited.encode(codec, "surrogateescape"))
    return _written(f"Edited {path} at line {line}.", file)


def search(pattern: str, path: str, confined: bool) -> dict[str, object]:
    """Return the lines that match, and for each the path of its file."""
    target, here = _locate(path, confined), Path.cwd()
    target.stat()
    folder = here if target.is_relative_to(here) else target if target.is_dir() else target.parent
    git = ["git", "-C", str(folder), "--git-dir", os.devnull, "--literal-pathspecs"]
    grep = [*git, "grep", "--no-index", "-znIP", "-e", pattern]
    # Skip ignored files, unless they are tracked or the path names them.
    ignored = "--exclude-standard" if target == here else "--no-exclude-standard"
    ending = _run([*grep, ignored, "--", str(target.relative_to(folder))])
    if ending["exit_code"] not in (0, 1):
        raise Failure("input", f"The search failed: {ending['stopped'] or str(ending['output']).strip()}")
    output = str(ending["output"])
    if target == here and Path(".git").is_dir():
        tracked = shlex.join(
            [*_TASK_GIT, "ls-files", "-z", "--cached", "--ignored", "--exclude-per-directory=.gitignore"]
        )
        both = f"exec 2>/dev/null; {tracked} | xargs -0 -r {shlex.join(grep)} --no-exclude-standard --"
        output += str(_run(["sh", "-c", both])["output"])
    lines, paths = [], []
    # Where long output was cut, the line after the cut has lost the start of its path.
    for line in re.sub(r"(?m)^(\[… .* cut …\]\n).*\n", r"\1", output).split("\n")[:-1]:
        name, *rest = line.split("\0", 2)
        lines.append(":".join([name, *rest])[:300])
        paths.append(_name(folder / name) if rest else "")
    return {"text": "\n".join(lines) or "No matches.", "paths": paths}
