import threading
from datetime import timedelta

import pytest
from django.db import connection, transaction
from django.utils import timezone

from tasks.actions import sweep
from tasks.actions.governance import approvals, configuration
from tasks.actions.governance.approvals import Decision
from tasks.actions.graphs import node_start, planning, scheduler
from tasks.actions.tasks import acceptance, cancel_retry, creation, inbox, outcomes, rollback, understanding
from tasks.errors import Conflict, Invalid
from tasks.graphs import conditions
from tasks.graphs.nodes import NodeSpec
from tasks.models import Approval, Notice, Role, Task
from tests.record import at_once, current, leased, new_task, person, take_lease
from tests.scripted_model import call, finish, in_turn, say
from tests.stack import until
from workers.tools import registry


def apply(**sections):
    configuration.apply(sections, tools=registry.names(), actor=person())


def gives(summary="Done.", **output):
    return call("finish", summary=summary, output=output)


def node(bench, id, script=None, **fields):
    return {"id": id, "goal": bench.model.goal(script or finish(f"result-{id}")), **fields}


def planner(*plans):
    """Makes each plan when it is free to, and otherwise speaks plain words, which wait or finish."""
    waiting = list(plans)

    def script(request):
        may_plan = not request.turns or "To go on, call" in request.last
        return call("plan", tasks=waiting.pop(0)) if waiting and may_plan else say("All is done.")

    return script


def run_workflow(bench, *nodes, **fields):
    apply(workflows=[{"name": "flow", "nodes": list(nodes)}])
    return bench.work(bench.task(call("give_up", reason="A part failed."), workflow="flow", **fields))


def states(task):
    return dict(task.nodes.values_list("key", "state"))


def heard_by(bench, node):
    return [request.heard for request in bench.model.requests[node["goal"]]]


def decide(decision, reason=""):
    approvals.decide(Approval.objects.get(status="pending").id, decision, actor=person(), reason=reason)


def test_a_failure_replans_only_what_depends_on_it(bench):
    a, b = node(bench, "a"), node(bench, "b", call("give_up", reason="No such file."), retries=1)
    c, mended = node(bench, "c", after=["a", "b"]), node(bench, "b")
    apply(projects=[{"name": "default", "notify": "api:team"}])
    task = bench.work(bench.task(planner([a, b, c], [mended])))
    assert task.status == "succeeded" and set(states(task).values()) == {"succeeded"}
    assert [len(heard_by(bench, each)) for each in (a, b, mended, c)] == [1, 2, 1, 1]
    assert "result-a" in heard_by(bench, c)[0] and "result-b" in heard_by(bench, c)[0]
    assert "result-c" in bench.calls(task)[-1].heard
    assert [notice.task for notice in Notice.objects.all()] == [task]


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ([{"id": "a", "after": ["b"]}, {"id": "b", "after": ["a"]}], "cycle"),
        ([{"id": "a", "after": ["z"]}], "no node 'z'"),
        ([{"id": "a"}, {"id": "a"}], "two nodes"),
        ([{"id": "a", "role": "wrtier"}], "writer"),
        ([{"id": "a", "role": "researcher"}], "more permissions"),
        ([{"id": "a", "when": "b.ok"}, {"id": "b"}], "may read only input"),
        ([{"id": "a", "output": {"properties": {"ok": {}}}, "until": "a.okk"}], "did you mean 'ok'"),
        ([{"id": "a", "when": "__import__('os')"}], "no condition"),
        ([{"id": "a", "tokens": 10**9}], "over budget"),
        ([{"id": "a", "claims": ["db"]}], "may claim only staging"),
        ([{"id": "a", "output": {"$ref": "#"}}], "may not use $ref"),
        ([{"id": str(n)} for n in range(501)], "500"),
    ],
)
def test_an_unsound_plan_is_refused_whole_with_its_cause(bench, nodes, cause):
    plan = call("plan", tasks=[{"goal": "Work.", **each} for each in nodes])
    task = bench.work(bench.task(in_turn(plan), claims=["Staging"]))
    assert cause in bench.calls(task)[-1].last and Task.objects.count() == 1


def test_plans_go_three_generations_deep_and_a_cancel_reaches_them_all(bench):
    deepest = node(bench, "n", in_turn(call("plan", tasks=[{"id": "x", "goal": "More."}]), call("wait")))
    task = bench.task(planner([node(bench, "n", planner([node(bench, "n", planner([deepest]))]))]))
    assert bench.work(task).waiting_for == "child" and "no tool named plan" in heard_by(bench, deepest)[-1]
    cancel_retry.cancel(task.id, actor=person())
    scheduler.catch_up()
    assert list(Task.objects.values_list("status", flat=True)) == ["cancelled"] * 4 and not scheduler.is_open(task.id)


