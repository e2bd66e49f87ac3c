import re
import threading

import psycopg
import pytest

from superagent.stack.home import Home
from superagent.stack.status import running
from tests.scripted_model import call, finish, in_turn, say
from tests.stack import git, make_repo, until

LINES = "".join(f"line {n}\n" for n in range(20))


def node(stack, id, *replies, **fields):
    return {"id": id, "goal": stack.model.goal(in_turn(*replies)), **fields}


def edit(old, new):
    return call("edit_file", path="notes.txt", old=f"{old}\n", new=f"{new}\n")


def test_branches_are_merged_and_checked_again_and_a_conflict_becomes_work(stack, tmp_path):
    repo = make_repo(tmp_path, {"notes.txt": LINES})
    nodes = [
        node(stack, "base", edit("line 1", "shared")),
        node(stack, "left", edit("shared", "left"), edit("line 10", "mine"), after=["base"]),
        node(stack, "right", edit("line 18", "right"), edit("line 10", "theirs"), after=["base"]),
        node(stack, "new", call("shell", command="cp plan.txt new.txt"), checks=["test -f new.txt"]),
        node(stack, "look", after=["left"], role="reviewer"),
    ]
    resolve = call("shell", command="sed -i '/^[<=>]/d' notes.txt")
    later = in_turn(finish(), resolve)
    opening = iter([call("write_file", path="plan.txt", content="plan"), call("plan", tasks=nodes)])

    def lead(request):
        return next(opening, None) or (later(request) if "made anew" in request.heard else call("wait"))

    task = stack.reaches(stack.task(lead, repo=repo, checks=["grep left notes.txt"]), "succeeded", 180)
    assert "conflict markers" in stack.calls(task)[-2].last
    kept = git(repo, "show", f"{task['branch']}:notes.txt").split("\n")
    assert sorted(line for line in kept if not line.startswith("line")) == ["left", "mine", "right", "theirs"]
    assert git(repo, "show", f"{task['branch']}:new.txt") == "plan"
    assert [check["command"] for check in task["evidence"]["checks"]] == ["grep left notes.txt", "test -f new.txt"]
    assert git(repo, "branch", "--list", "superagent/*").split() == [task["branch"]]
    assert len(stack.model.requests[nodes[-1]["goal"]]) == 1


def test_a_conflict_that_git_cannot_mark_loses_no_edit(stack, tmp_path):
    repo = make_repo(tmp_path, {"logo": b"\0old", "notes.txt": LINES})
    left = node(stack, "left", call("shell", command=r"printf '\0left' >logo; rm notes.txt"))
    right = node(stack, "right", call("shell", command=r"printf '\0right' >logo; echo more >>notes.txt"))
    stack.apply(workflows=[{"name": "clash", "nodes": [left, right]}])
    resolve = call("shell", command="cat *.conflict; rm *.conflict; cat logo logo.* >both")
    task = stack.task(in_turn(finish(), resolve), workflow="clash", repo=repo, checks=["true"])
    task = stack.reaches(task, "succeeded", 180)
    assert "logo.conflict, notes.txt.conflict" in stack.calls(task)[1].last
    assert "One of them deleted" in stack.calls(task)[2].last
    assert git(repo, "show", f"{task['branch']}:both") == "\0left\0right"


def test_to_roll_a_task_back_undoes_no_work_of_the_rest_of_its_graph(stack):
    first = node(stack, "first", call("write_file", path="first", content=""))
    opening = call("write_file", path="wrong", content=""), call("ask", question="Is it right?")
    second = node(stack, "second", *opening, call("write_file", path="second", content=""), after="first")
    stack.apply(workflows=[{"name": "undone", "nodes": [first, second]}])
    task = stack.task(finish(), workflow="undone", approve=True)
    [asking] = until("the question", lambda: stack.list(f"tasks/?parent={task['id']}&status=waiting_input"))
    stack.api.post(f"tasks/{asking['id']}/roll-back/", json={})
    stack.reaches(task, "waiting_approval")
    stack.api.post(f"tasks/{task['id']}/roll-back/", json={})
    [approval] = until("a new request", lambda: stack.list(f"approvals/?task={task['id']}&status=pending"))
    stack.api.post(f"approvals/{approval['id']}/decision/", json={"decision": "approve"})
    stack.reaches(task, "succeeded")
    assert sorted(each["name"] for each in stack.list(f"tasks/{task['id']}/artifacts/")) == ["first", "second"]


