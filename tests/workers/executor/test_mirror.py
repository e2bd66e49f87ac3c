"""The executor's mirror, and the history and commits that a workspace has."""

import os

import pytest

from tests.stack import git, make_repo
from workers.executor.protocol import NO_HISTORY, Refusal
from workers.git.repositories import Repository


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", {"a": "1\n", "big.bin": os.urandom(300_000)})


def packs(tmp_path):
    return sorted(tmp_path.glob("executor/.cache/mirrors/*/objects/pack/*.pack"), key=lambda pack: pack.stat().st_size)


def test_a_workspace_has_the_branches_and_tags_but_no_other_tasks_branch_and_no_objects_of_its_own(make_driver, repo):
    git(repo, "tag", "--annotate", "--message=One", "v1")
    git(repo, "branch", "superagent/another")
    git(repo, "branch", "release/1", git(repo, "commit-tree", "-p", "HEAD", "-m", "Mend", "HEAD^{tree}"))
    driver = make_driver(branch="mine").open(repo)
    assert driver.output("git branch; git describe release/1 --abbrev=0") == "main\n* mine\n  release/1\nv1"
    assert driver.output("git fsck 2>&1; git count-objects; git status --short") == "0 objects, 0 kilobytes"
    assert driver.run("touch $(cat .git/objects/info/alternates)/planted")["exit_code"] != 0


def test_only_new_history_is_sent(make_driver, repo, tmp_path):
    first = make_driver().open(repo)
    assert not make_driver(executor=first.executor, task="same").send_history(repo)
    git(repo, "commit", "--allow-empty", "--message=Later")
    assert make_driver(executor=first.executor, task="later").open(repo).output("git log --format=%s") == "Later\nFirst"
    assert [pack.stat().st_size > 1000 for pack in packs(tmp_path)] == [False, True]


def test_many_small_packs_are_joined_under_a_running_task(make_driver, repo, tmp_path, monkeypatch):
    monkeypatch.setattr("workers.executor.mirror._MOST_PACKS", 2)
    first = make_driver().open(repo)
    for number in range(4):
        git(repo, "commit", "--allow-empty", f"--message={number}")
        last = make_driver(executor=first.executor, task=f"task{number}").open(repo)
    assert len(packs(tmp_path)) <= 3 and not last.send_history(repo)
    assert (first.output("git show HEAD:a"), last.output("git rev-list --count HEAD")) == ("1", "5")


def test_a_damaged_mirror_is_filled_again(make_driver, repo, tmp_path):
    first = make_driver().open(repo)
    [pack] = packs(tmp_path)
    pack.chmod(0o600)
    pack.write_bytes(pack.read_bytes()[:1000])
    assert make_driver(executor=first.executor, task="cut").open(repo).output("cat a") == "1"

    [pack] = packs(tmp_path)
    pack.chmod(0o600)
    with pack.open("r+b") as file:
        file.seek(100_000)
        file.write(bytes(100))
    driver = make_driver(executor=first.executor, task="scribbled")
    with pytest.raises(Refusal) as refusal:
        driver.open(repo)
    assert refusal.value.code == NO_HISTORY and driver.send_history(repo, damaged=True)
    assert driver.open().output("wc -c < big.bin") == "300000"


def test_a_source_that_lost_a_file_of_its_history_still_works(make_driver, repo):
    blob = git(repo, "rev-parse", "HEAD:big.bin")
    git(repo, "rm", "big.bin")
    git(repo, "commit", "--message=Later")
    (repo / ".git/objects" / blob[:2] / blob[2:]).unlink()
    assert make_driver().open(repo).output("git log --format=%s; cat a") == "Later\nFirst\n1"


def test_the_models_commits_are_saved_and_restored(make_driver, repo):
    driver = make_driver().open(repo)
    driver.output("echo 2 > a; git commit -qam One; git switch -qc fix; touch b; git add b; git commit -qm Two")
    first, first_pack = driver.snapshot()
    driver.output("git commit -q --amend -m Three; git pack-refs --all")
    second, second_pack = driver.snapshot(first)
    driver.output("echo 3 > a")
    tree, pack = driver.snapshot(second)
    saved = [first_pack, second_pack, pack]
    Repository(repo).add_packs(saved)
    assert first == second and git(repo, "log", "--format=%s", driver.head) == "Three\nOne\nFirst"
    restored = make_driver("other").open(repo, tree, saved, head=driver.head)
    assert restored.output("git log --format=%s; git status --short") == "Three\nOne\nFirst\n M a"


@pytest.mark.parametrize(
    "command",
    [
        "echo $(git rev-parse HEAD:a) > .git/HEAD",
        "echo 'ref: refs/../../../etc/passwd' > .git/HEAD",
        "printf '%040d' 7 > .git/HEAD",
        "rm .git/HEAD; mkfifo .git/HEAD",
        "git checkout -q --orphan new",
        "find .git/objects -path '*/??/*' -delete",
    ],
)
def test_a_head_that_cannot_be_read_loses_no_file(make_driver, repo, command):
    driver = make_driver().open(repo)
    driver.output(f"echo 2 > a; git commit -qam One; {command}")
    tree, pack = driver.snapshot()
    Repository(repo).add_packs([pack])
    assert (driver.head, git(repo, "show", f"{tree}:a")) == ("", "2")
