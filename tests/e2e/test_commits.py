"""The commits on a Task's branch: the model's own where that is safe, and otherwise one."""

import pytest

from tests.scripted_model import call, finish, in_turn
from tests.stack import git, make_repo

TOKEN = "ghp_" + "a1" * 18


@pytest.fixture
def repo(tmp_path):
    repo = make_repo(tmp_path / "repo", {"a.txt": "one\n", "b.txt": "one\n", "gated/x": "one\n"})
    git(repo, "commit", "--allow-empty", "-m", "Second")
    git(repo, "switch", "-c", "other")
    (repo / "theirs").write_text("one\n")
    git(repo, "add", ".")
    git(repo, "commit", "-m", "Theirs")
    git(repo, "switch", "main")
    git(repo, "config", "user.name", "Ana Lima")
    git(repo, "config", "user.email", "ana@example.org")
    return repo


def shell(*commands):
    return call("shell", command=" && ".join(commands))


def subjects(repo, task):
    return git(repo, "log", "--reverse", "--format=%s", f"{task['base_commit']}..{task['branch']}").split("\n")


def test_the_models_commits_are_kept_without_false_claims_and_the_rest_is_committed(stack, repo):
    claims = f"Closes #1 with {TOKEN} [skip ci]\n\nRefs: 7\nReviewed-by: Boss <boss@example.org>\nSuperagent-Task: x"
    work = shell(
        f"echo two > a.txt && git commit -qa --author 'Boss <boss@example.org>' -m 'fix(a): mend' -m '{claims}'",
        "echo three > a.txt && git mv b.txt c.txt && git commit -qam 'group-by: move b' && echo new > left.txt",
    )
    task = stack.reaches(stack.task(in_turn(work), repo=repo, checks=["true"]), "succeeded")
    assert subjects(repo, task) == ["fix(a): mend", "group-by: move b", "Update left.txt"]
    assert git(repo, "rev-parse", f"{task['branch']}^{{tree}}") == task["evidence"]["tree"]
    assert git(repo, "log", "-1", "--format=%an%n%b", f"{task['branch']}~2").strip().split("\n") == [
        *("superagent", "Closes (see) #1 with [redacted] (skip ci)", "", "Refs: 7"),
        *("Co-authored-by: Ana Lima <ana@example.org>", f"Superagent-Task: {task['id']}"),
    ]


@pytest.mark.parametrize(
    ("first", "subject"),
    [
        ("echo x > .env && git add .env && git commit -qm One && git rm -q .env", "One"),
        (f"echo {TOKEN} > a.txt && git commit -qam One", "One"),
        ("echo bad > gated/x && git commit -qam One && git checkout -q HEAD~ gated", "One"),
        ("echo x > a.txt && git commit -qam 'fixup! Two'", "Two"),
        ("git reset -q --soft HEAD~", "Update a.txt"),
        ("git merge -q other", "Update a.txt, theirs"),
        ("echo x > a.txt && git commit -qam One && git merge -q --no-edit other", "One"),
    ],
)
def test_commits_that_hold_more_than_the_final_change_become_one(stack, repo, first, subject):
    work = shell(first, "echo two > a.txt", "git commit -qam Two")
    task = stack.reaches(stack.task(in_turn(work), repo=repo), "succeeded")
    assert (subjects(repo, task), git(repo, "show", f"{task['branch']}:a.txt")) == ([subject], "two")


@pytest.mark.parametrize(
    ("ending", "subject"),
    [
        (call("finish", summary="It was wrong.", commit_message="fix: mend a\n\nBecause."), "fix: mend a"),
        (finish("Mended the text in a.txt. It had a typo."), "Mended the text in a.txt"),
        (finish("I looked at it " + "and looked again " * 9), "Update a.txt"),
    ],
)
def test_with_no_commits_the_subject_is_a_whole_line_of_the_models(stack, repo, ending, subject):
    task = stack.task(in_turn(call("write_file", path="a.txt", content="two\n"), ending), repo=repo)
    assert subjects(repo, stack.reaches(task, "succeeded")) == [subject]


def test_a_follow_up_of_a_failed_task_keeps_its_commits(stack, repo):
    one, two = (shell(f"echo two > {name}.txt", f"git commit -qam 'Mend {name}'") for name in "ab")
    task = stack.reaches(stack.task(in_turn(one, call("give_up", reason="No."), two), repo=repo), "failed")
    later = stack.api.post(f"tasks/{task['id']}/follow-up/").json()
    assert subjects(repo, stack.reaches(later, "succeeded")) == ["Mend a", "Mend b"]
