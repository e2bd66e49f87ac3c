"""The files of a Task that has ended can be taken over or continued."""

import pytest

from tests.scripted_model import call, in_turn
from tests.stack import git, make_repo, until

GIVE_UP = call("give_up", reason="An old test fails.")


def write(path, content="mended\n"):
    return call("write_file", path=path, content=content)


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", {"a.txt": "one\n"})


def post(stack, task, verb, **body):
    return stack.api.post(f"tasks/{task['id']}/{verb}/", json=body).raise_for_status().json()


def follow_up(stack, task, *replies, ends="succeeded"):
    return stack.reaches(post(stack, task, "follow-up", text=stack.model.goal(in_turn(*replies))), ends)


def take_over(stack, task):
    post(stack, task, "take-over")

    def handed_over():
        now = stack.api.get(f"tasks/{task['id']}/").json()
        return not now["taken_over_by"] and now

    return until("the hand-over", handed_over)


def files(repo, commit):
    return git(repo, "ls-tree", "--name-only", commit).split()


def test_a_task_that_gave_up_is_taken_over_and_stays_failed(stack, repo):
    task = stack.reaches(stack.task(in_turn(write("a.txt"), GIVE_UP), repo=repo), "failed")
    taken, again = take_over(stack, task), take_over(stack, task)
    assert taken["reason"] == again["reason"] and taken["reason"].startswith("An old test fails. ")
    assert git(repo, "show", f"{taken['reason'].split()[-1].rstrip('.')}:a.txt") == "mended"
    assert [again[name] for name in ("status", "ended_at")] == ["failed", task["ended_at"]]


def test_a_cancel_keeps_what_a_running_command_wrote(stack, tmp_path):
    """With no sandbox, the test can see that the command has written."""
    signal = tmp_path / "written"
    command = call("shell", command=f"echo late > late.txt; touch {signal}; sleep 600")
    task = stack.task(in_turn(command, call("wait")), no_sandbox=True)
    until("the command to write", signal.exists)
    post(stack, task, "cancel")
    later = follow_up(stack, task, call("read_file", path="late.txt"))
    assert "late" in stack.calls(later)[1].last and "It was cancelled" in stack.calls(later)[0].heard
    assert take_over(stack, task)["status"] == "cancelled"
    assert "late.txt" in [artifact["name"] for artifact in stack.list(f"tasks/{task['id']}/artifacts/")]


def test_a_failed_task_is_continued_with_the_same_goal(stack, repo):
    task = stack.reaches(stack.task(in_turn(write("first"), GIVE_UP, write("second")), repo=repo), "failed")
    later = stack.reaches(post(stack, task, "follow-up"), "succeeded")
    assert (later["goal"], files(repo, later["branch"])) == (task["goal"], ["a.txt", "first", "second"])


def test_a_follow_up_is_no_rejection_and_leaves_a_checked_out_branch_alone(stack, repo, tmp_path):
    task = stack.reaches(stack.task(in_turn(write("first")), repo=repo), "succeeded")
    git(repo, "worktree", "add", tmp_path / "looking", task["branch"])
    later = follow_up(stack, task, write("second"))
    assert git(repo, "rev-parse", task["branch"], f"{later['branch']}~").split() == [task["head_commit"]] * 2
    assert git(tmp_path / "looking", "status", "--short") == ""
    assert post(stack, task, "accept")["accepted"]


def test_a_failed_follow_ups_files_are_continued_on_what_a_person_added_to_the_branch(stack, repo):
    task = stack.reaches(stack.task(in_turn(write("first")), repo=repo), "succeeded")
    failed = follow_up(stack, task, write("second"), GIVE_UP, ends="failed")
    git(repo, "switch", task["branch"])
    (repo / "theirs").write_text("mine\n")
    git(repo, "add", ".")
    git(repo, "commit", "-m", "Mine")
    git(repo, "switch", "main")
    later = follow_up(stack, failed, write("third"))
    assert later["branch"] == task["branch"]
    assert files(repo, later["branch"]) == ["a.txt", "first", "second", "theirs", "third"]


@pytest.mark.parametrize("is_merged", [False, True])
def test_a_follow_up_of_a_deleted_branch_has_its_work_once(stack, repo, is_merged):
    task = stack.reaches(stack.task(in_turn(write("first")), repo=repo), "succeeded")
    if is_merged:
        git(repo, "merge", "--squash", task["branch"])
    git(repo, "commit", "--allow-empty", "-m", "Go on")
    git(repo, "branch", "-D", task["branch"])
    later = follow_up(stack, task, write("second"))
    assert files(repo, later["branch"]) == ["a.txt", "first", "second"]
    assert later["base_commit"] == (git(repo, "rev-parse", "main") if is_merged else task["head_commit"])
