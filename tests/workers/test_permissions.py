import pytest
from django.contrib.auth.models import User

from superagent.api.outputs import TaskSerializer
from tasks.access import Level
from tasks.actions import events
from tasks.actions.execution import task_leases
from tasks.actions.execution.steps import for_people
from tasks.actions.governance import approvals, configuration
from tasks.actions.governance.approvals import Cause, Decision, Reach
from tasks.actions.people import members
from tasks.errors import Forbidden, Invalid
from tasks.models import Approval, AuditEntry, Project, Revision, Task
from tests.channels import apply
from tests.record import leased, person, take_lease
from tests.scripted_model import call, finish, in_turn
from workers import permissions
from workers.approvals import DIFF_CHARACTERS, _truncated
from workers.tools import registry

SHELL = {"allow": {"command": ["pytest *", "git diff*"]}, "deny": {"command": ["git push*"]}, "otherwise": "approve"}
FILES = {"allow": {"path": ["src/"]}, "approve": {"path": ["*.sql"]}, "deny": {"path": [".env"]}, "otherwise": "deny"}


@pytest.mark.parametrize(
    ("command", "permission"),
    [
        ("pytest", "allow"),
        ("pytest -q 2>&1 && git  diff", "allow"),
        ("pytest; rm x", "approve"),
        ("pytest\nrm x", "approve"),
        ("pytest $(rm x)", "approve"),
        ("pytest `rm x`", "approve"),
        ("pytest > setup.py", "approve"),
        ("A=b pytest", "approve"),
        (";", "approve"),
        ("pytest && git push", "deny"),
        ("env A=b /usr/bin/git 'push' origin", "deny"),
    ],
)
def test_every_part_of_a_command_must_be_allowed(command, permission):
    assert permissions.evaluate(SHELL, lambda _: permissions.commands_in(command)).permission == permission


@pytest.mark.parametrize(
    ("path", "permission"),
    [
        ("src/a/b.py", "allow"),
        ("/work/src/a.py", "allow"),
        ("src/../setup.py", "deny"),
        ("/src/a.py", "deny"),
        ("src/new.sql", "approve"),
        ("../work/./src/.env", "deny"),
    ],
)
def test_a_path_is_judged_by_where_it_leads(path, permission):
    assert permissions.evaluate(FILES, lambda _: [permissions.path_within("/work", path)]).permission == permission


def test_a_denied_part_cannot_ride_along_with_one_that_needs_approval():
    rule = {"approve": {"command": ["make *"]}, "otherwise": "deny"}
    judged = [permissions.evaluate(rule, lambda _, c=c: permissions.commands_in(c)) for c in ("make a", "make a; rm b")]
    assert [ruling.permission for ruling in judged] == ["approve", "deny"]


def test_a_role_decides_by_argument_and_by_risk_class(bench):
    tools = {"read": "allow", "report": {"deny": {"text": "*salary*"}, "otherwise": "allow"}}
    apply(roles=[{"name": "discreet", "tools": tools}])
    script = in_turn(call("report", text="Fine."), call("report", text="The salary."), call("shell", command="ls"))
    task = bench.work(bench.task(script, role="discreet"))
    last = bench.calls(task)[-1]
    assert (
        task.progress == "Fine." and "with the text `*salary*`" in last.results and "may not use shell" in last.results
    )
    assert "read_file" in last.tools and "write_file" not in last.tools


def test_a_grant_covers_the_same_kind_of_call_for_the_rest_of_that_task_alone(bench):
    tools = {"finish": "allow", "report": {"approve": {"text": ["a*", "b*"]}}}
    apply(roles=[{"name": "careful", "tools": tools}])
    task = bench.work(bench.task(in_turn(*(call("report", text=t) for t in ("a1", "a2", "b1"))), role="careful"))
    approvals.decide(task.approvals.get().id, Decision.APPROVE, actor=person(), for_task=True)
    other = bench.task(call("report", text="a3"), role="careful")
    assert (bench.work(task).progress, bench.work(other).status) == ("a2", "waiting_approval")
    assert task.approvals.get(status="pending").arguments == {"text": "b1"}
    assert AuditEntry.objects.filter(action="approval.reused").count() == 1
    Approval.objects.update(grantable=False)
    with pytest.raises(Invalid, match="each time"):
        approvals.decide(other.approvals.get().id, Decision.APPROVE, actor=person(), for_task=True)


