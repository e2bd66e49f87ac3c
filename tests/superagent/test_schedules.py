from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from django.utils import timezone

from superagent import schedules as firing
from superagent.celery import app
from superagent.channels.errors import Busy
from superagent.channels.forge import lookup
from superagent.channels.webhook import Webhook
from superagent.notifications import notice_policy
from tasks import cron, policy
from tasks.access import Level
from tasks.actions import events
from tasks.actions.execution import task_leases
from tasks.actions.governance import configuration, schedules
from tasks.actions.people import api_tokens
from tasks.actions.renewal import Renewal
from tasks.actions.routing import threads
from tasks.actions.tasks import creation, outcomes
from tasks.actors import INSTALLER, Actor
from tasks.errors import Invalid
from tasks.models import Event, Notice, Project, Schedule, Task, Verdict
from tasks.steps import Call, ReplyStep
from tests.channels import apply, connect
from tests.record import at_once, new_task, person, take_lease
from workers.agent import gate
from workers.leases import ActiveLease
from workers.worker import Worker

MORNING = {"name": "morning", "cron": "0 9 * * MON-FRI", "goal": "Check the backups."}


def come_due(ago=timedelta(seconds=1)):
    Schedule.objects.filter(enabled=True).update(next_at=timezone.now() - ago)


def fired() -> list[str]:
    """Let each schedule come due, and return the verdicts of all firings so far."""
    come_due()
    firing.fire_due()
    return list(Event.objects.filter(source="schedule").order_by("id").values_list("verdict", flat=True))


def finish(summary):
    outcomes.succeed(take_lease(), result=summary, output=None, verified=False, reason="")


def told() -> list[tuple[str, str, str]]:
    notice_policy.dispatch()
    return list(Notice.objects.exclude(state="dropped").order_by("id").values_list("conversation", "place", "text"))


def worker_for(actor, **origin) -> Worker:
    """A Worker on a Task that the actor asked for, in a chat if `origin` gives the Event's fields."""
    provenance = creation.DIRECT
    if origin:
        project = Project.objects.get(name="default")
        connect("chat", "webhook")
        said = {"key": str(Event.objects.count()), "text": "Every day…", "author": "bo", "conversation": "chat:ops"}
        event, _ = events.store(events.NewEvent(**said | origin), source="chat", project=project, user=None)
        provenance = creation.Provenance(threads.begin(project, "Every day…", like=event), event)
    creation.start(creation.NewTask(goal="Every day…"), actor=actor, provenance=provenance)
    return next_worker()


def next_worker() -> Worker:
    return Worker(ActiveLease(task_leases.claim("code"), policy.current(), Renewal(Task, set())), lookup)


def call(worker, tool, id="c1", **arguments) -> dict:
    """Put a call through the gate, and return its result."""
    worker.state.extend([ReplyStep(calls=[Call(id, tool, arguments)])])
    [done] = gate.run_next(worker)
    worker.state.extend(done.steps)
    if done.then:
        done.then()
    return done.steps[0].stored()


def make(worker, **arguments) -> dict:
    return call(worker, "schedule", **{"cron": "0 9 * * *", "goal": "Check the backups."} | arguments)


@pytest.mark.parametrize("zone", ["America/New_York", "Europe/Berlin", "Europe/London"])
@pytest.mark.parametrize("expression", ["30 1 * * *", "30 2 * * *"])
def test_a_night_run_comes_once_a_day_across_both_changes_of_the_clocks(zone, expression):
    moment, days = datetime(2027, 3, 1, tzinfo=ZoneInfo(zone)), []
    for _ in range(270):
        # However late within the next hour it is fired, the run after it is the same.
        moment = cron.next_after(expression, zone, moment)
        assert len({cron.next_after(expression, zone, moment + timedelta(minutes=late)) for late in (0, 40)}) == 1
        days.append(moment.astimezone(ZoneInfo(zone)).toordinal())
    assert days == list(range(days[0], days[0] + 270))


