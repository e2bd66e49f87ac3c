"""Tasks that start from a branch, a tag, a commit or the caller's uncommitted work."""

import base64
import random

import pytest

from tests.scripted_model import call, in_turn, say
from tests.stack import git, make_repo

FIX = call("write_file", path="a.txt", content="mended\n")
GIVE_UP = call("give_up", reason="No.")


@pytest.fixture
def repo(tmp_path):
    repo = make_repo(tmp_path / "repo", {"a.txt": "one\n", "old.txt": "old\n"})
    git(repo, "branch", "release")
    git(repo, "tag", "-a", "v1", "-m", "One")
    git(repo, "commit", "--allow-empty", "-m", "Go on")
    return repo


def post(stack, task, verb, **body):
    return stack.api.post(f"tasks/{task['id']}/{verb}/", json=body).raise_for_status().json()


def test_a_projects_base_is_kept_by_a_retry_a_follow_up_and_children(stack, repo):
    stack.apply(projects=[{"name": "released", "repo": str(repo), "base": "release"}])
    task = stack.reaches(stack.task(in_turn(GIVE_UP, GIVE_UP), project="released"), "failed")
    assert (task["base"], task["base_commit"]) == ("release", git(repo, "rev-parse", "release"))

    stack.apply(projects=[{"name": "released", "base": "main"}])
    moved = git(repo, "commit-tree", "-p", "release", "-m", "Patch", "release^{tree}")
    git(repo, "branch", "-f", "release", moved)
    assert stack.reaches(post(stack, task, "retry"), "failed")["base_commit"] == moved
    plan = call("plan", tasks=[{"id": "part", "checks": ["true"], "goal": stack.model.goal(in_turn(FIX))}])
    later = stack.reaches(
        post(stack, task, "follow-up", text=stack.model.goal(in_turn(plan, say("Both."), say("Done.")))), "succeeded"
    )
    (child,) = stack.list(f"tasks/?parent={later['id']}")
    assert (child["base"], child["base_commit"], git(repo, "rev-parse", f"{later['branch']}~")) == (
        "release",
        moved,
        moved,
    )

    tagged = stack.reaches(stack.task(in_turn(FIX), project="released", base="v1"), "succeeded")
    assert git(repo, "rev-parse", f"{tagged['branch']}~") == git(repo, "rev-parse", "v1^{commit}")


def test_uncommitted_work_is_carried_also_by_a_retry_and_the_callers_repository_is_not_touched(stack, repo):
    image = random.Random(0).randbytes(1_500_000)
    (repo / "a.txt").write_text("half \r\n")
    (repo / "old.txt").unlink()
    (repo / "new é.bin").write_bytes(image)
    git(repo, "add", "-A")
    patch = base64.b64encode(git(repo, "diff", "--cached", "--binary").encode() + b"\n").decode()
    wanted, head, status = git(repo, "write-tree"), git(repo, "rev-parse", "HEAD"), git(repo, "status", "--short")

    asked = stack.reaches(stack.task(in_turn(call("shell", command="ls")), repo=repo, patch=patch), "succeeded")
    assert "uncommitted work" in stack.calls(asked)[0].heard and "old.txt" not in stack.calls(asked)[1].last
    assert (asked["branch"], git(repo, "status", "--short")) == ("", status)

    more = call("write_file", path="more.txt", content="more\n")
    task = stack.reaches(stack.task(in_turn(GIVE_UP, more), repo=repo, patch=patch), "failed")
    git(repo, "commit", "-m", "The patch no longer applies here")
    branch = stack.reaches(post(stack, task, "retry"), "succeeded")["branch"]
    assert (git(repo, "rev-parse", f"{branch}~"), git(repo, "diff", "--name-only", wanted, branch)) == (
        head,
        "more.txt",
    )

    late = stack.reaches(stack.task(in_turn(), repo=repo, patch=patch), "failed")
    assert "patch does not apply" in late["reason"] and not late["usage"]["model_calls"]
