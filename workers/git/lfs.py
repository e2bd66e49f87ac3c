"""Find a tree's Git LFS pointers, and download their content into a mirror, where it is kept as git blobs."""

import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import httpx2

from workers.executor.egress.destinations import Destination
from workers.executor.inside.lfs import POINTER, POINTER_BYTES
from workers.git import mirror_folders
from workers.git.commands import CHUNK_BYTES, GitFailed, config_variables
from workers.git.mirrors import Mirror
from workers.git.repositories import Repository, scratch
from workers.git.sources import LocalClone, is_local

BATCH = 100
MOST_COMMITS = 50
_MEDIA_TYPE = "application/vnd.git-lfs+json"


@dataclass(frozen=True)
class Pointer:
    oid: str
    size: int


class _Unavailable(Exception):
    """The message says why, and has no credential or signed URL."""


# Given some pointers, a store returns a way to read each one's content.
Store = Callable[[Sequence[Pointer]], Callable[[Pointer], Iterable[bytes]]]


def tracked(repository: Repository, tree: str) -> dict[str, Pointer | None]:
    """Return each file that .gitattributes gives to LFS, with its pointer, or None if git holds its content."""
    if not repository.git("grep", "-lF", "filter=lfs", tree, "--", "*.gitattributes", ok_code=1):
        return {}
    rows = (row.partition("\t") for row in repository.git_text("ls-tree", "-rzl", tree).split("\0")[:-1])
    files = {path: about.split()[2:] for about, _, path in rows if about.startswith("100")}
    # The mirror's own attributes turn every filter off, so another repository is asked.
    with scratch() as asked:
        (asked.folder / "info/attributes").unlink()
        (asked.folder / "objects/info/alternates").write_text(f"{repository.folder}/objects\n")
        asked.git("read-tree", tree)
        paths = os.fsencode("".join(f"{path}\0" for path in files))
        found = asked.git_text("check-attr", "--cached", "--stdin", "-z", "filter", stdin=paths).split("\0")
    files = {path: files[path] for path, value in zip(found[::3], found[2::3], strict=False) if value == "lfs"}
    texts = repository.read_all({blob for blob, size in files.values() if int(size) < POINTER_BYTES})
    matches = {path: POINTER.fullmatch(texts.get(blob, b"")) for path, (blob, size) in files.items() if int(size)}
    return {path: Pointer(match[1].decode(), int(match[2])) if match else None for path, match in matches.items()}


def plain_blobs(repository: Repository, base: str, tree: str, head: str) -> list[str]:
    """List the LFS files whose new content is in git itself, in a tree or in the commits from `base` to `head`."""
    before = tracked(repository, base)
    if not before and not tracked(repository, tree):
        return []
    own = ("rev-list", f"--max-count={MOST_COMMITS}", head, f"^{base}", "--not", "--branches", "--tags")
    found: set[str] = set()
    for each in [tree, *(repository.git_text(*own).split() if head else ())]:
        now, entries = tracked(repository, each), repository.entries(each)
        found |= {path for path, pointer in now.items() if not pointer and before.get(path, True)}
        # A file that .gitattributes no longer gives to LFS has its content in git as soon as it is touched.
        changed = set(repository.changed_paths(base, each)) - now.keys()
        found |= {path for path in changed if before.get(path) and path in entries and entries[path].is_file}
    return sorted(found)


def stores_of(mirror: Mirror, configured: str) -> list[Store]:
    """List where to look, in order. `configured` is the URL in a trusted .lfsconfig, if there is one."""
    stores: list[Store] = []
    remote = mirror.source
    if is_local(remote):
        clone = LocalClone(remote)
        stores.append(partial(_in_clone, clone))
        configured, remote = clone.git_text("config", "lfs.url", ok_code=1) or configured, clone.url_of("origin")
        if is_local(remote := remote.removeprefix("file://")) and Path(remote).is_dir():
            stores.append(lambda pointers: _in_clone(LocalClone(remote), pointers))
    if configured:
        stores.append(partial(_on_server, configured.rstrip("/"), mirror.git_header))
    elif url := over_http(remote, mirror.git_header):
        stores.append(partial(_on_server, f"{url.rstrip('/').removesuffix('.git')}.git/info/lfs", mirror.git_header))
    return stores


def over_http(url: str, git_header: Callable[[str], str]) -> str:
    """Return an HTTP URL as it is, and for an SSH URL, the HTTPS one if a forge channel has a token for that."""
    if url.startswith(("http://", "https://")):
        return url
    ssh = re.fullmatch(r"ssh://(?:[^@/]+@)?([\w.-]+)(?::\d+)?/(.+)|[\w.-]+@([\w.-]+):/?(.+)", url)
    same = f"https://{ssh[1] or ssh[3]}/{ssh[2] or ssh[4]}" if ssh else ""
    return same if same and git_header(same) else ""


def gather(
    mirror: Mirror, pointers: Iterable[Pointer], stores: Callable[[], list[Store]]
) -> tuple[str, dict[str, str]]:
    """Return a tree that has each content under its oid, and for each oid that it lacks, the reason."""
    wanted, folder = {pointer.oid: pointer for pointer in pointers}, mirror.folder / "lfs"
    reasons: dict[str, str] = {}
    with mirror_folders.locked(folder):
        blobs = _known(mirror, wanted)
        for store in stores() if len(blobs) < len(wanted) else ():
            lacking = [pointer for oid, pointer in wanted.items() if oid not in blobs]
            for start in range(0, len(lacking), BATCH):
                try:
                    blobs |= _download(mirror, store, lacking[start : start + BATCH], reasons)
                except _Unavailable as error:
                    reasons |= {pointer.oid: str(error) for pointer in lacking[start:]}
                    break
    rows = "".join(f"100644 blob {blob}\t{oid}\n" for oid, blob in blobs.items())
    tree = mirror.git_text("mktree", stdin=rows.encode())
    with mirror_folders.locked(mirror.folder):
        Repository(mirror.folder).git("update-ref", f"{mirror_folders.PINS}{tree}", tree)
    unknown = "no LFS server is known for its repository"
    return tree, {oid: reasons.get(oid, unknown) for oid in wanted if oid not in blobs}


