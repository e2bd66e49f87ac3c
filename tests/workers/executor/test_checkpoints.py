import os

import pytest

from tests.stack import git, make_repo
from workers.executor.protocol import Refusal
from workers.git.repositories import Repository


@pytest.fixture
def repo(tmp_path):
    files = {".gitattributes": "* text=auto\n", ".gitignore": "build/\n", "src/a.py": "a\n", "gone.txt": "x\n"}
    return make_repo(tmp_path / "repo", {**files, "big.bin": os.urandom(200_000)})


def names(repo, tree, pack):
    Repository(repo).add_packs([pack])
    return set(git(repo, "ls-tree", "-rz", "--name-only", tree).split("\0")[:-1])


def test_an_empty_disk_is_restored_from_the_base_and_the_packs(make_driver, repo):
    driver = make_driver().open(repo)
    driver.output(r"printf 'b\r\n' > 'src/é b.py'; rm gone.txt; mkdir build; touch build/out; ln -s /etc/passwd link")
    first, first_pack = driver.snapshot()
    driver.output("echo more >> src/a.py; chmod +x src/a.py")
    second, second_pack = driver.snapshot(first)

    restored = make_driver("other").open(repo, second, [first_pack, second_pack])
    assert (restored.files / "src/é b.py").read_bytes() == b"b\n", "git normalises it under text=auto"
    assert (
        restored.output("cat src/a.py; test -x src/a.py; readlink link; ls")
        == "a\nmore\n/etc/passwd\nbig.bin\nlink\nsrc"
    )
    assert restored.output("git log --format=%s; git diff --name-only") == "First\ngone.txt\nsrc/a.py"
    assert restored.snapshot(second) == (second, b"")
    assert len(first_pack) + len(second_pack) < 2000, "a checkpoint holds what did not change"


def test_hooks_config_and_nested_repositories_run_nothing_and_keep_their_files(make_driver, repo, tmp_path):
    # With no sandbox, so that a trap which did fire would show.
    driver, sprung = make_driver(sandboxed=False).open(repo), tmp_path / "sprung"
    trap = f"git config core.fsmonitor 'touch {sprung}'; git config filter.x.clean 'touch {sprung}'"
    nest = "mkdir {0}; cd {0}; git init -q; echo '* filter=x' > .gitattributes; echo n > n.txt"
    driver.output(f"{trap}; {nest.format('outer')}; {trap}; {nest.format('inner')}; {trap}")
    first, pack = driver.snapshot()
    assert {"outer/n.txt", "outer/inner/n.txt"} <= names(repo, first, pack)
    driver.output("echo m > outer/inner/m.txt")
    found = names(repo, *driver.snapshot(first))
    assert "outer/inner/m.txt" in found and not any(".git/" in name or "placeholder" in name for name in found)
    assert not sprung.exists()


def test_a_folder_can_become_a_symlink_and_a_file_a_folder(make_driver, repo):
    driver = make_driver().open(repo)
    driver.output("mv src lib; ln -s lib src; rm gone.txt; mkdir gone.txt; touch gone.txt/in")
    assert names(repo, *driver.snapshot()) == {
        ".gitattributes",
        ".gitignore",
        "big.bin",
        "src",
        "lib/a.py",
        "gone.txt/in",
    }


def test_caches_setups_files_and_what_became_ignored_are_not_the_tasks_work(make_driver, repo):
    driver = make_driver().open(repo, setup="touch 'lock [1].json'")
    driver.output("mkdir src/__pycache__; touch src/__pycache__/a.pyc")
    assert driver.snapshot()[0] == git(repo, "rev-parse", "HEAD^{tree}")
    driver.output("touch out.log")
    assert "out.log" in names(repo, *driver.snapshot())
    driver.output("echo '*.log' >> .gitignore; echo src >> .gitignore")
    assert {"out.log", "src/a.py"} & names(repo, *driver.snapshot()) == {"src/a.py"}


def test_a_change_past_the_limit_is_refused_by_name(driver):
    driver.output("truncate -s 101M dump.sql")
    with pytest.raises(Refusal, match=r"dump\.sql.*at most 100,000,000"):
        driver.snapshot()


def test_a_workspace_that_locked_itself_is_still_removed(driver):
    driver.output("mkdir -p a/b; touch a/b/c; chmod 000 a/b a")
    driver.executor.forget("task")
    assert driver.executor.tasks() == []


