import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import pytest

from tests.stack import git, make_repo
from workers.git import mirror_folders
from workers.git.commands import DiskFull, GitFailed
from workers.git.fetching import Fetcher
from workers.git.mirrors import Mirror, UnknownBase


def commit(repo, **files):
    for name, text in files.items():
        (repo / name).write_text(text)
    git(repo, "add", "--sparse", "--", *files)
    git(repo, "commit", "-m", "Go on")
    return git(repo, "rev-parse", "HEAD")


def refs(repo, *folders):
    return git(repo, "for-each-ref", *(folders or ("refs/heads", "refs/tags", "refs/remotes")))


def assert_whole(mirror):
    git(mirror.folder, "rev-list", "--objects", "--all")


@pytest.fixture
def repo(tmp_path):
    repo = make_repo(tmp_path / "repo", {"a": "1", "deep/b": "b", "far/c": "c"})
    git(repo, "tag", "-a", "-m", "First", "v1")
    git(repo, "branch", "release")
    git(repo, "config", "uploadpack.allowFilter", "true")
    commit(repo, **{"a": "2", "deep/b": "2"})
    commit(repo, a="3")
    return repo


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_a_base_is_a_branch_a_tag_or_a_commit(repo, scheme):
    mirror, first, head = Mirror(f"{scheme}{repo}"), git(repo, "rev-parse", "release"), git(repo, "rev-parse", "HEAD")
    assert {mirror.resolve(name) for name in ("release", "v1", "refs/tags/v1", first, first[:7].upper())} == {first}
    assert mirror.resolve("") == mirror.resolve("HEAD") == head
    assert (mirror.has_branch("release"), mirror.has_branch("v1"), mirror.has_branch("rel*")) == (True, False, False)
    made = mirror.join(mirror.tree_of(head), [head])
    for name in ("gone", "--all", "main~1", "a\0b", "main:a", "f" * 40, made[:10], mirror.tree_of(head), "x" * 5000):
        with pytest.raises(UnknownBase, match="no branch, tag or commit named"):
            mirror.resolve(name)


def test_each_task_gets_the_refs_as_they_are_now(repo):
    first = Mirror(str(repo)).resolve("release")
    git(repo, "branch", "-m", "release", "release/1")
    git(repo, "tag", "-f", "v1")
    git(repo, "update-ref", "refs/remotes/origin/theirs", first)
    mirror = Mirror(str(repo))
    assert mirror.start(first).commit == first and refs(mirror.folder) == refs(repo)
    assert mirror.resolve("origin/theirs") == mirror.resolve("theirs") == first


def test_a_task_with_a_known_commit_starts_while_its_source_is_away(repo):
    head = Mirror(str(repo)).resolve("")
    shutil.rmtree(repo)
    assert Mirror(str(repo)).start(head).commit == head
    with pytest.raises(GitFailed, match="cannot be fetched"):
        Mirror(str(repo)).resolve("")


def test_a_source_whose_head_is_no_branch_still_has_bases(repo):
    git(repo, "symbolic-ref", "HEAD", "refs/heads/unborn")
    assert Mirror(str(repo)).resolve("release")
    with pytest.raises(UnknownBase, match="no default branch"):
        Mirror(str(repo)).resolve("")


def test_tasks_that_start_together_share_a_fetch(repo, monkeypatch):
    fetches, waiting = [], threading.Semaphore(0)
    fetch_refs, locked = Fetcher.fetch_refs, mirror_folders.locked
    monkeypatch.setattr(Fetcher, "fetch_refs", lambda self: fetches.append(fetch_refs(self)))
    monkeypatch.setattr(mirror_folders, "locked", lambda folder: waiting.release() or locked(folder))
    with ThreadPoolExecutor(20) as pool:
        with locked(Mirror(str(repo)).folder):
            found = [pool.submit(Mirror(str(repo)).resolve, "") for _ in range(20)]
            assert all(waiting.acquire(timeout=60) for _ in found)
        assert len({each.result() for each in found}) == len(fetches) == 1


