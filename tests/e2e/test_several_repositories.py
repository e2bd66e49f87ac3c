"""A Project with several repositories, in which a goal that spans them has a result in each."""

import pytest

from tests.scripted_model import call, finish, in_turn
from tests.stack import git, make_repo, until
from tests.stand_ins.github import GitHubStandIn


def write(path, content="new\n"):
    return call("write_file", path=path, content=content)


def node(stack, id, *replies, **fields):
    return {"id": id, "goal": stack.model.goal(in_turn(*replies)), **fields}


def lead(*nodes, before=()):
    opening = iter([*before, call("plan", tasks=list(nodes))])
    return lambda request: next(opening, None) or (finish() if "No part is running" in request.heard else call("wait"))


def children(stack, task):
    return {child["repo_name"]: child for child in stack.list(f"tasks/?parent={task['id']}") if child["delivers"]}


def test_each_local_repository_gets_a_branch_from_its_own_base_setup_and_checks(stack, tmp_path):
    api, web = make_repo(tmp_path / "api", {"api": ""}), make_repo(tmp_path / "web", {"web": "", ".gitignore": "made"})
    git(web, "branch", "stable")
    git(web, "commit", "--allow-empty", "-m", "Later")
    other = {"name": "web", "repo": str(web), "description": "The pages.", "base": "stable", "setup": "touch made"}
    other["checks"] = ["test -f made -a -f page"]
    stack.apply(projects=[{"name": "both", "repo": str(api), "checks": ["test -f api"], "repositories": [other]}])
    inner = stack.model.goal(lead(node(stack, "inner", write("page"))))
    nodes = [
        node(stack, "first", write("route")),
        {"id": "pages", "goal": inner, "repo": "Web", "after": ["first"]},
        node(stack, "last", call("shell", command="cp route copy"), after=["pages"]),
    ]
    task = stack.reaches(stack.task(lead(*nodes, before=[write("plan")]), project="both"), "succeeded", 240)
    child = children(stack, task)["web"]
    assert "both (yours)\nweb: The pages." in stack.calls(task)[0].heard
    assert task["verified"] and child["verified"] and f"web: the branch {child['branch']}" in task["result"]
    assert git(api, "diff", "--name-only", "main", task["branch"]).split() == ["copy", "plan", "route"]
    assert git(web, "diff", "--name-only", "stable", child["branch"]) == "page"
    assert git(web, "rev-parse", f"{child['branch']}~") == git(web, "rev-parse", "stable")

    direct = stack.reaches(stack.task(in_turn(write("page")), project="both", repo="web"), "succeeded")
    again = stack.reaches(stack.api.post(f"tasks/{direct['id']}/retry/").json(), "succeeded")
    assert (again["repo"], again["base"]) == (str(web), "stable")
    assert [check["command"] for check in direct["evidence"]["checks"]] == other["checks"]


@pytest.mark.slow
def test_each_repository_of_a_forge_gets_a_pull_request_that_outlives_the_parent(stack, tmp_path):
    with GitHubStandIn(tmp_path) as github:
        github.hook_url = f"{stack.url}/hooks/spans/"
        names = ["api", "web", "sdk"]
        urls = {name: github.add_repo(f"spans/{name}", {name: ""}, private=name != "sdk") for name in names}
        listed = [{"name": name, "repo": url, "checks": [f"test -f {name}"]} for name, url in urls.items()]
        settings = {"api_url": github.api_url, "token": github.token, "secret": github.secret, "poll": 0}
        stack.apply(
            projects=[{"name": "spans", "repositories": listed}],
            channels=[{"name": "spans", "kind": "github", "repos": [f"spans/{name}" for name in names], **settings}],
            rules=[{"name": "spans", "when": {"channel": "spans", "kind": "issues.opened"}, "then": "start"}],
        )
        gives = call("finish", summary="Adds it.", output={"route": "/total"})
        opens = call("open_pull_request", title="Show the total", body="It is new.")
        nodes = [
            node(stack, "api", write("new"), gives, repo="api", output={"type": "object"}),
            node(stack, "web", write("new"), opens, finish(), write("more"), finish(), repo="web", after=["api"]),
            node(stack, "sdk", write("new"), repo="sdk"),
        ]
        task = stack.reaches(stack.task(lead(*nodes), project="spans"), "succeeded", 240)
        pulls = {name: github.pulls(f"spans/{name}")[0]["html_url"] for name in names}
        assert task["verified"] and all(url in task["result"] for url in pulls.values())
        assert all(each in stack.calls(nodes[1])[0].heard for each in (pulls["api"], "/total"))

        def linked(name):
            said = " ".join(comment["body"] for comment in github.comments(f"spans/{name}", 1))
            return {other for other in names if pulls[other] in said}

        until("the links", lambda: (linked("api"), linked("web")) == ({"web", "sdk"}, {"api", "sdk"}))
        assert not linked("sdk")  # It is public, and the others are private.

        web = children(stack, task)["web"]
        github.comment("spans/web", 1, "Add more.")
        until("the next round", lambda: "more" in github.git("spans/web", "ls-tree", web["branch"]), 120)
        github.merge("spans/web", 1)
        stack.reaches(web, "succeeded")
        github.close("spans/api", 1)
        stack.reaches(children(stack, task)["api"], "cancelled")

        github.open_issue("spans/web", stack.model.goal(in_turn()))
        started = until("its Task", lambda: [t for t in stack.list("tasks/?project=spans") if t["origin"]])
        assert (started[0]["repo"], started[0]["repo_name"]) == (urls["web"], "web")
        stack.reaches(started[0], "succeeded")