@pytest.mark.parametrize("place", ["sub", "gone.txt"])
def test_a_repository_at_a_submodules_or_a_files_path_runs_nothing_and_moves_no_submodule(
    make_driver, repo, tmp_path, place
):
    git(repo, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},sub")
    git(repo, "commit", "--message=A submodule")
    driver, sprung = make_driver(sandboxed=False).open(repo), tmp_path / "sprung"
    nest = f"rm -rf {place}; mkdir {place}; cd {place}; git init -q; touch n; git add n; git commit -qm n"
    driver.output(f"{nest}; git config core.fsmonitor 'touch {sprung}'")
    tree, _ = driver.snapshot()
    driver.output("touch again")
    driver.snapshot(tree)
    tree, pack = driver.snapshot()
    Repository(repo).add_packs([pack])
    assert [line for line in git(repo, "ls-tree", "-r", tree).split("\n") if "commit" in line] == [
        f"160000 commit {'1' * 40}\tsub"
    ]
    assert not sprung.exists()


def test_a_tracked_file_that_setup_changes_counts_only_once_the_task_changes_it_too(make_driver, repo):
    driver = make_driver().open(repo, setup="echo locked >> src/a.py; rm gone.txt")
    assert driver.snapshot()[0] == driver.snapshot()[0] == driver.base_tree
    driver.output("echo mine >> src/a.py")
    tree, pack = driver.snapshot()
    assert "gone.txt" in names(repo, tree, pack) and git(repo, "show", f"{tree}:src/a.py") == "a\nlocked\nmine"


def test_a_file_that_setup_made_counts_while_the_task_has_changed_it_also_after_a_restore(make_driver, repo):
    setup = "echo a | tee deps.lock same.lock unwanted.lock"
    driver = make_driver().open(repo, setup=setup)
    driver.output("echo b | tee -a deps.lock unwanted.lock; echo a > same.lock; echo unwanted.lock >> .gitignore")
    tree, pack = driver.snapshot()
    assert {name for name in names(repo, tree, pack) if name.endswith(".lock")} == {"deps.lock"}
    assert git(repo, "show", f"{tree}:deps.lock") == "a\nb" and driver.snapshot(tree) == (tree, b"")
    assert make_driver("other").open(repo, tree, [pack], setup=setup).snapshot(tree) == (tree, b"")
    driver.output("echo a > deps.lock")
    assert "deps.lock" not in names(repo, *driver.snapshot())


@pytest.mark.parametrize(
    ("command", "mode"),
    [
        ("git update-index --chmod=+x src/a.py", "100755"),
        ("git update-index --chmod=+x src/a.py; git commit -qm x; echo more >> src/a.py", "100755"),
        ("git update-index --chmod=+x src/a.py; git reset -q", "100644"),
        ("echo more >> src/a.py; git add src; chmod +x src/a.py", "100755"),
    ],
)
def test_a_mode_that_is_only_staged_is_kept_also_after_a_restore(make_driver, repo, command, mode):
    driver = make_driver().open(repo)
    driver.output(f"{command}; touch new.sh; git add --chmod=+x new.sh")
    tree, pack = driver.snapshot()
    Repository(repo).add_packs([pack])
    assert git(repo, "ls-tree", "--format=%(objectmode)", tree, "new.sh", "src/a.py").split() == ["100755", mode]
    assert driver.snapshot(tree) == make_driver("other").open(repo, tree, [pack]).snapshot(tree) == (tree, b"")


def committed(tmp_path, files):
    """A repository that tracks every file with these very bytes, whatever its .gitignore and attributes say."""
    repo = make_repo(tmp_path / "exact", {"README": ""})
    source = Repository(repo)
    tree = source.with_files("HEAD", {name: content.encode() for name, content in files.items()})
    git(repo, "update-ref", "HEAD", git(repo, "commit-tree", "-m", "Start", tree))
    return repo


LOGS = {".gitignore": "*.log\nout/\n", "samples/first.log": "one\n", "samples/about": "x\n"}