def _known(mirror: Mirror, wanted: Iterable[str]) -> dict[str, str]:
    """Return the blobs of the oids that were downloaded before, and that tidying has not deleted since."""
    record = mirror.folder / "lfs/blobs"
    recorded = dict(
        re.findall(r"(?m)^(\w{64}) (\w{40})$", record.read_text(errors="replace") if record.exists() else "")
    )
    asked = "".join(f"{recorded[oid]} {oid}\n" for oid in wanted if oid in recorded)
    found = mirror.git_text("cat-file", "--batch-check=%(rest) %(objectname)", stdin=asked.encode())
    return dict(re.findall(r"(?m)^(\w{64}) (\w{40})$", found))


def _download(mirror: Mirror, store: Store, pointers: Sequence[Pointer], reasons: dict[str, str]) -> dict[str, str]:
    read, folder = store(pointers), mirror.folder / "lfs/incoming"

    def save(pointer: Pointer) -> bool:
        try:
            _save(read(pointer), pointer, folder / pointer.oid)
        except _Unavailable as error:
            reasons[pointer.oid] = str(error)
            return False
        return True

    folder.mkdir(exist_ok=True)
    try:
        with ThreadPoolExecutor(4) as pool:
            oids = [pointer.oid for pointer, saved in zip(pointers, pool.map(save, pointers), strict=True) if saved]
        paths = "".join(f"lfs/incoming/{oid}\n" for oid in oids).encode()
        options, quickly = ("-w", "--no-filters", "--stdin-paths"), config_variables({"core.compression": "1"})
        blobs = dict(
            zip(oids, mirror.git_text("hash-object", *options, stdin=paths, ok_code=0, **quickly).split(), strict=True)
        )
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    with (mirror.folder / "lfs/blobs").open("a") as record:
        record.writelines(f"\n{oid} {blob}\n" for oid, blob in blobs.items())
    return blobs


def _save(chunks: Iterable[bytes], pointer: Pointer, target: Path) -> None:
    digest, size = hashlib.sha256(), 0
    with target.open("wb") as file:
        for chunk in chunks:
            digest.update(chunk)
            if (size := size + file.write(chunk)) > pointer.size:
                break
    if (digest.hexdigest(), size) != (pointer.oid, pointer.size):
        raise _Unavailable("the stored content does not match its pointer")


def _in_clone(clone: LocalClone, pointers: Sequence[Pointer]) -> Callable[[Pointer], Iterator[bytes]]:
    objects = clone.git_folder / (clone.git_text("config", "lfs.storage", ok_code=1) or "lfs") / "objects"

    def read(pointer: Pointer) -> Iterator[bytes]:
        try:
            with (objects / pointer.oid[:2] / pointer.oid[2:4] / pointer.oid).open("rb") as file:
                yield from iter(partial(file.read, CHUNK_BYTES), b"")
        except OSError:
            raise _Unavailable("the local repository does not have it; run `git lfs fetch` there") from None

    return read


def _on_server(
    endpoint: str, git_header: Callable[[str], str], pointers: Sequence[Pointer]
) -> Callable[[Pointer], Iterator[bytes]]:
    """Ask with the batch API. A forge's token goes only to that forge's own address."""
    try:
        header = git_header(endpoint.removesuffix("/info/lfs")) if endpoint.endswith("/info/lfs") else ""
        ours = {"Authorization": header} if header else {}
        with _client(endpoint) as client:
            response = client.post(
                f"{endpoint}/objects/batch",
                json={"operation": "download", "transfers": ["basic"], "objects": [vars(each) for each in pointers]},
                headers={"Accept": _MEDIA_TYPE, "Content-Type": _MEDIA_TYPE, **ours},
            )
        if not response.is_success:
            raise _Unavailable(f"the LFS server answered {response.status_code}")
        actions = {each["oid"]: (each.get("actions") or {}).get("download") for each in response.json()["objects"]}
    except (
        GitFailed,
        httpx2.HTTPError,
        httpx2.InvalidURL,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
    ) as error:
        raise _Unavailable(f"the LFS server cannot be asked ({type(error).__name__})") from None

    def read(pointer: Pointer) -> Iterator[bytes]:
        if not (action := actions.get(pointer.oid)):
            raise _Unavailable("the LFS server does not have it")
        try:
            href = action["href"]
            headers = httpx2.Headers(ours if urlsplit(href)[:2] == urlsplit(endpoint)[:2] else {})
            headers.update(action.get("header") or {})
            # A redirect to another host drops the Authorization header.
            with _client(href) as client, client.stream("GET", href, headers=headers, follow_redirects=True) as answer:
                if not answer.is_success:
                    raise _Unavailable(f"the LFS server answered {answer.status_code}")
                yield from answer.iter_bytes(CHUNK_BYTES)
        except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, LookupError, TypeError, AttributeError) as error:
            raise _Unavailable(f"its download failed ({type(error).__name__})") from None

    return read


def _client(url: str) -> httpx2.Client:
    return httpx2.Client(timeout=60, trust_env=not Destination(httpx2.URL(url).host, 0).is_loopback)