def test_a_configured_schedule_has_its_projects_zone_and_follows_each_change(db):
    def next_run(**changes):
        apply(schedules=[{"name": "morning", **changes}])
        moment = schedules.next_run(Schedule.objects.get())
        return moment and (moment.hour, str(moment.tzinfo), moment > timezone.now())

    apply(projects=[{"name": "shop", "timezone": "Asia/Shanghai"}])
    assert next_run(**MORNING, project="Shop") == (9, "Asia/Shanghai", True)
    assert next_run(cron="@daily") == (0, "Asia/Shanghai", True)
    assert next_run(timezone="europe/berlin") == (0, "Europe/Berlin", True)
    assert next_run(enabled=False) is None
    assert next_run(enabled=True, timezone=None) == (0, "Asia/Shanghai", True)


def test_applying_the_export_changes_nothing_and_keeps_a_missed_run(db):
    apply(schedules=[MORNING])
    come_due()
    assert {change.outcome for change in apply(**configuration.export(actor=person()))} == {"unchanged"}
    assert schedules.due()


@pytest.mark.parametrize(
    ("setting", "typed", "sentence"),
    [
        ("cron", "every day", "'every day' does not have five fields; give minute"),
        ("cron", "* * * * * *", "does not have five fields"),
        ("cron", "0 25 * * *", "has a bad hour"),
        ("cron", "0 0 31 2 *", "has a bad day-of-month"),
        ("cron", None, "does not have five fields"),
        ("timezone", "Europe/Berln", "did you mean 'Europe/Berlin'"),
        ("goal", " ", "say what each run is to do"),
        ("project", "shop", "there is no Project 'shop'"),
    ],
)
def test_a_wrong_setting_is_one_sentence(db, setting, typed, sentence):
    with pytest.raises(Invalid, match=f"^In schedules > morning > {setting}: .*{sentence}"):
        apply(schedules=[MORNING | {setting: typed}])


def test_beat_runs_the_job_that_fires_them(db):
    apply(schedules=[MORNING])
    come_due()
    app.loader.import_default_modules()
    app.tasks[app.conf.beat_schedule["fire schedules"]["task"]]()
    assert Task.objects.count() == 1


def test_nothing_fires_early_and_after_downtime_it_fires_once(db):
    apply(schedules=[MORNING], roles=[{"name": "reader"}])
    apply(schedules=[{"name": "morning", "role": "reader"}])
    firing.fire_due()
    assert not Event.objects.exists()
    come_due(timedelta(days=30))
    firing.fire_due()
    firing.fire_due()
    event, task = Event.objects.get(), Task.objects.get()
    assert (event.verdict, event.task) == (Verdict.STARTED, task)
    assert (task.goal, task.role.name, task.asked) == (MORNING["goal"], "reader", False)
    assert Schedule.objects.get().next_at > timezone.now()


def test_two_beats_at_once_start_one_task(transactional_db):
    apply(projects=[{"name": "shop"}], roles=[{"name": "coder"}], schedules=[MORNING | {"project": "shop"}])
    come_due()
    assert at_once(*[firing.fire_due] * 3) == [None] * 3
    assert (Event.objects.count(), Task.objects.count()) == (1, 1)


def test_it_waits_for_its_last_task_and_tells_the_team_only_what_it_found(db):
    apply(projects=[{"name": "default", "notify": "api:team"}], schedules=[MORNING])
    fired()
    assert fired() == [Verdict.STARTED, Verdict.IGNORED]
    finish("")
    assert told() == []
    assert fired()[-1] == Verdict.STARTED
    finish("Last night's is missing.")
    assert told() == [("team", "", "Last night's is missing.")]
    fired()
    assert "Last night's is missing." in Schedule.objects.get().last_task.background


def test_a_workers_schedule_answers_where_it_was_asked_for_and_cannot_make_another(db):
    worker = worker_for(person(), granted=Level.OPERATOR, place="7", private=True)
    assert "0 9 * * * in Asia/Tokyo, next on " in make(worker, timezone="Asia/Tokyo")["text"]
    assert fired() == [Verdict.STARTED]
    run = next_worker()
    assert run.task.thread.private
    assert not {"schedule", "schedules"} & {tool.name for tool in gate.offered(run)}
    outcomes.succeed(run.lease, result="One is missing.", output=None, verified=False, reason="")
    assert told() == [("chat:ops", "7", "One is missing.")]