def test_a_child_finds_the_files_that_were_sent_to_its_parent(stack):
    maker = stack.reaches(stack.task(in_turn(call("write_file", path="log", content="It broke."))), "succeeded")
    reader = node(stack, "reader", call("read_file", path=".attachments/1/log"))
    task = stack.reaches(stack.task(in_turn(call("wait"), call("plan", tasks=[reader]), call("wait"))), "waiting_input")
    with psycopg.connect(running(Home(stack.home)).database_url) as database:
        sent = "UPDATE tasks_artifact SET kind = 'attachment', name = %s, task_id = %s WHERE task_id = %s"
        database.execute(sent, [".attachments/1/log", task["id"], maker["id"]])
    stack.api.post(f"tasks/{task['id']}/messages/", json={"text": "Read it."})
    stack.reaches(task, "succeeded")
    assert "It broke." in stack.model.requests[reader["goal"]][-1].last


def test_a_roll_back_point_discards_the_files_of_a_failed_round(stack, tmp_path):
    build = node(
        stack, "build", call("write_file", path="first", content=""), finish(), call("shell", command="ls >second")
    )
    test = node(stack, "test", call("give_up", reason="It crashed."), after=["build"], back_to="build")
    stack.apply(workflows=[{"name": "twice", "nodes": [build, test]}])
    task = stack.reaches(stack.task(finish(), workflow="twice"), "succeeded", 120)
    assert [each["name"] for each in stack.list(f"tasks/{task['id']}/artifacts/")] == ["second"]
    assert [each["round"] for each in stack.list(f"tasks/{task['id']}/nodes/")] == [1, 2]


def test_a_plan_needs_checks_and_a_forbidden_path_goes_back(stack, tmp_path):
    repo = make_repo(tmp_path / "repo", {"test_a.py": "def test_a():\n    assert 1\n    assert 2\n"})
    stack.apply(projects=[{"name": "ruled", "repo": str(repo), "forbid_paths": ["*.pem"]}])
    unchecked = call("plan", tasks=[{"id": "a", "goal": "Change it."}])
    undo = call("shell", command="rm key.pem")
    task = stack.task(
        in_turn(unchecked, call("write_file", path="key.pem", content=""), finish(), undo), project="ruled"
    )
    stack.reaches(task, "succeeded")
    assert all(said in stack.calls(task)[-1].results for said in ("no verification", "forbids changes"))


def test_a_mistake_in_a_workflow_is_given_with_its_line(stack, tmp_path):
    lines = ["workflows:", "  - name: bad", "    nodes:", "      - id: a", "        goal: Go.", "        role: nobody"]
    (tmp_path / "bad.yaml").write_text("\n".join(lines))
    assert "bad.yaml, line 6: In workflows > bad > nodes > a > role" in stack.cli("apply", tmp_path / "bad.yaml").stderr


@pytest.mark.slow
def test_200_children_finish_once_each_on_four_threads_through_a_kill(stack):
    stack.apply(roles=[{"name": "narrow", "capability": "narrow"}])
    pool, stuck, ran = stack.spawn("worker", "--queues", "work.narrow", "--threads", "4"), threading.Event(), []

    def child(request):
        ran.append(1)
        if len(ran) == 60:
            pool.kill()
            stuck.set()
        return finish()

    nodes = [{"id": f"n{n}", "goal": stack.model.goal(child)} for n in range(200)]
    task = stack.task(lambda request: say("Done.") if request.turns else call("plan", tasks=nodes), role="narrow")
    until("the kill", stuck.is_set, 200)
    second = stack.spawn("worker", "--queues", "work.narrow", "--threads", "4")
    stack.reaches(task, "succeeded", 200)
    second.terminate()
    children = stack.list(f"tasks/?parent={task['id']}")
    assert sorted(each["goal"] for each in children) == sorted(each["goal"] for each in nodes)
    assert {(each["status"], each["usage"]["model_calls"]) for each in children} == {("succeeded", 1)}
    assert len(ran) <= 204 and len(stack.calls(task)) <= 3


def test_run_shows_a_part_that_needs_someone_and_the_results_account(stack):
    ending = call("finish", summary="Made.", decisions=["Tabs, not spaces."], unverified=["It is quick."])
    stack.apply(workflows=[{"name": "asks", "nodes": [node(stack, "a", ending, approve=True)]}])
    run = stack.spawn("run", "Make it.", "--workflow", "asks")
    held = until("the request", lambda: re.search(r"Its child Task (\w+) needs someone", stack.log.read_text()))
    [approval] = stack.list(f"approvals/?task={held[1]}")
    stack.api.post(f"approvals/{approval['id']}/decision/", json={"decision": "approve"})
    assert run.wait(60) == 0
    assert all(said in stack.log.read_text() for said in ("Decided: Tabs, not spaces.", "Unverified: It is quick."))
