"""What could never run or be delivered is refused when it is configured, and raises an Alarm if it is there anyway."""

import pytest

from superagent import delivery, schedules, yaml_files
from superagent.ingest import intake
from superagent.notifications import notice_policy
from tasks.actions import events
from tasks.actions.governance import configuration
from tasks.actions.outbox import effect_outcomes
from tasks.actions.outbox.notices import for_the_team
from tasks.errors import Conflict, Invalid
from tasks.models import API, Alarm, Effect, Notice, Project, Role, Schedule, Task, Workflow
from tests.channels import apply
from tests.record import person
from watchdog import scan

pytestmark = pytest.mark.django_db

HOOK = {"name": "chat", "kind": "webhook", "secret": "a-secret-0123456789", "url": "http://chat.invalid/"}
NEEDS = {
    "type": "object",
    "required": ["days"],
    "properties": {"days": {"type": "integer"}, "dry": {"type": "boolean"}, "version": {"type": "string"}},
}
NODE = {"id": "look", "goal": "Look."}
STARTERS = {"rules": {"name": "it", "then": "start"}, "schedules": {"name": "it", "cron": "@daily", "goal": "Look."}}
# Each way to need an input, as what a document sets and what the Rule or the schedule names.
NEEDY = [
    ({"roles": [{"name": "coder", "input": NEEDS}]}, {}),
    ({"roles": [{"name": "hand", "input": NEEDS}]}, {"role": "hand"}),
    ({"workflows": [{"name": "flow", "input": NEEDS}]}, {"workflow": "flow"}),
    (
        {"roles": [{"name": "hand", "input": NEEDS}], "workflows": [{"name": "flow", "role": "hand"}]},
        {"workflow": "flow"},
    ),
    (
        {
            "roles": [{"name": "hand", "input": NEEDS}],
            "workflows": [{"name": "flow", "nodes": [NODE | {"role": "hand"}]}],
        },
        {"workflow": "flow"},
    ),
]


@pytest.fixture(autouse=True)
def things_to_name(db):
    apply(roles=[{"name": "hand"}], workflows=[{"name": "flow", "nodes": [NODE]}])


def alarms():
    scan.scan_fleet()
    return dict(Alarm.objects.filter(cleared_at=None).order_by("id").values_list("kind", "text"))


def set_off(section):
    if section == "schedules":
        Schedule.objects.update(next_at="2020-01-01T00:00Z")
        return schedules.fire_due()
    new = events.NewEvent(key="1", text="Look.", author="ana")
    return intake.receive(new, source=API, project=Project.objects.get(), user=person().user)


@pytest.mark.parametrize(
    ("notify", "said"),
    [
        ("caht:ops", "there is no channel 'caht'; did you mean 'chat'"),
        ("#ops", "is not CHANNEL:CONVERSATION"),
        ("chat", "is not CHANNEL:CONVERSATION"),
        ("api:", "is not CHANNEL:CONVERSATION"),
        ("alerts:ops", "cannot send"),
    ],
)
def test_a_notify_that_nobody_would_hear_is_refused(notify, said):
    channels = [HOOK, {"name": "alerts", "kind": "alertmanager"}]
    with pytest.raises(Invalid, match=f"^In projects > default > notify: .*{said}"):
        apply(channels=channels, projects=[{"name": "default", "notify": notify}])


@pytest.mark.parametrize("change", [{"enabled": False}, {"url": None}, {"kind": "sentry"}])
def test_a_channel_keeps_sending_while_a_notify_names_it(change):
    apply(channels=[HOOK], projects=[{"name": "default", "notify": "chat:ops"}])
    with pytest.raises(Invalid, match="notify: the channel chat"):
        apply(channels=[{"name": "chat", **change}])
    apply(channels=[{"name": "chat", **change}], projects=[{"name": "default", "notify": None}])


