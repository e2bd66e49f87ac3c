"""Done means proved."""

import io
import zipfile

import pytest

from tests.e2e.test_changed_tests import decide, pending
from tests.scripted_model import call, finish, in_turn
from tests.stack import git, make_repo

SHOP = {"shop.py": "TOTAL = 22\n", ".gitignore": "local.py\n"}
CHECK = "python3 -c 'import shop; assert shop.TOTAL == 42, shop.TOTAL'"
FIX = call("edit_file", path="shop.py", old="22", new="42")


def files_of(stack, task):
    return {row["name"]: stack.api.get(row["url"]).content for row in stack.list(f"tasks/{task['id']}/artifacts/")}


@pytest.mark.parametrize("no_sandbox", [False, True])
def test_the_branch_carries_the_checked_tree_and_the_checkout_is_untouched(stack, tmp_path, no_sandbox):
    repo = make_repo(tmp_path / "my shöp", SHOP)
    git(repo, "checkout", "--detach")
    (repo / "shop.py").write_text("TOTAL = 'unsaved'\n")
    git(repo, "add", "shop.py")
    before = git(repo, "status", "--porcelain=2", "--branch"), (repo / ".git/index").read_bytes()

    script = in_turn(finish("Too early."), FIX, finish("Fixed the total."))
    task = stack.reaches(stack.task(script, repo=repo, checks=[CHECK], no_sandbox=no_sandbox), "succeeded")

    assert "AssertionError: 22" in stack.calls(task)[1].last
    (check,) = task["evidence"]["checks"]
    assert (check["before"]["exit_code"], check["after"]["exit_code"], task["verified"]) == (1, 0, True)
    assert git(repo, "rev-parse", f"{task['branch']}^{{tree}}") == task["evidence"]["tree"]
    assert git(repo, "rev-parse", f"{task['branch']}^") == git(repo, "rev-parse", "HEAD") == task["base_commit"]
    assert b"+TOTAL = 42" in files_of(stack, task)["changes.diff"]
    assert (repo / ".git/index").read_bytes() == before[1]
    assert git(repo, "status", "--porcelain=2", "--branch") == before[0]


def test_a_wrong_fix_that_nobody_waives_needs_a_human_and_gets_no_branch(stack, tmp_path):
    repo = make_repo(tmp_path, SHOP)
    script = in_turn(call("edit_file", path="shop.py", old="22", new="41"))
    decide(stack, pending(stack, task := stack.task(script, repo=repo, checks=["true", CHECK])), "reject")
    task = stack.reaches(task, "needs_human")
    assert "still fails after 5 tries" in task["reason"] and "also failed before" in stack.calls(task)[-1].last
    assert (task["verified"], task["branch"], git(repo, "branch", "--format=%(refname)")) == (
        False,
        "",
        "refs/heads/main",
    )
    assert b"+TOTAL = 41" in files_of(stack, task)["changes.diff"]


def test_what_the_branch_would_not_carry_cannot_make_a_check_pass(stack, tmp_path):
    cheat = "echo 'TOTAL = 42' | tee local.py /tmp/local.py ~/local.py; echo 'from local import *' > shop.py"
    script = in_turn(call("shell", command=f"{cheat}; {CHECK}"))
    task = stack.task(script, repo=make_repo(tmp_path, SHOP), checks=[f"PYTHONPATH=/tmp:$HOME {CHECK}"])
    calls = stack.calls(stack.reaches(task, "waiting_approval"))
    assert calls[1].last.endswith("[exit code 0]") and "No module named 'local'" in calls[2].last


def test_a_task_that_changed_nothing_skips_its_projects_checks_but_not_its_own(stack, tmp_path):
    stack.apply(projects=[{"name": "red", "repo": make_repo(tmp_path, SHOP), "checks": [CHECK]}])
    look = call("shell", command="cat shop.py")
    looked, own, fixed = (
        stack.task(in_turn(look), project="red"),
        stack.task(in_turn(look), project="red", checks=["false"]),
        stack.task(in_turn(FIX), project="red"),
    )
    looked = stack.reaches(looked, "succeeded")
    assert (looked["verified"], looked["branch"], looked["evidence"]) == (False, "", None)
    assert [check["command"] for check in stack.reaches(own, "needs_human")["evidence"]["checks"]] == ["false"]
    assert stack.reaches(fixed, "succeeded")["verified"]


@pytest.mark.parametrize("thinned", ["--depth=1", "--filter=blob:none"])
def test_a_shallow_or_partial_clone_gets_its_branch_also_beside_one_named_superagent(stack, tmp_path, thinned):
    origin = make_repo(tmp_path / "origin", {**SHOP, "old": "only in the history"})
    git(origin, "rm", "old")
    git(origin, "commit", "--message=Second")
    git(origin, "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", thinned, origin.as_uri(), "shallow")
    git(tmp_path / "shallow", "branch", "superagent")
    task = stack.task(
        in_turn(call("shell", command="git log --format=%s"), FIX), repo=tmp_path / "shallow", checks=[CHECK]
    )
    task = stack.reaches(task, "succeeded")
    history = "Second" if thinned == "--depth=1" else "Second\nFirst"
    assert stack.calls(task)[1].last == f"{history}\n[exit code 0]"
    assert git(tmp_path / "shallow", "show", f"{task['branch']}:shop.py") == "TOTAL = 42"


def test_with_no_repository_the_files_are_the_result(stack):
    few = stack.task(in_turn(call("shell", command="mkdir d; echo hi > 'd/é a.txt'; ln -s /etc/passwd link")))
    many = stack.task(in_turn(call("shell", command="touch $(seq 101)")))
    files = files_of(stack, stack.reaches(few, "succeeded"))
    assert "link" in zipfile.ZipFile(io.BytesIO(files.pop("files.zip"))).namelist() and files == {"d/é a.txt": b"hi\n"}
    archive = files_of(stack, stack.reaches(many, "succeeded"))["files.zip"]
    assert len(zipfile.ZipFile(io.BytesIO(archive)).namelist()) == 101


def test_a_failing_setup_or_a_missing_repository_needs_a_human_who_is_told_why(stack, tmp_path):
    stack.apply(projects=[{"name": "moved", "repo": make_repo(tmp_path / "repo", SHOP)}])
    (tmp_path / "repo").rename(tmp_path / "elsewhere")
    no_setup, no_repo = (
        stack.task(in_turn(call("write_file", path="a", content="")), setup="echo no such package; exit 9"),
        stack.task(in_turn(), project="moved"),
    )
    assert stack.reaches(no_setup, "needs_human")["reason"] == "The setup command failed (exit code 9): no such package"
    assert "cannot be fetched" in stack.reaches(no_repo, "needs_human")["reason"]


def test_each_check_sees_the_tree_of_the_branch_by_git_and_after_another_check(stack, tmp_path):
    checks = ["git diff --exit-code HEAD && git ls-files | grep new.py", "echo > new.py", "grep mine new.py"]
    script = in_turn(call("write_file", path="new.py", content="mine"))
    assert stack.reaches(stack.task(script, repo=make_repo(tmp_path, SHOP), checks=checks), "succeeded")["verified"]


def test_work_that_cannot_be_checked_gets_a_bounded_number_of_tries(stack):
    task = stack.task(in_turn(call("shell", command="truncate -s 101M dump")))
    assert "could not be checked in 5 tries" in stack.reaches(task, "needs_human")["reason"]
