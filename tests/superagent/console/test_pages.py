import re

import pytest
from django.contrib import admin
from django.contrib.auth.models import Group, User
from django.urls import reverse
from django.utils import timezone

from superagent.router import intake
from tasks.actions import artifacts, commands, leases, lifecycle, notices, people, steps
from tasks.actions.events import NewEvent
from tasks.actors import INSTALLER
from tasks.models import (
    ApiToken,
    Approval,
    Artifact,
    AuditEntry,
    Event,
    Executor,
    Notice,
    Project,
    Role,
    Rule,
    Task,
    Thread,
)

MARKUP = "<img src=x onerror=alert(1)>"


def url(model, page, *arguments):
    return reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_{page}", args=arguments)


@pytest.fixture
def task(leased, root):
    """A Task with markup wherever a model or a person can put text."""
    lease = leased(MARKUP)
    ending = {"exit_code": 1, "output": MARKUP, "stopped": "", "seconds": 1}
    call = {"id": "c1", "name": "shell", "arguments": {"command": MARKUP}}
    history = {
        "brief": {"text": MARKUP},
        "reply": {"text": MARKUP, "reasoning": "private musing", "calls": [call], "warning": "The window is small."},
        "result": {"text": MARKUP, "data": ending},
        "check": {"phase": "after", "command": MARKUP, **ending},
    }
    steps.append(lease, 0, [steps.Entry(*step) for step in history.items()])
    Executor.objects.create(name="one", problem=MARKUP, seen_at=timezone.now())
    evidence = {"checks": [{"command": MARKUP, "before": ending, "after": ending}]}
    leases.update(lease, evidence=evidence, result=MARKUP, reason=MARKUP, output={"a": MARKUP}, executor="one")
    commands.begin(lease, "c1", MARKUP)
    artifacts.replace(lease, [artifacts.Content(Artifact.Kind.FILE, MARKUP, MARKUP.encode())])
    people.issue_token(root, MARKUP, actor=INSTALLER)
    return Task.objects.get()


@pytest.fixture
def routed(task, root, held):
    """A row of each of the Router's kinds, again with markup."""
    Rule.objects.create(name="all", when={"author": [MARKUP]}, then="start", instructions=MARKUP)
    said = {"text": MARKUP, "author": MARKUP, "subject": MARKUP, "conversation": MARKUP, "payload": {MARKUP: MARKUP}}
    held(MARKUP, goal=MARKUP)
    intake.hear(NewEvent(key=MARKUP, addressed=True, **said), source="api", project=task.project, user=root)
    notices.tell(Notice.objects.all(), [MARKUP], [])


def test_every_list_and_page_shows_text_as_text(console, routed):
    for model in admin.site._registry:
        listed = url(model, "changelist")
        for page in (listed, f"{listed}?q=img", *(url(model, "change", row.pk) for row in model.objects.all())):
            response = console.get(page)
            assert (page, response.status_code, MARKUP in response.text) == (page, 200, False)


def test_a_tasks_page_shows_its_steps_evidence_and_files_but_no_reasoning(console, task):
    page = console.get(url(Task, "change", task.id)).text
    assert "The window is small." in page and "failed with exit code 1" in page and "private musing" not in page
    download = console.get(re.search(r'href="([^"]*/artifacts/[^"]*)"', page)[1])
    assert (download.getvalue(), download["Content-Type"]) == (MARKUP.encode(), "application/octet-stream")
    assert "task.created" in console.get(re.search(r'href="([^"]*auditentry/\?task=[^"]*)"', page)[1]).text


def test_buttons_steer_a_task_through_the_actions(console, task):
    for form in ({"verb": "say", "text": "Hello."}, *({"verb": verb} for verb in ("pause", "resume", "cancel"))):
        console.post(url(Task, "steer", task.id), form)
    actions = list(task.audit.filter(actor="root").order_by("id").values_list("action", flat=True))
    assert actions[1:5] == ["message.sent", "task.needs_human", "task.pending", "task.cancelled"]
    assert "cannot become" in console.post(url(Task, "steer", task.id), {"verb": "pause"}, follow=True).text
    console.post(url(Task, "changelist"), {"action": "retry", "_selected_action": task.id})
    assert task.retries.count() == 1


def test_no_form_sets_a_status_or_edits_history(console, task):
    console.post(url(Task, "change", task.id), {"status": "succeeded"})
    assert console.get(url(Task, "steer", task.id), {"verb": "cancel"}).status_code == 405
    assert console.post(url(Task, "delete", task.id), {"post": "yes"}).status_code == 403
    assert console.post(url(AuditEntry, "change", task.audit.first().id), {"actor": "x"}).status_code == 403
    assert Task.objects.get().status == "running"


def test_a_non_admin_sees_only_the_tasks_of_her_projects(client, ana, task, leased, shop):
    Task.objects.update(project=shop)
    hers = leased("Hers.", ana).task_id
    client.force_login(ana)
    listed = client.get(url(Task, "changelist")).text
    assert (hers in listed, task.id in listed) == (True, False)
    assert client.get(url(Task, "change", task.id)).status_code == 404
    assert client.get(url(Task, "download", task.id, task.artifacts.get().id)).status_code == 404
    assert client.post(url(Task, "steer", task.id), {"verb": "cancel"}).status_code == 404
    others = set(admin.site._registry) - {Task, Approval}
    assert {client.get(url(model, "changelist")).status_code for model in others} == {403}


