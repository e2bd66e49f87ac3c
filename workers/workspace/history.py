"""Bring an executor's mirror up to date. Only what it lacks is sent, and no pack is ever whole in memory."""

import re
import secrets
import threading
from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing
from typing import Any, Protocol

from workers.executor.protocol import CHUNK_BYTES, NO_HISTORY, Refusal
from workers.git.commands import GitFailed
from workers.git.externals import Externals
from workers.git.mirrors import Mirror
from workers.git.sources import is_local

# One Task's work is not shown to another.
_TASKS_BRANCH = re.compile(r"refs/(heads|remotes/[^/]+)/superagent[/-]")

# By mirror. Tasks that start together would each send the same history.
_sending: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)


class Ask(Protocol):
    def __call__(self, op: str, arguments: dict[str, Any], *, payload: bytes = b"") -> dict[str, Any]:
        """Send the executor a request, and wait for its result."""


def upload(ask: Ask, chunks: Iterable[bytes]) -> str:
    """Send a file in chunks of at most CHUNK_BYTES, and return its name on the executor."""
    name, offset = secrets.token_hex(8), 0
    for chunk in chunks:
        ask("upload", {"name": name, "offset": offset}, payload=chunk)
        offset += len(chunk)
    return name


def upload_bytes(ask: Ask, data: bytes) -> str:
    return upload(ask, (data[offset : offset + CHUNK_BYTES] for offset in range(0, len(data), CHUNK_BYTES)))


def send(ask: Ask, mirror: Mirror, base: str, externals: Externals, *, damaged: bool = False) -> bool:
    """Give the executor a base commit, its externals, and the branches and tags. Return whether it lacked any."""
    mirror.fetch(base)
    refs = _refs(mirror)
    owners = externals.objects | dict.fromkeys([base, *refs.values()], mirror)
    sources = {each.source: each for each in owners.values()}
    cuts = [each.folder / "shallow" for each in sources.values()]
    names: dict[str, Any] = {
        "refs": refs,
        "shallow": [c for cut in cuts if cut.exists() for c in cut.read_text().split()],
    }
    if externals.checkouts:
        is_partial = bool(externals.missing_submodules or externals.missing_files)
        names["externals"] = {base: {"checkouts": externals.checkouts, "missing": is_partial}}
    question = {"wanted": sorted(owners), "names": names, "damaged": False}
    if not ask("tips", question | {"damaged": damaged})["missing"]:
        return False
    with _sending[mirror.source]:
        for source, each in sources.items():
            part = {
                "wanted": [name for name in owners if owners[name].source == source],
                "names": None,
                "damaged": False,
            }
            try:
                _send_missing(ask, each, ask("tips", part))
            except (Refusal, GitFailed) as error:
                # Git packs damaged bytes without noticing, so the fault may be in this host's mirror.
                if getattr(error, "code", "") != NO_HISTORY:
                    each.repair()
                # The source itself may have lost a file of its history, which no Task needs.
                _send_missing(ask, each, ask("tips", part), "--missing=allow-any")
        ask("tips", question)
    return True


def _refs(mirror: Mirror) -> dict[str, str]:
    listed = mirror.git_text(
        "for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags", "refs/remotes"
    )
    refs = {line[41:]: line[:40] for line in listed.split("\n") if line and not _TASKS_BRANCH.match(line[41:])}
    if is_local(mirror.source):
        return refs
    return refs | {ref.replace("refs/heads/", "refs/remotes/origin/", 1): commit for ref, commit in refs.items()}


def _send_missing(ask: Ask, mirror: Mirror, state: dict[str, list[str]], *more: str) -> None:
    if not state["missing"]:
        return
    found = mirror.git_text("cat-file", "--batch-check=%(objectname)", stdin="\n".join(state["known"]).encode())
    common = [line for line in found.split("\n") if len(line) == 40]
    # A shallow source may have been deepened since, so this mirror can have history that the executor's lacks.
    lines = [*(f"--shallow {name}" for name in state["shallow"]), *state["missing"], *(f"^{name}" for name in common)]
    revisions = "".join(f"{line}\n" for line in lines).encode()
    # Deltas that exist are reused. Searching for more would take longer than sending the bytes.
    options = "-q", "--revs", "--delta-base-offset", "--window=0", "--stdout", *more
    with closing(mirror.stream("pack-objects", *options, stdin=revisions, size=CHUNK_BYTES // 2)) as chunks:
        pack = upload(ask, chunks)
    ask("history", {"pack": pack, "tips": state["missing"], "builds_on": common})
