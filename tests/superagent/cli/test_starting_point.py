"""Which Project, repository and commit `run` and `chat` mean."""

import json

import pytest

from superagent.cli.toolchain.checkout import Checkout, canonical
from tests.scripted_model import call, finish, in_turn
from tests.stack import git, make_repo

FIX = call("edit_file", path="total", old="22", new="42")


def run(stack, cwd, *options, script=None, **environment):
    done = stack.cli("run", stack.model.goal(script or in_turn(FIX)), "--json", *options, cwd=cwd, **environment)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), done.stderr


def commit(repo, **files):
    for name, text in files.items():
        (repo / name).write_text(text)
    git(repo, "add", "--all")
    git(repo, "commit", "--message=More")
    return git(repo, "rev-parse", "HEAD")


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "shop", {"total": "22", "src/a": "", ".gitignore": "*.env"})


@pytest.fixture
def clone(repo, tmp_path):
    git(tmp_path, "clone", repo, "clone")
    return tmp_path / "clone"


def test_a_folder_of_a_checkout_means_that_repository_unless_empty_is_asked_for(stack, repo):
    task, said = run(stack, repo / "src")
    assert git(repo, "show", f"{task['branch']}:total") == "42"
    assert f"Project default, starting from commit {task['base_commit'][:10]} (main) of {repo}." in said
    assert " total | " in said and "1 file changed, 1 insertion(+), 1 deletion(-)" in said
    task, said = run(stack, repo, "--empty", script=finish())
    assert task["repo"] == "" and "an empty workspace" in said


def test_the_project_of_a_remote_applies_to_the_checkouts_own_commit(stack, repo, clone):
    stack.apply(projects=[{"name": "of-remote", "repo": repo, "checks": "test -e unpushed"}, {"name": "no-code"}])
    head = commit(clone, unpushed="")
    task, _ = run(stack, clone)
    assert (task["project"], task["base_commit"], task["verified"]) == ("of-remote", head, True)
    assert git(clone, "show", f"{task['branch']}:total") == "42"
    assert run(stack, clone, "--project", "no-code", script=finish())[0]["repo"] == ""
    stack.apply(projects=[{"name": "of-remote-too", "repo": repo}])
    assert "(of-remote, of-remote-too): choose one" in stack.cli("run", "Go.", cwd=clone).stderr


def test_someone_who_cannot_name_a_path_starts_from_what_is_pushed(stack, repo, clone, tmp_path):
    stack.apply(projects=[{"name": "members", "repo": repo}])
    token = stack.cli("token", "create", "t", "--project", "members", "--level", "operator").stdout.strip()
    pushed = git(clone, "rev-parse", "HEAD")
    commit(repo, later="")
    commit(clone, unpushed="")
    task, said = run(stack, clone, SUPERAGENT_TOKEN=token)
    assert (task["repo"], task["base_commit"]) == (str(repo), pushed) and "1 commit that origin lacks" in said
    task, _ = run(stack, clone, "--uncommitted", SUPERAGENT_TOKEN=token)
    assert "unpushed" in git(repo, "ls-tree", task["branch"])
    for command in (["run", "Go."], ["chat"]):
        refused = stack.cli(*command, cwd=make_repo(tmp_path / "other", {}), SUPERAGENT_TOKEN=token)
        assert refused.returncode == 1 and "None of your Projects has the repository" in refused.stderr


def test_a_base_is_a_branch_a_tag_or_a_commit(stack, repo):
    first = git(repo, "rev-parse", "HEAD")
    git(repo, "tag", "-am", "One", "v1")
    commit(repo, total="0")
    assert [run(stack, repo, "--base", base)[0]["base_commit"] for base in ("v1", "HEAD~")] == [first, first]
    assert "no branch, tag or commit '--all'" in stack.cli("run", "Go.", "--base=--all", cwd=repo).stderr


def test_uncommitted_work_is_carried_only_when_asked_and_the_checkout_is_untouched(stack, repo):
    for name, content in {"new": b"\0\1", "secret.env": b"", "total": b"22 so far"}.items():
        (repo / name).write_bytes(content)
    (repo / "src/a").unlink()
    task, said = run(stack, repo)
    assert "will not see your uncommitted work (3 paths)" in said and "new" not in git(repo, "ls-tree", task["branch"])
    before = (repo / ".git/index").read_bytes(), git(repo, "count-objects")
    checkout = Checkout.open(str(repo))
    assert checkout.patch(checkout.commit)
    assert ((repo / ".git/index").read_bytes(), git(repo, "count-objects")) == before
    branch = run(stack, repo, "--uncommitted")[0]["branch"]
    assert git(repo, "ls-tree", "-r", "--name-only", branch).split() == [".gitignore", "new", "total"]
    assert git(repo, "show", f"{branch}:total") == "42 so far"


def test_chat_in_a_checkout_works_on_it(stack, tmp_path):
    repo = make_repo(tmp_path / "chatted", {"total": "22"})
    for made in (True, False):
        done = stack.cli("chat", "--conversation", "in-a-checkout", cwd=repo, input="/stop\n")
        assert done.returncode == 0 and ("Made the Project chatted" in done.stderr) == made, done.stderr
        assert f"Project chatted: Tasks start from commit {git(repo, 'rev-parse', 'HEAD')[:10]}" in done.stderr
    assert len(json.loads(stack.cli("event", "list", "--project", "chatted", "--json").stdout)) == 2


def test_a_repositorys_addresses_are_one():
    forms = [
        "git@Git.example:acme/shop.git",
        "ssh://git@git.example:22/acme/shop",
        "https://git.example/Acme/shop.git/",
    ]
    assert {canonical(form) for form in forms} == {"git.example/acme/shop"}


def test_a_checkout_of_a_projects_other_repository_gets_that_ones_checks(stack, repo, clone, tmp_path):
    other = {"name": "till", "repo": repo, "checks": "grep -q 42 total"}
    main = make_repo(tmp_path / "main", {})
    stack.apply(projects=[{"name": "several", "repo": main, "checks": "false", "repositories": [other]}])
    for cwd, *options in ([clone], [tmp_path, "--project", "several", "--repo", "till"]):
        task, _ = run(stack, cwd, *options)
        assert (task["project"], task["repo_name"], task["verified"]) == ("several", "till", True)