@pytest.mark.parametrize("notify", ["caht:ops", "ops", "x" * 500])
def test_a_message_to_no_channel_fails_and_raises_an_alarm(transactional_db, notify):
    Project.objects.update(notify=notify)
    assert "In projects > default > notify" in alarms()["undelivered"]
    assert {change.outcome for change in apply(**configuration.export(actor=person()))} == {"unchanged"}
    for_the_team(Project.objects.get(), "News.")
    notice_policy.dispatch()
    Notice.objects.update(due_at="2020-01-01T00:00Z")
    notice_policy.dispatch()
    delivery.deliver_due()
    assert Effect.objects.get().state == "failed"
    apply(projects=[{"name": "default", "notify": "api:ops"}])
    assert "There is no channel named" in alarms()["undelivered"]
    effect_outcomes.send_again(Effect.objects.get().id, actor=person())
    assert not alarms()


@pytest.mark.parametrize("section", STARTERS)
@pytest.mark.parametrize(("needy", "names"), NEEDY)
def test_an_input_that_is_needed_must_be_given_and_reaches_the_task(section, needy, names):
    entry, refusal = STARTERS[section] | names, f"^In {section} > it > input: for the .*'days' is a required"
    with pytest.raises(Invalid, match=refusal):
        apply(**needy, **{section: [entry]})
    apply(**{section: [entry]})
    with pytest.raises(Invalid, match=refusal):
        apply(**needy)
    apply(**needy, **{section: [entry | {"input": {"days": "7", "dry": "no", "version": "3.10"}}]})
    set_off(section)
    assert Task.objects.get().input == {"days": 7, "dry": False, "version": "3.10"}


@pytest.mark.parametrize("section", STARTERS)
def test_one_that_is_turned_off_is_checked_when_it_is_turned_on(section):
    apply(roles=[{"name": "coder", "input": NEEDS}], **{section: [STARTERS[section] | {"enabled": False}]})
    with pytest.raises(Invalid, match="'days' is a required"):
        apply(**{section: [{"name": "it", "enabled": True}]})


def test_a_fan_out_over_the_input_needs_its_list():
    flow = {"name": "flow", "nodes": [NODE | {"each": "input.repos"}]}
    with pytest.raises(Invalid, match=r"needs a list as input\.repos"):
        apply(workflows=[flow], rules=[STARTERS["rules"] | {"workflow": "flow"}])
    apply(workflows=[flow], rules=[STARTERS["rules"] | {"workflow": "flow", "input": {"repos": ["shop"]}}])


def test_a_role_that_a_scheduled_workflow_names_stays():
    flow = {"name": "flow", "nodes": [NODE | {"role": "hand"}]}
    apply(workflows=[flow], schedules=[STARTERS["schedules"] | {"workflow": "flow"}])
    with pytest.raises(Conflict, match="the Schedule it needs it"):
        configuration.remove(Role.objects.get(name="hand"), actor=person())


def test_an_inputs_numbers_outlast_an_export_as_yaml():
    apply(rules=[STARTERS["rules"] | {"input": {"n": [1, 1e-7, True, None], "text": "3"}}])
    exported = yaml_files.read(yaml_files.write(configuration.export(actor=person())), "export")
    assert {change.outcome for change in apply(**exported)} == {"unchanged"}


@pytest.mark.parametrize("section", STARTERS)
def test_one_that_cannot_run_all_the_same_raises_an_alarm_until_it_is_mended(section):
    apply(**{section: [STARTERS[section] | {"workflow": "flow"}]})
    Workflow.objects.update(input=NEEDS)
    assert "'days' is a required" in alarms()["cannot_run"]
    if event := set_off(section):
        assert (event.reason.startswith("The input does not fit"), "unjudged_events" in alarms()) == (True, True)
    apply(projects=[{"name": "default", "description": "Other changes are not held up."}])
    apply(**{section: [{"name": "it", "input": {"days": 1}}]})
    intake.run_again(event.id, actor=person()) if event else set_off(section)
    assert (alarms(), Task.objects.count()) == ({}, 1)