CLONES = {
    "shallow": ["--depth=1", "--no-single-branch"],
    "sparse": ["--sparse"],
    "blobless": ["--filter=blob:none"],
    "treeless": ["--filter=tree:0"],
    "sparse and blobless": ["--sparse", "--filter=blob:none"],
    "all at once": ["--sparse", "--filter=tree:0", "--depth=1", "--no-single-branch"],
    "shared": ["--reference=repo"],
}


@pytest.mark.parametrize("kind", CLONES)
def test_any_kind_of_clone_is_a_source(repo, tmp_path, kind):
    git(tmp_path, "clone", *CLONES[kind], f"file://{repo}", "clone")
    clone = tmp_path / "clone"
    for text in ("mine", "mine again"):
        head, mirror = commit(clone, a=text), Mirror(str(clone))
        objects = git(clone, "count-objects", "-v")
        start = mirror.start("")
        assert (start.commit, start.files) == (head, ["a", "deep/b", "far/c"])
        assert refs(mirror.folder) == refs(clone) and git(clone, "count-objects", "-v") == objects
        assert_whole(mirror)
    assert mirror.resolve("release") == git(repo, "rev-parse", "release")
    mirror.push(mirror.join(mirror.with_files(start.tree, {"far/c": b"new"}), [head]), "result", expected="")
    assert git(clone, "show", "result:far/c") == "new"


@pytest.mark.parametrize("kind", ["blobless", "treeless"])
def test_a_partial_clone_works_from_its_checkout_while_its_origin_is_away(repo, tmp_path, kind):
    git(tmp_path, "clone", *CLONES[kind], f"file://{repo}", "clone")
    repo.rename(tmp_path / "away")
    mirror = Mirror(str(tmp_path / "clone"))
    assert mirror.start("").files == ["a", "deep/b", "far/c"] and mirror.has_branch("main")
    assert_whole(mirror)
    with pytest.raises(GitFailed, match="is a partial clone that lacks files"):
        mirror.resolve("v1")
    (tmp_path / "away").rename(repo)
    assert mirror.descends(mirror.resolve(""), mirror.resolve("v1"))


def test_a_shallow_clone_that_is_deepened_deepens_its_mirror(repo, tmp_path):
    git(tmp_path, "clone", "--depth=1", f"file://{repo}", "clone")
    mirror = Mirror(str(tmp_path / "clone"))
    assert mirror.git_text("rev-list", "--count", mirror.resolve("")) == "1"
    git(tmp_path / "clone", "fetch", "--unshallow")
    assert mirror.git_text("rev-list", "--count", mirror.resolve("")) == "3"


def test_a_linked_worktree_with_a_detached_head_is_a_source(repo, tmp_path):
    git(repo, "worktree", "add", "--detach", str(tmp_path / "linked"), "release")
    head, mirror = commit(tmp_path / "linked", a="detached"), Mirror(str(tmp_path / "linked"))
    assert mirror.resolve("") == mirror.resolve(head[:8]) == head and mirror.has_branch("main")


def overwrite(pattern, data=b"rubbish"):
    def damage(folder):
        files = [file for file in folder.glob(pattern) if file.is_file()]
        assert files
        for file in files:
            file.unlink()
            file.write_bytes(data)

    return damage