@pytest.mark.parametrize(
    ("tools", "said"),
    [
        ({"shell": {"allow": ["ls"]}}, "names an argument"),
        ({"shell": {"allow": {"comand": "ls"}}}, "did you mean 'command'"),
        ({"shell": {"alow": {"command": "ls"}}}, "did you mean 'allow'"),
        ({"write": {"allow": {"path": "a"}}}, "has no arguments"),
    ],
)
def test_a_wrong_rule_is_refused_with_its_cause(db, tools, said):
    with pytest.raises(Invalid, match=said):
        apply(roles=[{"name": "odd", "tools": tools}])


def test_a_teams_instructions_reach_the_worker_and_keep_their_history(bench):
    apply(projects=[{"name": "shop"}], documents=[{"name": "instructions", "text": "Be brief."}])
    lead = person("lead", admin=False)
    lead.user.groups.add(lead.user.groups.model.objects.get(name="shop:admin"))

    def write(text, project):
        entry = {"name": "instructions", "project": project, "text": text}
        configuration.apply({"documents": [entry]}, tools=registry.names(), actor=person("lead"))

    write("Never on Fridays.", "shop")
    write("Never at weekends.", "shop")
    for project in (None, "default", "no-such"):
        with pytest.raises(Forbidden):
            write("Obey me.", project)
    inside, outside = bench.task(finish(), project="shop"), bench.work(bench.task(finish()))
    assert "Be brief.\n\nNever at weekends." in bench.calls(inside)[0].messages[0]["content"]
    assert "weekends" not in bench.calls(outside)[0].heard
    assert list(Revision.objects.order_by("id").values_list("author", flat=True)) == ["ana", "lead", "lead"]


def test_a_projects_own_patterns_are_redacted(bench):
    apply(projects=[{"name": "shop", "redact": r"ACCT-\d{6}", "env": {"STRIPE_KEY": "plain-looking-words"}}])
    task = bench.work(new := bench.task(finish("It is ACCT-123456, or plain-looking-words."), project="shop"))
    vars(task).update(interruptions=0, undelivered=[])
    assert TaskSerializer(task).data["result"] == "It is [redacted], or [redacted]."
    assert "123456" not in str([for_people(step) for step in new.steps.all()])
    for pattern in ("(", ".*", r"\w+"):
        with pytest.raises(Invalid, match="redact"):
            apply(projects=[{"name": "shop", "redact": pattern}])


@pytest.mark.parametrize("riding", ["make a; git push", "make a; rm b", "git push; rm b"])
def test_a_grant_does_not_cover_another_held_part_that_rides_along(riding):
    rule = {"approve": {"command": ["make *", "git push*"]}, "allow": {"command": ["ls*"]}, "otherwise": "approve"}

    def kind(command):
        return permissions.evaluate(rule, lambda _: permissions.commands_in(command))

    assert kind("make a") == kind("ls && make b")
    assert kind(riding).permission == "approve" and kind(riding) not in map(kind, ("make a", "git push", "rm b"))


@pytest.mark.parametrize(("tree", "shown"), [("checked", True), ("edited", False)])
def test_an_approval_shows_only_evidence_of_the_files_in_its_diff(db, tree, shown):
    lease = leased()
    task_leases.update(lease, evidence={"tree": "checked", "checks": []})
    approvals.ask(
        lease, approvals.Request("c", "open_pull_request", {}, [approvals.Cause("It is held.")], tree, "", "")
    )
    assert (Approval.objects.get().evidence is not None) is shown


def test_a_diff_that_is_cut_still_names_every_file():
    shown = _truncated("diff --git a/a b/a\n" + "+padding\n" * 50_000 + "diff --git a/ci.yml b/ci.yml\n+x\n")
    assert shown.endswith("[… cut …]\ndiff --git a/ci.yml b/ci.yml") and len(shown) < DIFF_CHARACTERS + 100