def test_a_child_needs_approval_for_what_its_parent_would(bench):
    apply(roles=[{"name": "careful", "tools": {"read": "allow", "plan": "allow", "write_file": "approve"}}])
    apply(roles=[{"name": "scribe", "tools": {"read": "allow", "write_file": "allow"}}])
    child = node(bench, "a", call("write_file", path="x", content=""), role="scribe")
    task = bench.work(bench.task(planner([child]), role="careful"))
    assert task.children.get().status == "waiting_approval"


def test_a_workflow_fans_out_branches_and_asks_its_own_model_nothing(bench):
    topics = [{"name": "tea", "sure": 0.9}, {"name": "spam", "sure": 0.1}, {"name": "jam", "sure": 0.5}]
    scan = node(bench, "scan", gives(topics=topics, urgent=False))
    write = node(bench, "write", gives("Written.", ok=True), after="scan", each="scan.topics")
    write |= {"when": "item.sure > 0.2", "approve": "item.sure < 0.8", "role": "research"}
    page, calm = node(bench, "page", after=["scan"], when="scan.urgent"), node(bench, "calm", after=["page"])
    task = run_workflow(bench, scan, write, page, calm, last := node(bench, "sum", after=["write", "page"]))
    held = Approval.objects.get().task
    assert (task.waiting_for, held.input["name"], held.role.name) == ("child", "jam", "writer")

    decide(Decision.APPROVE)
    task = bench.work(task)
    assert (task.status, task.result, task.model_calls) == ("succeeded", "result-sum", 0)
    assert task.output["write"] == [{"ok": True}] * 2 and heard_by(bench, last)[0].count("Written.") == 2
    assert [key for key, state in sorted(states(task).items()) if state == "skipped"] == ["calm", "page"]


@pytest.mark.parametrize(("verdicts", "status"), [([False, True], "succeeded"), ([False] * 3, "failed")])
def test_a_loop_goes_back_with_feedback_and_is_bounded(bench, verdicts, status):
    start, draft = node(bench, "start"), node(bench, "draft", after=["start"])
    judge = in_turn(*(gives("Too long.", ok=ok) for ok in verdicts))
    task = run_workflow(
        bench, start, draft, node(bench, "judge", judge, after=["draft"], until="judge.ok", back_to="draft")
    )
    assert (task.status, len(heard_by(bench, start)), len(heard_by(bench, draft))) == (status, 1, len(verdicts))
    assert "Too long." in heard_by(bench, draft)[1]


@pytest.mark.parametrize(
    ("nodes", "said"),
    [
        ([{"id": "a", "goal": "A.", "aftr": "b"}], "nodes > a: there is no setting 'aftr'"),
        ([{"id": "a", "goal": "A.", "after": "a"}], "nodes > a > after: this is a cycle"),
        ([{"id": "a"}], "nodes > a > goal: this is required"),
        ([{"id": "a", "goal": "A.", "output": {"type": "lst"}}], "nodes > a > output: this is not a JSON Schema"),
    ],
)
def test_a_workflow_with_a_mistake_is_refused(db, nodes, said):
    with pytest.raises(Invalid, match=f"In workflows > flow > {said}"):
        apply(workflows=[{"name": "flow", "nodes": nodes}])


def test_input_and_output_must_fit_their_contracts(bench):
    needs = {"type": "object", "required": ["n"], "properties": {"n": {"type": "integer", "minimum": "1"}}}
    apply(roles=[{"name": "counter", "input": needs, "output": needs}])
    with pytest.raises(Invalid, match="'n' is a required property"):
        new_task(role="counter")
    task = bench.work(bench.task(in_turn(gives(n=0), gives(n=2)), role="counter", input={"n": 1}))
    assert task.output == {"n": 2} and "at $.n, 0 is less than the minimum" in bench.calls(task)[-1].last


def test_a_failed_task_is_tried_again_as_often_as_its_policy_says(bench):
    bench.work(bench.task(call("give_up", reason="No."), retries=2))
    assert list(Task.objects.values_list("status", "retries_left")) == [("failed", 0)] * 3


def test_tasks_that_claim_resources_in_opposite_orders_take_turns(bench):
    first, second, free = (bench.task(in_turn(call("wait")), claims=c) for c in (["a", "b"], ["b", "a"], ["c"]))
    assert [bench.work(each).waiting_for for each in (first, second, free)] == ["event", "resource", "event"]
    inbox.say(first.id, "Go on.", actor=person())
    assert bench.work(second).waiting_for == "event"


