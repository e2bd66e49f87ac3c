"""Saves a Task's files on the caller's machine. A model chose the file names, so they are untrusted."""

import contextlib
import io
import stat
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from superagent.cli.client import Client, Json, task_route

OUTPUT = Path("superagent-output")


@dataclass(frozen=True)
class File:
    name: str
    content: bytes
    executable: bool = False


def fetch(client: Client, task_id: str) -> Iterator[File]:
    seen = set()
    for artifact in results(client, task_id):
        for file in _unpack(artifact, client.download(task_id, artifact["id"])):
            # An archive repeats the files that are also separate artifacts.
            if file.name not in seen:
                seen.add(file.name)
                yield file


def results(client: Client, task_id: str) -> list[Json]:
    """List the artifacts that the Task made, without the attachments that people sent to it."""
    return [
        each for each in client.each(task_route(task_id, "artifacts")) if each["kind"] in ("file", "archive", "diff")
    ]


def _unpack(artifact: Json, content: bytes) -> Iterator[File]:
    if artifact["kind"] != "archive":
        yield File(artifact["name"], content, artifact["executable"])
        return
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for member in archive.infolist():
            mode = member.external_attr >> 16
            if not (member.is_dir() or stat.S_ISLNK(mode)):
                yield File(member.filename, archive.read(member), bool(mode & stat.S_IXUSR))


def save(file: File, folder: Path) -> str:
    """Write a regular file under the folder. Return the reason if it was not saved, and otherwise nothing."""
    name = PurePosixPath(file.name)
    target = folder / name
    try:
        if name.is_absolute() or ".." in name.parts or folder.resolve() not in target.resolve().parents:
            return "its path leads outside the folder"
        # Git runs programs that are named in a .git folder's config, even when only a shell prompt calls it.
        if ".git" in (part.lower() for part in name.parts):
            return "it is in a .git folder"
        target.parent.mkdir(parents=True, exist_ok=True)
        # Never overwrite: the caller may have edited a file that an earlier download saved.
        with contextlib.suppress(FileNotFoundError):
            return "" if target.read_bytes() == file.content else "a different file is already there"
        target.touch(0o777 if file.executable else 0o666, exist_ok=False)
        target.write_bytes(file.content)
    except (OSError, ValueError) as error:
        return getattr(error, "strerror", None) or str(error)
    return ""