def test_a_projects_form_is_checked_and_audited_as_apply_is(console):
    form = {"name": "shop", "setup": "a\r\nb", "isolation": "pod", "memory_mb": 512, "processes": 64}
    form |= {"autonomy": "act", "confidence": 0.5, "timezone": "utc", "quiet_hours": "22-8"}
    assert "did you mean" in console.post(url(Project, "add"), {**form, "services": '[{"comand": "x"}]'}).text
    assert console.post(url(Project, "add"), {**form, "services": '["redis-server"]'}).status_code == 302
    shop = Project.objects.get(name="shop")
    assert (shop.setup, shop.checks, shop.services) == ("a\nb", [], [{"command": "redis-server", "ready": ""}])
    assert (shop.timezone, shop.quiet_hours) == ("UTC", "22:00-08:00")
    assert "This name is taken." in console.post(url(Project, "add"), {**form, "name": "Shop"}).text
    assert AuditEntry.objects.filter(action="project.created", actor="root").count() == 1


def test_a_roles_form_checks_the_names_of_tools(console):
    page = url(Role, "change", Role.objects.get().id)
    assert "did you mean" in console.post(page, {"capability": "code", "tools": '{"shel": "allow"}'}).text
    console.post(page, {"capability": "code", "tools": '{"Shell": "Allow"}'})
    assert Role.objects.get().tools == {"shell": "allow"}


def test_a_rules_form_is_checked_and_stored_as_apply_does(console, shop):
    form = {"name": "alerts", "order": 0, "then": "start", "priority": 0, "debounce": 60, "project": shop.id}
    assert "not a regular expression" in console.post(url(Rule, "add"), {**form, "when": '{"text": "("}'}).text
    assert console.post(url(Rule, "add"), {**form, "when": '{"Kind": "alert"}'}).status_code == 302
    assert Rule.objects.values_list("when", "project", "role").get() == ({"kind": ["alert"]}, shop.id, None)


def test_an_ignored_event_is_run_again(console, root, shop):
    Rule.objects.create(name="all", then="ignore")
    event = intake.hear(NewEvent(key="k", text="Go.", author="root"), source="api", project=shop, user=root)
    assert "The Rule all ignores it." in console.get(url(Event, "changelist")).text
    Rule.objects.update(then="start")
    form = {"action": "run_again", "_selected_action": event.id}
    assert f"{event}: started." in console.post(url(Event, "changelist"), form, follow=True).text
    assert "cannot be run again" in console.post(url(Event, "changelist"), form, follow=True).text


def test_threads_are_merged_into_the_oldest_or_not_at_all(console, leased, shop):
    leased(), leased(), leased(project="shop")
    ids = list(Thread.objects.order_by("created_at").values_list("id", flat=True))
    refused = console.post(url(Thread, "changelist"), {"action": "merge", "_selected_action": ids}, follow=True)
    assert ("Only Threads of one Project" in refused.text, Thread.objects.filter(merged_into=None).count()) == (True, 3)
    console.post(url(Thread, "changelist"), {"action": "merge", "_selected_action": ids[:2]})
    assert Task.objects.filter(thread=ids[0]).count() == 2


@pytest.mark.parametrize(
    ("group", "outcome"),
    [("shop:admin", (404, "pending")), ("default:viewer", (302, "pending")), ("default:approver", (302, "rejected"))],
)
def test_only_an_approver_decides_an_approval(client, member, held, group, outcome):
    approval = held()
    client.force_login(member("bo", group))
    response = client.post(url(Approval, "decide", approval.id), {"decision": "reject", "reason": "Not today."})
    assert (response.status_code, Approval.objects.get().status) == outcome


def test_a_tasks_page_leads_to_its_approval(console, held):
    page = console.get(url(Task, "change", held().task_id)).text
    assert "make deploy" in console.get(re.search(r'href="([^"]*/approval/\w+/change/)"', page)[1]).text


def test_a_message_promotes_a_speculative_task(console, leased):
    lease = leased(cause=lifecycle.Cause(asked=False, speculative=True))
    console.post(url(Task, "steer", lease.task_id), {"verb": "say", "text": "Yes, please."})
    assert not Task.objects.get().speculative


def test_a_token_is_shown_once_and_can_be_revoked(console, ana):
    issued = console.post(url(ApiToken, "add"), {"user": ana.id, "name": "laptop"})
    token, row = re.search(r"<pre>(sa_[\w-]+)", issued.text)[1], ApiToken.objects.get()
    assert (people.owner_of(token), "no-store" in issued["Cache-Control"]) == (ana, True)
    assert token not in console.get(url(ApiToken, "change", row.id)).text
    console.post(url(ApiToken, "changelist"), {"action": "revoke", "_selected_action": row.id})
    assert people.owner_of(token) is None


def test_changes_to_users_are_audited(console):
    console.post(url(User, "add"), {"username": "bo", "password1": "long enough 1", "password2": "long enough 1"})
    form = {"username": "bo", "is_superuser": "on", "groups": Group.objects.get(name="default:viewer").id}
    console.post(url(User, "change", User.objects.get(username="bo").id), form)
    created, changed = AuditEntry.objects.filter(action__startswith="user.").order_by("id")
    assert (created.action, changed.detail["access"]["admin"]) == ("user.created", True)
    assert changed.detail["access"]["groups"] == ["default:viewer"]
