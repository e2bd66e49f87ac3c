import pytest

from tasks.actions.routing import subscriptions
from tasks.models import (
    AuditEntry,
    Channel,
    Effect,
    LanguageModel,
    Notice,
    Project,
    Quota,
    Role,
    Rule,
    Schedule,
    SharedDocument,
    Subscription,
    Task,
)
from tests import channels
from tests.statements import statements
from tests.superagent.console.forms import page_of, refusals, save, shown

KEY = "a-very-private-key-for-a-model"
MARKUP = "<img src=x onerror=alert(1)>"


def test_a_project_is_typed_in_lines_and_checked_and_audited_as_apply_is(console):
    add = page_of(Project, "add")
    typed = {"name": "shop", "setup": "a\nb", "checks": "make\n\n npm test", "env": "A=b=c\nEMPTY=", "digest": "9"}
    assert "did you mean" in refusals(save(console, add, **typed, services="- comand: x"))["services"]
    save(console, add, **typed, services="- redis-server --dir ${HOME}", quiet_hours="22-8")
    shop = Project.objects.get(name="shop")
    assert (shop.setup, shop.checks, shop.env) == ("a\nb", ["make", "npm test"], {"A": "b=c", "EMPTY": ""})
    assert (shop.services[0]["command"], shop.digest) == ("redis-server --dir ${HOME}", ["09:00"])
    assert "exists already" in refusals(save(console, add, name="Shop"))["__all__"]
    assert AuditEntry.objects.filter(action="project.created", actor="root").count() == 1


@pytest.mark.parametrize(
    ("model", "field", "typed", "said"),
    [
        (Project, "env", "no equals sign", "NAME=value"),
        (Project, "env", "A=1\nA=2", "twice"),
        (Project, "services", "- [", "line 1"),
        (Project, "redact", "(", "regular expression"),
        (Project, "memory_mb", "9" * 30, "less than"),
        (Project, "name", "a b: c > d", "is not valid"),
        (Project, "setup", "a\x00", "Null"),
        (Role, "patterns_shell", "just words", "Begin with"),
        (Role, "patterns_shell", "denny: {command: [x]}", "deny"),
        (Rule, "when", "text: (", "not a regular expression"),
        (Rule, "debounce", "soon", "no duration"),
        (Schedule, "timezone", "Berlim", "Europe/Berlin"),
        (Quota, "tokens", "-1", "0"),
        (Quota, "cost", "999999999", "less than"),
        (Quota, "calls", "shel=3", "shell"),
        (LanguageModel, "input", "-1", "0"),
    ],
)
def test_a_refusal_stands_beside_its_field_and_what_was_typed_stays(console, model, field, typed, said):
    rows = model.objects.count()
    valid = {"name": "" if model is Quota else "new", "then": "start", "cron": "0 9 * * *", "goal": "Look."}
    response = save(console, page_of(model, "add"), **valid | {"period": "week", field: typed})
    assert said in refusals(response)[field]
    assert (model.objects.count(), response.context["form"][field].value()) == (rows, typed.replace("\n", "\r\n"))


def test_saving_an_untouched_form_changes_nothing(console):
    channels.apply(
        projects=[{"name": "shop", "checks": ["a\n  b\n", " c"], "env": {"A": " 1\n2"}, "services": ["x"]}],
        roles=[{"name": "careful", "tools": {"read": "allow", "shell": {"deny": {"command": ["rm *"]}}}}],
        rules=[{"name": "r", "then": "ask", "when": {"payload": {"a.b": [1, "no"]}}, "project": "shop"}],
        schedules=[{"name": "s", "cron": "0 9 * * *", "goal": "Look.\n", "role": "careful"}],
        quotas=[{"scope": "role", "name": "careful", "cost": 0.1, "calls": {"shell": 3}}],
        models=[{"name": "o/m:7b", "input": 0.27, "output": 1, "url": "https://m.example/v1", "key": KEY}],
        documents=[{"name": "instructions", "project": "shop", "text": "\nBe brief.\n"}],
        channels=[{"name": "chat", "kind": "slack", "token": KEY, "groups": ["C1"], "enabled": False}],
    )
    audited = AuditEntry.objects.count()
    for model in (Project, Role, Rule, Schedule, Quota, LanguageModel, SharedDocument, Channel):
        for row in model.objects.all():
            assert "is saved" in save(console, page_of(row)).text, row
            assert AuditEntry.objects.count() == audited, AuditEntry.objects.latest("id").detail


