import json

import pytest

from tasks.actions.graphs import node_start, planning
from tasks.errors import Invalid
from tasks.graphs.nodes import NodeSpec
from tasks.models import Node, Task

API, WEB = "https://forge.example/acme/api.git", "https://forge.example/acme/web.git"
OTHER = {"name": "web", "repo": WEB, "base": "next", "setup": "npm ci", "checks": "npm test"}


def apply(api, *others):
    project = {"name": "default", "repo": API, "setup": "make", "checks": ["make test"], "repositories": list(others)}
    return api.send("configuration/", {"projects": [project]})


@pytest.mark.parametrize("given", ["web", "WEB", WEB])
def test_anyone_may_name_one_of_the_projects_repositories_and_no_other(api, anas_api, given):
    apply(api, OTHER)
    task = Task.objects.get(id=anas_api.start(repo=given)["id"])
    assert (task.repo, task.base, task.setup_command, task.all_checks) == (WEB, "next", "npm ci", ["npm test"])
    assert anas_api.start(repo="default")["repo"] == anas_api.start(repo=API)["repo"] == API
    assert anas_api.send("tasks/", {"goal": "Go.", "repo": f"{WEB}x"}).status_code == 403
    assert b"did you mean 'web'" in anas_api.send("tasks/", {"goal": "Go.", "repo": "webb"}).content
    assert anas_api.rows("projects/")[0]["repositories"][0]["repo"] == WEB


@pytest.mark.parametrize(
    ("other", "words"),
    [
        ({"name": "Web", "repo": f"{WEB}x"}, "the same name or"),
        ({"name": "default", "repo": f"{WEB}x"}, "the same name or"),
        ({"name": "again", "repo": API}, "the same name or"),
        ({"name": "empty", "repo": ""}, "git URL or its path"),
        ({"name": "odd", "repo": "ext::sh"}, "git URL or an absolute path"),
        ({"name": "odd", "repo": "/x", "check": "true"}, "checks"),
    ],
)
def test_a_wrong_repository_is_refused(api, other, words):
    response = apply(api, OTHER, other)
    assert response.status_code == 400 and words in response.content.decode()


def test_an_export_masks_a_repositorys_secret_and_applies_again(api):
    apply(api, OTHER | {"setup": "NPM_TOKEN=hunter2hunter2 npm ci"})
    exported = api.read("configuration/").json()
    assert "hunter2" not in json.dumps(exported) and WEB in json.dumps(exported)
    assert {change["outcome"] for change in api.send("configuration/", exported).json()["changes"]} == {"unchanged"}


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ([{"id": "a", "repo": WEB}], "has no repository"),
        ([{"id": "a", "repo": "default"}], "your own checks"),
        ([{"id": "a", "repo": "web"}, {"id": "b", "repo": "web", "after": "a"}], "would not have the files of a"),
        ([{"id": "a", "repo": "web"}, {"id": "b", "after": "a", "back_to": "a"}], "cannot be redone"),
    ],
)
def test_a_plan_that_cannot_deliver_is_refused(api, nodes, words):
    apply(api, OTHER)
    task = Task.objects.get(id=api.start(checks=["true"])["id"])
    with pytest.raises(Invalid, match=words):
        planning.check(task, [NodeSpec(goal="Go.", **node) for node in nodes], {})


def test_a_child_that_delivers_needs_the_verdicts_that_its_parent_needs(api):
    apply(api, OTHER)
    parent = Task.objects.get(id=api.start(review=True, approve=True, setup="mine", base="old")["id"])
    node = Node.objects.create(parent=parent, key="a", spec={"id": "a", "goal": "Go.", "repo": "web", "role": "coder"})
    child = node_start.start(parent, node, [], [])
    assert (child.review, child.approve, child.setup_command, child.base) == (True, True, "npm ci", "next")