def test_a_call_that_is_run_again_makes_no_second_schedule(db):
    worker = worker_for(person())
    assert make(worker)["data"] == make(worker)["data"] != make(worker, id="c2")["data"]
    assert Schedule.objects.count() == 2


@pytest.mark.parametrize(
    ("arguments", "sentence"),
    [
        ({"cron": "*/4 * * * *"}, "at least 5 minutes apart"),
        ({"cron": "0,58 0,23 * * *"}, "at least 5 minutes apart"),
        ({"cron": "daily"}, "five fields"),
        ({"timezone": "Mars"}, "no time zone"),
        ({"goal": " "}, "goal"),
    ],
)
def test_a_workers_wrong_schedule_is_refused_with_its_cause(db, arguments, sentence):
    result = make(worker_for(person()), **arguments)
    assert (result["error"], sentence in result["text"], Schedule.objects.count()) == ("input", True, 0)


def test_a_project_has_at_most_fifty(db):
    worker = worker_for(person())
    Schedule.objects.bulk_create(Schedule(name=f"s{n}", project=worker.task.project) for n in range(49))
    assert make(worker, cron="*/5 * * * *")["error"] is None
    assert "50 schedules" in make(worker, id="c2")["text"]


def test_a_worker_lists_and_removes_schedules_but_not_the_admins_or_private_ones(db):
    apply(schedules=[MORNING])
    private = make(worker_for(person(), granted=Level.OPERATOR, private=True), goal="Look for jobs.")["data"]["name"]
    worker = worker_for(person())
    own = make(worker)["data"]["name"]
    listed = call(worker, "schedules")["text"]
    assert [line.partition(":")[0] for line in listed.splitlines()] == [own, "morning"]
    errors = [call(worker, "schedules", remove=name)["error"] for name in (own, "morning", private)]
    assert (errors, Schedule.objects.count()) == ([None, "permission", "input"], 2)


def test_it_is_turned_off_with_a_notice_when_its_creator_has_lost_their_rights(member):
    bo = member("bo", "default:operator")
    apply(projects=[{"name": "default", "notify": "api:team"}])
    new_task(actor=Actor.of(bo))
    make(next_worker())
    assert (fired(), Schedule.objects.get().last_task.created_by) == ([Verdict.STARTED], bo)
    bo.groups.clear()
    fired()
    assert fired() == [Verdict.STARTED, Verdict.NOT_ALLOWED]
    [(conversation, _, text)] = told()
    assert (conversation, "is turned off. bo needs to be in the group" in text) == ("team", True)


def test_it_is_turned_off_when_its_authors_channel_is(db):
    make(worker_for(person(), granted=Level.OPERATOR))
    apply(channels=[{"name": "chat", "enabled": False}])
    assert (fired(), Schedule.objects.get().enabled) == ([Verdict.NOT_ALLOWED], False)


def test_its_authors_channel_is_asked_before_each_run_and_an_outage_only_puts_it_off(db, monkeypatch):
    def away(*_):
        raise Busy("It is away.")

    make(worker_for(person(), granted=Level.OPERATOR))
    monkeypatch.setattr(Webhook, "grants", away)
    assert fired() == []
    assert timedelta(0) < Schedule.objects.get(enabled=True).next_at - datetime.now(UTC) < timedelta(minutes=2)
    monkeypatch.setattr(Webhook, "grants", lambda *_: Level.VIEWER)
    assert (fired(), [conversation for conversation, *_ in told()]) == ([Verdict.NOT_ALLOWED], ["chat:ops"])


def test_the_api_shows_a_member_their_projects_schedules_with_zone_and_next_run(client, member, shop):
    bo = member("bo", "default:viewer")
    apply(schedules=[MORNING | {"timezone": "Asia/Shanghai"}, MORNING | {"name": "other", "project": "shop"}])
    make(worker_for(person(), granted=Level.OPERATOR, private=True))
    headers = {"Authorization": f"Bearer {api_tokens.issue_token(bo, 'test', actor=INSTALLER)}"}
    [row] = client.get("/api/v1/schedules/", headers=headers).json()["results"]
    assert (row["timezone"], row["next_run"][10:], row["role"]) == ("Asia/Shanghai", "T09:00:00+08:00", None)
    assert client.get("/api/v1/schedules/").status_code == 401