def test_a_check_of_several_lines_survives_a_change_to_another(console):
    channels.apply(projects=[{"name": "shop", "checks": ["cd a\n\n  make"]}])
    page = page_of(Project.objects.get(name="shop"))
    save(console, page, checks=shown(console, page)["checks"] + "\nlint")
    assert Project.objects.get(name="shop").checks == ["cd a\n\n  make", "lint"]


def test_a_roles_tools_are_chosen_in_a_table(console):
    page = page_of(Role.objects.get(name="coder"))
    save(console, page, may_outward="deny", may_shell="approve", patterns_shell="allow:\n  command: [ls *]")
    tools = Role.objects.get(name="coder").tools
    assert (tools["read"], "outward" in tools) == ("allow", False)
    assert (tools["shell"]["allow"], tools["shell"]["otherwise"]) == ({"command": ["ls *"]}, "approve")
    assert (shown(console, page)["may_outward"], shown(console, page)["may_shell"]) == ("deny", "approve")


def test_a_row_is_removed_unless_something_needs_it(console):
    channels.apply(roles=[{"name": "r"}], rules=[{"name": "all", "then": "start", "role": "r"}])
    role, rule = Role.objects.get(name="r"), Rule.objects.get()
    assert console.get(page_of(rule, "remove")).status_code == 405
    outcomes = ["is removed" in console.post(page_of(row, "remove"), follow=True).text for row in (role, rule, role)]
    assert outcomes == [False, True, True]
    assert "There is no Rule yet" in console.get(page_of(Rule, "changelist")).text


def test_a_quota_shows_how_full_it_is_and_is_raised(console, leased):
    parked = leased().task_id
    leased()
    save(console, page_of(Quota, "add"), scope="role", name="coder", period="hour", concurrent=2, tokens=1000)
    Task.objects.filter(id=parked).update(status="needs_human", waiting_for="quota", lease_until=None)
    listed = console.get(page_of(Quota, "changelist")).text
    assert [words for words in ("1 of 2", "0 of 1,000", "1 Task is parked") if words not in listed] == []
    save(console, page_of(Quota.objects.get(name="coder")), tokens="5k", concurrent="")
    assert Quota.objects.values_list("tokens", "concurrent").get(name="coder") == (5000, None)
    assert Task.objects.get(id=parked).status == "pending"


def test_a_models_key_is_never_shown_and_a_missing_price_is_unknown(console):
    typed = {"name": "m", "url": "https://m.example/v1", "key": KEY, "output": 0, "input": 1}
    refused = save(console, page_of(LanguageModel, "add"), **typed | {"input": -1})
    saved = save(console, page_of(LanguageModel, "add"), **typed)
    model = LanguageModel.objects.get(name="m")
    assert "Type the credentials again" in refused.text and KEY not in refused.text + saved.text
    channels.apply(models=[{"name": "unpriced"}])
    listed = console.get(page_of(LanguageModel, "changelist")).text
    assert (model.key, ">unknown<" in listed, ">$0.00<" in listed) == (KEY, True, True)
    save(console, page_of(model), forget_key="on")
    assert LanguageModel.objects.get(name="m").key == ""


def test_a_projects_admin_writes_a_document_sees_its_history_and_restores_it(client, member, shop):
    client.force_login(member("bo", "shop:admin"))
    assert "project" in refusals(save(client, page_of(SharedDocument, "add"), project="default"))
    save(client, page_of(SharedDocument, "add"), text="Be brief.\nBe kind.")
    document = SharedDocument.objects.get(project=shop, name="instructions")
    page = save(client, page_of(document), text=f"Be brief.\n{MARKUP}").text
    assert "<del>Be kind.</del><ins>&lt;img" in page and "<strong>bo</strong>" in page and MARKUP not in page
    restore = {"revision": document.revisions.earliest("id").id}
    client.force_login(member("cy", "shop:approver"))
    assert "Restore" not in client.post(page_of(document, "restore"), restore, follow=True).text
    assert (client.post(page_of(document), {"text": "Mine."}).status_code, document.revisions.count()) == (403, 2)
    client.force_login(member("di", "shop:admin"))
    client.post(page_of(document, "restore"), restore)
    assert document.revisions.values_list("author", "text").latest("id") == ("di", "Be brief.\nBe kind.")