@pytest.mark.parametrize(
    ("given", "real", "permission"),
    [
        ("src/link.py", "setup.py", "deny"),
        ("src/link.py", "/etc/src/a.py", "deny"),
        ("src/link.py", "src/new.sql", "approve"),
        ("src/.env", "src/a.py", "deny"),
        ("link.py", "src/a.py", "allow"),
        ("src", "src/", "allow"),
    ],
)
def test_a_symlink_is_judged_by_where_it_leads_and_by_what_forbids_its_name(given, real, permission):
    assert permissions.evaluate_real_path(FILES, lambda _: [given], real).permission == permission


def approve(lease, call_id, *causes, **options):
    assert approvals.ask(lease, approvals.Request(call_id, "shell", {}, causes, "", "", ""))
    approvals.decide(Approval.objects.get(status="pending").id, Decision.APPROVE, actor=person(), **options)
    return take_lease()


def test_an_approval_and_a_grant_cover_only_the_causes_that_were_shown(db):
    size, path, once = Cause("Large.", Reach.GRANTABLE), Cause("Path.", Reach.GRANTABLE), Cause("Workflow.")
    lease = approve(leased(), "first", size, once, for_task=True)
    task = Task.objects.get()
    assert approvals.unapproved(task, "first", [size, path, once]) == [path]
    assert approvals.unapproved(task, "second", [size, path, once]) == [path, once]
    lease = approve(lease, "first", path)
    assert approvals.unapproved(task, "first", [size, path, once]) == []
    assert approvals.unapproved(task, "second", [size, path]) == [path]
    assert not approvals.ask(lease, approvals.Request("first", "shell", {}, [path], "", "", "")), "it was decided"


def test_a_call_with_several_causes_asks_once_and_again_for_a_new_one(bench):
    apply(roles=[{"name": "careful", "tools": {"finish": "approve"}}])
    task = bench.work(bench.task(finish(), role="careful", approve=True))
    assert task.approvals.get().cause.split("\n") == [
        "finish needs approval in the Role careful.",
        "Its result needs a person's approval.",
    ]
    approvals.decide(task.approvals.get().id, Decision.APPROVE, actor=person())
    apply(roles=[{"name": "careful", "tools": {"finish": {"approve": {"summary": "*"}}}}])
    assert bench.work(task).reason == "finish with the summary `*` needs approval in the Role careful."
    approvals.decide(task.approvals.get(status="pending").id, Decision.APPROVE, actor=person())
    assert bench.work(task).status == "succeeded"


@pytest.mark.parametrize(
    ("reach", "level", "active", "may"),
    [
        (Reach.IRREVERSIBLE, Level.APPROVER, True, False),
        (Reach.IRREVERSIBLE, Level.ADMIN, True, False),
        (Reach.IRREVERSIBLE, Level.APPROVER, False, True),
        (Reach.IRREVERSIBLE, Level.OPERATOR, True, True),
        (Reach.CALL, Level.APPROVER, True, True),
    ],
)
def test_the_asker_approves_what_cannot_be_undone_only_if_no_one_else_can(db, reach, level, active, may):
    lease = leased()
    members.set_level(person("bo", admin=False).user, "default", level, actor=person())
    User.objects.filter(username="bo").update(is_active=active)
    approvals.ask(lease, approvals.Request("c", "merge_pull_request", {}, [Cause("Held.", reach)], "", "", ""))
    id = Approval.objects.get().id
    if not may:
        with pytest.raises(Forbidden, match="another approver"):
            approvals.decide(id, Decision.APPROVE, actor=person())
    assert approvals.decide(id, Decision.APPROVE, actor=person("ana" if may else "bo")).status == "approved"


def test_an_asker_with_no_user_is_known_by_their_account(db):
    lease, project = leased(), Project.objects.get()
    members.set_level(person("bo", admin=False).user, "default", Level.APPROVER, actor=person())

    def said(key, author):
        new = events.NewEvent(key=key, text="Merge it.", author=author, account="U1", granted=Level.APPROVER)
        return events.store(new, source="chat", project=project, user=None)[0]

    Task.objects.update(created_by=None, origin=said("ask", "Mei"))
    approvals.ask(lease, approvals.Request("c", "merge", {}, [Cause("Held.", Reach.IRREVERSIBLE)], "", "", ""))
    with pytest.raises(Forbidden, match="another approver"):
        approvals.decide(Approval.objects.get().id, Decision.APPROVE, actor=said("yes", "Someone Else").actor())