def test_a_reviewer_with_a_fresh_context_and_then_a_person_can_send_a_result_back(bench):
    bench.model.reviewer = in_turn(
        call("review", passed=False, problems=["No source."]), *[call("review", passed=True)] * 2
    )
    opening = call("understand", criteria=["It names a source."]), call("report", text="my musing")
    script = in_turn(*opening, finish(), finish("Done, by the manual."), finish("By the manual."))
    task = bench.work(bench.task(script, review=True, approve=True))
    asked = bench.model.requests["review"][0].heard
    assert "It names a source." in asked and "my musing" not in asked and "No source." in bench.calls(task)[-1].last
    decide(Decision.REJECT, "Shorter.")
    assert bench.work(task).status == "waiting_approval" and "Shorter." in bench.calls(task)[-1].last
    decide(Decision.APPROVE)
    assert bench.work(task).status == "succeeded"


def test_a_persons_correction_of_the_criteria_stands(bench):
    own = call("understand", criteria=["It is quick."])
    task = bench.work(bench.task(in_turn(own, call("wait"), own)))
    understanding.correct(task.id, understanding.Understanding(["It is right."], [], []), actor=person())
    assert bench.work(task).understanding["criteria"] == ["It is right."]
    assert "It is right." in bench.calls(task)[-1].heard


def test_claims_are_traced_to_steps_and_contradictions_go_to_a_person(bench):
    def finder(id, year):
        found = {"claim": f"Built in {year}.", "quote": f"OPENED  in {year}", "about": "Year built", "value": year}
        findings = [found, {"claim": "It is haunted.", "quote": "ghosts were seen"}]
        part = node(bench, id, call("finish", summary="Found.", findings=findings))
        return part | {"goal": f"{part['goal']} The plaque says that it opened in {year}."}

    task = run_workflow(bench, finder("a", 1901), finder("b", 1910))
    cause = Approval.objects.get(task=task).cause
    assert all(f"- {year}: Built in" in cause for year in (1901, 1910)) and cause.count("Step 1)") == 2
    decide(Decision.APPROVE)
    assert bench.work(task).account["unverified"] == ["It is haunted."] * 2


def lay_out(lease, *nodes):
    specs = [NodeSpec(goal="Work.", **each) for each in nodes]
    planning.store_plan(lease, specs, {spec.id: [Role.objects.get(name="coder")] for spec in specs})


def succeed(lease, output=None):
    outcomes.succeed(lease, result="Done.", output=output, verified=False, reason="")


def test_a_cancel_holds_though_a_child_ends_at_that_moment(transactional_db):
    parent, ending = leased(), threading.Event()
    lay_out(parent, {"id": "a"}, {"id": "b"})
    child = take_lease()

    def someone_waits():
        with connection.cursor() as cursor:
            return cursor.execute("SELECT 1 FROM pg_locks WHERE NOT granted").fetchone()

    @transaction.atomic
    def end():
        succeed(child)
        ending.set()
        until("the cancel to wait for the child's row", someone_waits)

    at_once(end, lambda: ending.wait() and cancel_retry.cancel(parent.task_id, actor=person()))
    assert sorted(Task.objects.values_list("status", flat=True)) == ["cancelled", "cancelled", "succeeded"]


def test_a_node_that_starts_while_it_is_being_replanned_keeps_its_task(db):
    parent = leased()
    lay_out(parent, {"id": "a"}, {"id": "b", "after": "a"})
    succeed(take_lease())
    scheduler.catch_up()
    lay_out(parent, {"id": "b"})
    assert Task.objects.filter(parent=parent.task_id).count() == 2


def test_a_replanned_fan_out_keeps_only_the_results_of_items_that_are_still_there(db):
    parent = leased(input={"old": ["tea", "jam", "ham"], "new": ["tea", "egg"]})
    lay_out(parent, {"id": "all", "each": "input.old"})
    for child in [take_lease() for _ in range(3)]:
        item = current(child).input
        outcomes.fail(child, "No.") if item == "ham" else succeed(child, item)
    scheduler.catch_up()
    lay_out(parent, {"id": "all", "each": "input.new"})
    child = take_lease()
    assert '"old"' in current(child).background
    succeed(child, "egg")
    scheduler.catch_up()
    assert current(parent).nodes.get(key="all").output == ["tea", "egg"]