DAMAGE = {
    "packs": overwrite("objects/pack/*.pack"),
    "indexes": overwrite("objects/pack/*.idx"),
    "HEAD": overwrite("HEAD"),
    "config": overwrite("config", b"[["),
    "refs": overwrite("packed-refs"),
    "pins": overwrite("refs/bases/*"),
    "everything": overwrite("**/*"),
    "emptied files": overwrite("**/*", b""),
    "no packs": lambda folder: shutil.rmtree(folder / "objects/pack"),
    "half-made": lambda folder: shutil.rmtree(folder / "info"),
    "a stale lock": lambda folder: (folder / "refs/heads/main.lock").touch(),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_mirror_is_rebuilt(repo, kind, caplog):
    git(repo, "gc")
    mirror = Mirror(str(repo))
    first = mirror.resolve("")
    DAMAGE[kind](mirror.folder)
    head = commit(repo, a="4")
    assert Mirror(str(repo)).start(first).files == ["a", "deep/b", "far/c"]
    assert Mirror(str(repo)).resolve("") == head and "is being rebuilt" in caplog.text
    assert_whole(mirror)


def test_a_rebuild_keeps_the_files_of_a_running_task(repo):
    mirror = Mirror(str(repo))
    head = mirror.resolve("")
    tree, blob = mirror.with_files(mirror.tree_of(head), {"a": b"work"}), git(repo, "rev-parse", "HEAD:a")
    overwrite(f"objects/{blob[:2]}/{blob[2:]}")(mirror.folder)
    assert "-3\n" in mirror.diff(head, tree)


def test_a_wrong_argument_is_not_taken_for_damage(repo, caplog):
    mirror = Mirror(str(repo))
    mirror.resolve("")
    with pytest.raises(GitFailed):
        mirror.read("f" * 40)
    assert not mirror.repair() and "rebuilt" not in caplog.text


def test_a_full_disk_is_named(repo):
    mirror = Mirror(str(repo))
    with pytest.raises(DiskFull, match="disk is full"):
        mirror.git("archive", "--output=/dev/full", mirror.resolve(""))


def test_git_that_fails_on_a_full_disk_need_not_say_why(repo, monkeypatch):
    mirror = Mirror(str(repo))
    mirror.resolve("")
    monkeypatch.setattr("workers.git.commands.FULL_BYTES", float("inf"))
    with pytest.raises(DiskFull):
        mirror.read("f" * 40)


def test_output_streams_in_chunks_and_ends_with_gits_failure(repo):
    mirror = Mirror(str(repo))
    mirror.resolve("")
    data = os.urandom(1_000_000)
    blob = mirror.store(data)
    chunks = list(mirror.stream("cat-file", "blob", blob, size=300_000))
    assert b"".join(chunks) == data and [len(chunk) for chunk in chunks] == [300_000] * 3 + [100_000]
    with pytest.raises(GitFailed, match="pack-objects failed"):
        list(mirror.stream("pack-objects", "--revs", "--stdout", stdin=b"nothing\n"))

    children = Path(f"/proc/self/task/{threading.get_native_id()}/children")
    before, unfinished = children.read_text(), mirror.stream("cat-file", "blob", blob, size=10)
    assert next(unfinished) and children.read_text() != before
    unfinished.close()
    assert children.read_text() == before


def test_tidying_merges_packs_and_drops_old_pins(repo):
    mirror = Mirror(str(repo))
    old, wanted = mirror.resolve("v1"), mirror.resolve("")
    for number in range(mirror_folders.MOST_PACKS + 1):
        mirror.git("pack-objects", "objects/pack/pack", stdin=f"{mirror.store(bytes(number))}\n".encode())
    assert mirror_folders.is_untidy(mirror.folder)
    mirror_folders.tidy(mirror.folder, [wanted])
    assert not mirror_folders.is_untidy(mirror.folder) and old in refs(mirror.folder, "refs/bases")
    mirror_folders.tidy(mirror.folder, [wanted])
    assert git(mirror.folder, "for-each-ref", "--format=%(objectname)", "refs/bases") == wanted


@pytest.mark.parametrize("is_ours", [True, False])
def test_a_push_that_loses_a_race_counts_only_if_the_branch_has_its_commit(repo, monkeypatch, is_ours):
    first, head = git(repo, "rev-parse", "HEAD"), commit(repo, a="2")

    def lose_the_race(mirror, *arguments, real=Mirror._ask_source):
        if arguments[0] != "push":
            return real(mirror, *arguments)
        git(repo, "branch", "result", head if is_ours else first)
        raise GitFailed("remote: error: cannot lock ref 'refs/heads/result': reference already exists")

    monkeypatch.setattr(Mirror, "_ask_source", lose_the_race)
    with nullcontext() if is_ours else pytest.raises(GitFailed):
        Mirror(str(repo)).push(head, "result", expected="")
    assert (git(repo, "rev-parse", "result") == head) == is_ours