@pytest.mark.parametrize(
    ("command", "logs"),
    [
        ("git mv samples fixtures", {"fixtures/first.log"}),
        (
            "mkdir out; touch a.log b.log out/c.log; git add -f a.log out/c.log",
            {"samples/first.log", "a.log", "out/c.log"},
        ),
        ("touch a.log; git add -fN a.log", {"samples/first.log", "a.log"}),
        (
            "touch a.log; git add -f a.log; git commit -qm a; git update-index --split-index",
            {"samples/first.log", "a.log"},
        ),
        ("git rm -q --cached samples/first.log", set()),
        ("touch a.log; git add -f a.log; rm a.log", {"samples/first.log"}),
        (
            "echo '!a.log' >> .gitignore; touch a.log; echo b >> .git/info/exclude; touch b",
            {"samples/first.log", "a.log"},
        ),
        ("rm -rf .git", {"samples/first.log"}),
        ("echo broken > .git/index", {"samples/first.log"}),
        ("rm .git/index; mkfifo .git/index", {"samples/first.log"}),
        ("git mv samples fixtures; rm -r fixtures; ln -s /etc fixtures", set()),
    ],
)
def test_an_ignored_file_is_kept_while_the_tasks_git_tracks_it_also_after_a_restore(
    make_driver, tmp_path, command, logs
):
    repo = committed(tmp_path, LOGS)
    driver = make_driver().open(repo)
    driver.output(command)
    tree, pack = driver.snapshot()
    found = names(repo, tree, pack) if pack else set(LOGS)
    assert {name for name in found if name.endswith(".log") or name == "b"} == logs

    restored = make_driver("other").open(repo, tree, [pack] if pack else [])
    assert restored.snapshot(tree) == (tree, b"")
    assert set(restored.output("git ls-files -co --exclude-standard '*.log'").split()) == logs


def test_a_forced_file_is_dropped_when_it_is_unstaged_and_kept_when_the_git_folder_goes(make_driver, tmp_path):
    repo = committed(tmp_path, LOGS)
    driver = make_driver().open(repo)
    driver.output("touch a.log b.log; git add -f a.log b.log")
    driver.snapshot()
    driver.output("git reset -q b.log")
    driver.snapshot()
    driver.output("rm -rf .git")
    assert names(repo, *driver.snapshot()) == {*LOGS, "README", "a.log"}


def test_a_snapshot_names_the_ignored_files_that_the_task_made(make_driver, tmp_path):
    driver = make_driver().open(committed(tmp_path, LOGS), setup="mkdir out; touch out/built setup.log lock")
    driver.output(
        "mkdir -p new web/out __pycache__; touch new/a.log web/out/b.js out/more __pycache__/c.pyc; git add -A"
    )
    found = driver.send("snapshot", since=driver.base_tree, since_head="", name_ignored=True)
    assert (found["ignored"], found["changed"]) == (["new/a.log", "web/out/"], False)


@pytest.mark.parametrize(
    ("blob", "command", "expected"),
    [
        ("a\nb\n", "echo c >> go.bat; git checkout -q go.bat", "a\nb\n"),
        ("a\nb\n", r"grep -q $'a\r' go.bat && printf 'c\r\n' >> go.bat", "a\nb\nc\n"),
        ("a\r\nb\r\n", "touch go.bat", "a\r\nb\r\n"),
        ("a\r\nb\r\n", "git add --renormalize .", "a\nb\n"),
    ],
)
def test_line_endings_are_stored_as_the_tasks_git_would_store_them(make_driver, tmp_path, blob, command, expected):
    repo = committed(tmp_path, {".gitattributes": "*.bat text eol=crlf\n", "go.bat": blob})
    driver = make_driver().open(repo)
    driver.output(f"{command}; touch other")
    tree, pack = driver.snapshot()
    Repository(repo).add_packs([pack])
    assert Repository(repo).read(f"{tree}:go.bat").decode() == expected
    restored = make_driver("other").open(repo, tree, [pack])
    assert restored.snapshot(tree) == restored.snapshot(tree) == (tree, b"")


def test_with_no_repository_the_bytes_are_kept_whatever_the_attributes_say(driver, repo):
    driver.output(r"echo '* text eol=crlf' > .gitattributes; printf 'a\r\n' > go.bat")
    tree, pack = driver.snapshot()
    Repository(repo).add_packs([pack])
    assert Repository(repo).read(f"{tree}:go.bat") == b"a\r\n"