def test_a_long_history_comes_in_pages(console):
    for number in range(12):
        channels.apply(documents=[{"name": "notes", "text": f"Text {number}."}])
    page = page_of(SharedDocument.objects.get(name="notes"))
    older = console.get(page, {"before": console.get(page).context["older"]}).context["history"]
    assert [diff for _, diff in older] == [[("removed", "Text 0."), ("added", "Text 1.")], [("added", "Text 0.")]]


@pytest.fixture
def rows_of(leased):
    """A row of each kind that a member may see."""

    def make(project, name="a"):
        channels.apply(
            projects=[{"name": project, "env": {"PASSWORD": "hunter22"}, "description": MARKUP}],
            schedules=[{"name": project + name, "project": project, "cron": "0 9 * * *", "goal": MARKUP}],
            documents=[{"name": name, "project": project, "text": MARKUP}],
        )
        task = Task.objects.get(id=leased(project=project).task_id)
        subscriptions.add(task, [MARKUP])
        effect = channels.effect("gone", "gone:1", text=MARKUP)
        Effect.objects.filter(id=effect.id).update(project=task.project, state="failed", error=MARKUP)
        made = (task.project.schedules.get(name=project + name), task.project.documents.get(name=name))
        return [task.project, *made, task.subscriptions.get(subject=MARKUP), effect]

    return make


def test_a_member_reads_what_is_in_her_projects_and_finds_nothing_else(client, member, rows_of):
    hers, others = rows_of("shop"), rows_of("secretive")
    client.force_login(member("bo", "shop:viewer"))
    for own, other in zip(hers, others, strict=True):
        listed, page = client.get(page_of(type(own), "changelist")), client.get(page_of(own))
        assert (list(listed.context["cl"].result_list), page.status_code) == ([own], 200)
        assert not any(words in listed.text + page.text for words in ("hunter22", "secretive", MARKUP))
        assert (client.get(page_of(other)).status_code, client.post(page_of(own)).status_code) == (404, 403)
    for row, button in zip(hers[1:], ("remove", "remove", "remove", "send"), strict=True):
        client.post(page_of(row, button))
        row.refresh_from_db()
    assert hers[-1].state == "failed"
    for model in (Role, Rule, Quota, LanguageModel, Channel, Notice):
        assert {client.get(page_of(model, view)).status_code for view in ("changelist", "add")} == {404}
    assert client.get(page_of(Project, "changelist"), {"env__icontains": "hunter"}).status_code == 400


def test_an_operator_removes_a_subscription(client, member, rows_of):
    subscription = rows_of("shop")[3]
    client.force_login(member("bo", "shop:operator"))
    client.post(page_of(subscription, "remove"))
    assert not Subscription.objects.filter(subject=MARKUP).exists()


def test_a_list_makes_as_many_queries_for_more_rows(console, rows_of):
    def queries(rows):
        with statements() as made:
            for row in rows:
                console.get(page_of(type(row), "changelist"))
        return len(made)

    rows = rows_of("shop")
    few = queries(rows)
    rows_of("shop", "b"), rows_of("lab")
    assert queries(rows) == few


@pytest.mark.parametrize(
    ("model", "typed"), [(Rule, {"then": "start"}), (Schedule, {"cron": "@daily", "goal": "Look."})]
)
def test_a_rule_or_a_schedule_is_asked_for_the_input_that_its_role_needs(console, model, typed):
    needs = {"required": ["days"], "properties": {"days": {"type": "integer"}}}
    channels.apply(roles=[{"name": "coder", "input": needs}])
    assert "days" in refusals(save(console, page_of(model, "add"), name="it", **typed))["input"]
    save(console, page_of(model, "add"), name="it", input="days: 7", **typed)
    assert model.objects.get().input == {"days": 7}


def test_a_projects_base_starts_empty_and_must_be_a_name(console):
    add = page_of(Project, "add")
    assert shown(console, add)["base"] == ""
    assert "name of a branch" in refusals(save(console, add, name="shop", base="--all"))["base"]
    save(console, add, name="shop", base="release/7")
    assert Project.objects.get(name="shop").base == "release/7"