def test_a_graph_that_cannot_go_on_is_never_waited_for(bench):
    plan, broken = call("plan", tasks=[node(bench, "b", after="a")]), node(bench, "a", call("give_up", reason="No."))
    task = bench.work(bench.task(in_turn(call("plan", tasks=[broken]), call("wait"), plan, call("wait"))))
    assert all(said in bench.calls(task)[-1].results for said in ("would never start", "will not go on by themselves"))
    assert task.account["unverified"] == ["The part a did not succeed."]


def test_a_workflows_model_cannot_get_round_a_checkpoint(bench):
    gate = node(bench, "gate", call("give_up", reason="No."), role="reviewer", approve=True, when="input.go")
    apply(workflows=[{"name": "flow", "nodes": [gate]}])
    script = in_turn(finish(), call("plan", tasks=[node(bench, "gate", when="input.no")]), call("wait"))
    task = bench.work(bench.task(script, workflow="flow", input={"go": True}))
    assert (task.status, task.reason) == ("waiting_approval", "These parts of its workflow did not succeed: gate.")
    decide(Decision.REJECT, "Try again.")
    anew = bench.work(task).nodes.get().task
    assert (anew.status, anew.role.name) == ("waiting_approval", "reviewer")


def test_children_share_their_parents_caps_and_make_no_schedule(bench):
    parts = [node(bench, id, call("wait"), role="code") for id in "abc"]
    task = bench.work(bench.task(planner(parts), max_tokens=100_000, max_steps=9))
    children = task.children.all()
    assert sum(child.max_tokens for child in children) < 100_000 - task.tokens
    assert {(child.max_steps, child.role.name) for child in children} == {(9, "coder")}
    assert "schedule" in bench.calls(task)[0].tools and "schedule" not in bench.calls(children[0])[0].tools


def test_a_child_cannot_be_sent_back_to_work_alone(bench):
    child = run_workflow(bench, node(bench, "a")).children.get()
    with pytest.raises(Conflict, match="is a part of"):
        acceptance.send_back(child.id, "More.", actor=person())


def test_a_retry_keeps_its_model_and_its_deadline(db):
    deadline = timezone.now() + timedelta(hours=1)
    outcomes.fail(leased(retries=1, model="strong", deadline=deadline), "No.")
    scheduler.catch_up()
    assert list(Task.objects.values_list("model", "deadline")) == [("strong", deadline)] * 2


def test_a_parent_that_is_rolled_back_still_knows_its_childrens_results(bench):
    task = bench.work(bench.task(planner([node(bench, "a"), node(bench, "b", call("wait"))])))
    rollback.roll_back(task.id, None, actor=person())
    bench.model.requests.clear()
    assert "result-a" in bench.calls(bench.work(task))[0].heard


@pytest.mark.parametrize(
    "condition", ["a.ok == True", "a.ok != no", "a.risk == 'very high'", 'a.risk != "low"', "a.n >= '3'", "a.id == '7'"]
)
def test_a_conditions_value_is_read_however_it_is_spelt(condition):
    assert conditions.evaluate(condition, {"a": {"ok": True, "risk": "very high", "n": 3, "id": "7"}}) is True


def test_dispatch_picks_the_cheaper_role_until_it_has_a_backlog(db):
    prices = {"cheap": 1, "dear": 9}
    apply(
        models=[{"name": name, "input": price, "output": price} for name, price in prices.items()],
        roles=[{"name": name, "model": name} for name in prices],
    )
    for _ in range(11):
        assert node_start.pick_role(["dear", "cheap"]) == "cheap"
        new_task(role="cheap")
    assert node_start.pick_role(["dear", "cheap"]) == "dear"


def test_a_child_that_waits_for_nothing_does_not_stall_its_parent(bench):
    task = bench.task(in_turn(call("plan", tasks=[node(bench, "idle", call("wait"))]), call("wait")))
    child = bench.work(task).children.get()
    assert child.status == "waiting_input" and child.wake_at < timezone.now() + timedelta(minutes=1)
    Task.objects.filter(id=child.id).update(wake_at=timezone.now())
    sweep.repair()
    assert bench.work(child).status == "failed" and "nobody sent" in bench.calls(task)[-1].heard


def test_a_follow_up_does_not_get_round_a_workflows_approval(bench):
    apply(workflows=[{"name": "publish", "nodes": [node(bench, "write", approve=True)]}])
    task = cancel_retry.cancel(new_task(workflow="publish").id, actor=person())
    later = cancel_retry.follow_up(
        task, bench.model.goal(finish()), actor=person(), provenance=creation.Provenance(task.thread)
    )
    assert bench.work(later).status == "waiting_approval"
