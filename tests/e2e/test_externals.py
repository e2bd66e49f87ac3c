"""Submodules and LFS files, in a Task's workspace and in its checks' copy."""

import hashlib
import os

import pytest

from tests.externals import ATTRIBUTES, head, link, pointer, store
from tests.scripted_model import call, finish, in_turn
from tests.stack import git, make_repo
from tests.stand_ins.gitea import AGENT, GiteaServer

LARGE, SMALL = os.urandom(9_000_000), b"\0inner"
FIX = call("write_file", path="a.txt", content="mended\n")
CHECK = (
    f"sha256sum large.bin | grep -q {hashlib.sha256(LARGE).hexdigest()}"
    " && grep -q inner lib/small.bin && grep -q deep lib/deep/deep.txt"
)


def shell(command):
    return call("shell", command=command)


@pytest.fixture
def repo(tmp_path):
    deep = make_repo(tmp_path / "deep", {"deep.txt": "deep\n"})
    lib = make_repo(tmp_path / "lib", {**ATTRIBUTES, "small.bin": pointer(SMALL), "lib.txt": "lib\n"})
    repo = make_repo(tmp_path / "repo", {**ATTRIBUTES, "large.bin": pointer(LARGE), "a.txt": "one\n"})
    link(repo, "lib", "../lib", link(lib, "deep", "../deep", head(deep)))
    store(repo, LARGE)
    store(lib, SMALL)
    return repo


def test_they_are_present_clean_and_delivered_unchanged(stack, repo):
    look = (
        f'{CHECK} && touch large.bin lib/small.bin && echo "[$(git status --short)]"; git submodule status --recursive'
    )
    script = in_turn(shell(look), FIX, shell("git mv large.bin x.bin && git commit -qam Move && cp x.bin large.bin"))
    setup = "git submodule update --init --recursive && cp lib/lib.txt lib/built && echo patched >> lib/lib.txt"
    task = stack.task(script, repo=repo, checks=[f"{CHECK} && test -f lib/built"], setup=setup)
    task = stack.reaches(task, "succeeded", 180)
    assert "[ M lib]" in stack.calls(task)[1].last.replace(" m ", " M ") and " lib/deep" in stack.calls(task)[1].last
    assert task["verified"] and task["result"] == "Done."
    assert git(repo, "diff", "--name-only", "main", task["branch"]).split() == ["a.txt", "x.bin"]
    assert f"{git(repo, 'show', task['branch'] + ':x.bin')}\n" == pointer(LARGE)


def test_a_changed_lfs_file_is_sent_back_and_an_edit_in_a_submodule_is_named(stack, repo):
    script = in_turn(
        *(FIX, shell("echo x >> large.bin; echo y > new.bin; echo z | tee lib/deep/deep.txt lib/more"), finish()),
        *(shell("git add new.bin; git commit -qm Add; git rm -q new.bin; git checkout large.bin"), finish()),
        *(shell(f"git reset -q {head(repo)}"), finish(), finish()),
    )
    task = stack.reaches(stack.task(script, repo=repo), "succeeded", 180)
    told = [each.last for each in stack.calls(task)]
    assert "neither saved nor delivered: lib, lib/deep" in stack.calls(task)[0].heard
    assert "delivered: large.bin, new.bin" in told[3] and "delivered: new.bin" in told[5]
    assert "lib/more, lib/deep/deep.txt" in told[7] and "lib/more, lib/deep/deep.txt" in task["result"]
    assert git(repo, "diff", "--name-only", "main", task["branch"]) == "a.txt"


def test_what_is_missing_is_named_to_the_model_and_the_person(stack, repo, tmp_path):
    (tmp_path / "deep").rename(tmp_path / "away")
    store(repo, LARGE).unlink()
    task = stack.task(in_turn(shell('echo "[$(git status --short)]"'), FIX), repo=repo)
    task = stack.reaches(task, "succeeded", 180)
    for said in (stack.calls(task)[0].heard, task["result"]):
        assert "The submodule lib/deep is missing" in said and "run `git lfs fetch` there: large.bin" in said
    assert "[]" in stack.calls(task)[1].last and git(repo, "diff", "--name-only", "main", task["branch"]) == "a.txt"


def test_a_tasks_own_url_is_not_followed_by_its_follow_up(stack, repo, tmp_path):
    secret = make_repo(tmp_path / "secret", {"secret": ""})
    git(secret, "fetch", str(tmp_path / "lib"), "main:lib")
    edit = shell(f"git config -f .gitmodules submodule.lib.url {secret}")
    first = stack.reaches(stack.task(in_turn(edit), repo=repo), "succeeded", 180)
    git(repo, "switch", first["branch"])
    later = stack.api.post(f"tasks/{first['id']}/send-back/", json={"text": stack.model.goal(in_turn())}).json()
    assert "its URL is not the one on the default branch" in stack.reaches(later, "succeeded", 180)["result"]


@pytest.mark.slow
def test_private_ones_come_with_the_forges_token_which_stays_out_of_the_sandbox(stack, tmp_path, tmp_path_factory):
    with GiteaServer(tmp_path_factory.mktemp("gitea")) as gitea:
        deep = make_repo(tmp_path / "deep", {"deep.txt": "deep\n"})
        lib = make_repo(tmp_path / "lib", {**ATTRIBUTES, "small.bin": pointer(SMALL)})
        repo = make_repo(tmp_path / "repo", {**ATTRIBUTES, "large.bin": pointer(LARGE)})
        names = [gitea.add_repo(deep)]
        link(lib, "deep", f"{gitea.url}/{names[0]}.git", head(deep))
        names.append(gitea.add_repo(lib))
        link(repo, "lib", f"../../{names[1]}.git", head(lib))
        names.append(gitea.add_repo(repo))
        gitea.add_lfs_object(names[1], SMALL)
        gitea.add_lfs_object(names[2], LARGE)
        stack.apply(
            projects=[{"name": "lfs", "repo": f"{gitea.url}/{names[2]}.git", "checks": [CHECK]}],
            channels=[{"name": "lfs", "kind": "gitea", "poll": 0, **gitea.settings(""), "repos": names}],
        )
        look = 'echo "[$(git status --short)]"; env; cat $(find . -name config) | grep -v process'
        task = stack.reaches(stack.task(in_turn(shell(look), FIX), project="lfs"), "succeeded", 180)
    seen = stack.calls(task)[1].last
    assert task["verified"] and "[]" in seen and gitea.tokens[AGENT] not in seen and "Authorization" not in seen
    stack.apply(channels=[{"name": "lfs", "enabled": False}])
