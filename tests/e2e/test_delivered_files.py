"""What is delivered is what the Task's own git shows, and paths are judged by where they lead."""

from tests.scripted_model import call, finish, in_turn
from tests.stack import git, make_repo


def with_links(path, files, links):
    repo = make_repo(path, files)
    for name, target in links.items():
        (repo / name).parent.mkdir(exist_ok=True)
        (repo / name).symlink_to(target)
    git(repo, "add", ".")
    git(repo, "commit", "--message=Links")
    return repo


def test_the_model_hears_once_of_each_ignored_file_that_it_made(stack, tmp_path):
    repo = make_repo(tmp_path, {".gitignore": "*.log\nlib/\n"})
    script = in_turn(
        call("write_file", path="a.log", content=""),
        call("shell", command="mkdir lib; touch lib/b.js"),
        finish(),
        call("shell", command="git add -f lib"),
    )
    task = stack.reaches(stack.task(script, repo=repo), "succeeded")
    calls = stack.calls(task)
    assert "Git ignores a.log," in calls[1].last and "Git ignores lib/," in calls[3].last and len(calls) == 5
    assert git(repo, "ls-tree", "-r", "--name-only", task["branch"]).split() == [".gitignore", "lib/b.js"]


def test_a_childs_forced_file_survives_the_merge_and_its_parents_later_work(stack, tmp_path):
    repo = make_repo(tmp_path, {".gitignore": "*.log\n"})
    child = stack.model.goal(in_turn(call("shell", command="touch a.log; git add -f a.log")))
    script = in_turn(call("plan", tasks=[{"id": "a", "goal": child}]), call("wait"), call("shell", command="touch b"))
    task = stack.reaches(stack.task(script, repo=repo, checks=["test -e a.log"]), "succeeded")
    assert git(repo, "ls-tree", "--name-only", task["branch"]).split() == [".gitignore", "a.log", "b"]


def test_no_file_tool_reaches_through_a_link_or_a_search_what_its_role_keeps_back(stack, tmp_path):
    files = {"vault/key": "quince-secret", "src/a": "quince-open"}
    repo = with_links(
        tmp_path, files, {"src/key": "../vault/key", "src/dir": "../vault", "src/AGENTS.md": "../vault/key"}
    )
    rule = {"deny": {"path": ["vault/"]}, "otherwise": "allow"}
    tools = dict.fromkeys(["read_file", "write_file", "edit_file", "search"], rule)
    stack.apply(roles=[{"name": "fenced", "tools": {**tools, "read": "allow"}}])
    script = in_turn(
        call("read_file", path="src/key"),
        call("read_file", path="src/dir"),
        call("edit_file", path="src/dir/key", old="q", new="k"),
        call("write_file", path="src/dir/../vault/new", content=""),
        call("search", pattern="quince", path="src/dir"),
        call("search", pattern="quince"),
        call("search", pattern="quince", glob="vault/*", context=2),
        call("search", pattern="secret", files_only=True, path="/workspace"),
        call("find_files", glob="*"),
        call("read_file", path="src/a"),
    )
    task = stack.reaches(stack.task(script, repo=repo, role="fenced"), "succeeded")
    heard = stack.calls(task)[-1].results
    assert heard.count("Your Role may not") == 5 and "`src/key` leads to `vault/key`" in heard
    assert "quince-open" in heard and "quince-secret" not in heard and not task["branch"]
    assert "[1 match in 1 file]" in heard and heard.count("No matches.") == 2 and "src/key\n[4 files]" in heard


def test_a_projects_paths_hold_for_a_file_that_a_link_leads_to(stack, tmp_path):
    repo = with_links(tmp_path, {"shared/a": "1", "shared/b": "1"}, {"keys/a": "../shared/a", "db/b": "../shared/b"})
    stack.apply(projects=[{"name": "linked", "repo": str(repo), "forbid_paths": ["keys/"], "approve_paths": ["db/"]}])
    script = in_turn(
        call("shell", command="echo 2 | tee keys/a db/b"), finish(), call("shell", command="printf 1 > keys/a")
    )
    task = stack.reaches(stack.task(script, project="linked"), "waiting_approval")
    assert "undo yours: shared/a" in stack.calls(task)[-1].results and "a change to db/" in task["reason"]
    stack.api.post(f"tasks/{task['id']}/cancel/")
