"""Lock, empty and tidy the folder of a mirror, which all the processes of one host share."""

import errno
import fcntl
import hashlib
import re
import shutil
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from workers.git.commands import CHUNK_BYTES, DiskFull, GitFailed
from workers.git.repositories import Repository

# Each commit that was asked for by its hash has a ref here, which keeps it when its branch is deleted.
PINS = "refs/bases/"
# A push or a merge uses the objects of a checkpoint, which no ref reaches, within minutes of adding them.
_TIDY = ("gc.pruneExpire=2.days.ago", "gc.cruftPacks=true", "gc.bigPackThreshold=64m", "gc.packRefs=false")
MOST_PACKS = 30
MOST_LOOSE_OBJECTS = 4000
MOST_NEW_PINS = 500


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / "lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise DiskFull(folder) from error
        raise GitFailed(f"The cache {folder} cannot be written ({error}).") from error


def is_made(folder: Path) -> bool:
    return all((folder / name).exists() for name in ("info/attributes", "HEAD", "refs", "objects"))


def empty(folder: Path, *, keep: Collection[str] = ()) -> None:
    """Delete all but the lock, for which others may be waiting. Without `info`, the rest counts as half-made."""
    for part in sorted(folder.iterdir(), key=lambda part: (part.name != "info", part.name == "HEAD")):
        if part.name not in ("lock", *keep):
            _delete(part)


def empty_but_for_sound_objects(folder: Path) -> None:
    """Keep the loose objects that are sound, as running Tasks have put their checkpoints there."""
    empty(folder, keep=["objects"] if (folder / "objects").is_dir() else [])
    for part in list(folder.glob("objects/*")):
        if not (re.fullmatch("[0-9a-f]{2}", part.name) and part.is_dir()):
            _delete(part)
    for file in list(folder.glob("objects/*/*")):
        if not _is_sound(file):
            _delete(file)


def unsound_object(folder: Path) -> str:
    files = (file for file in folder.glob("objects/??/*") if not file.name.startswith("tmp_"))
    return next((f"{file.relative_to(folder)} is corrupt" for file in files if not _is_sound(file)), "")


def _delete(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _is_sound(loose_object: Path) -> bool:
    digest, inflater = hashlib.sha1(usedforsecurity=False), zlib.decompressobj()
    try:
        with loose_object.open("rb") as file:
            while data := inflater.unconsumed_tail or file.read(CHUNK_BYTES):
                digest.update(inflater.decompress(data, CHUNK_BYTES))
        digest.update(inflater.flush())
    except (OSError, zlib.error):
        return False
    is_named_right = digest.hexdigest() == loose_object.parent.name + loose_object.name
    return is_named_right and inflater.eof and not inflater.unused_data


def is_untidy(folder: Path) -> bool:
    def count(pattern: str) -> int:
        return sum(1 for _ in folder.glob(pattern))

    # Like git, judge all 256 folders of loose objects by one.
    loose, packs, pins = count("objects/17/*") * 256, count("objects/pack/*.pack"), count(f"{PINS}*")
    return loose > MOST_LOOSE_OBJECTS or packs > MOST_PACKS or pins > MOST_NEW_PINS


def tidy(folder: Path, wanted: Collection[str]) -> None:
    """Merge the small packs, and delete what neither the source's refs nor a `wanted` commit reaches."""
    mirror = Repository(folder)
    with locked(folder):
        pins = mirror.git_text("for-each-ref", "--format=%(refname)", PINS).split()
        # A pin that is still a file was made since the last time, and may be in use.
        old = [pin for pin in pins if pin.removeprefix(PINS) not in wanted and not (folder / pin).exists()]
        mirror.git("update-ref", "--stdin", stdin="".join(f"delete {pin}\n" for pin in old).encode())
        mirror.git("pack-refs", "--all")
    mirror.git("gc", "-q", GIT_CONFIG_PARAMETERS=" ".join(f"'{setting}'" for setting in _TIDY))
