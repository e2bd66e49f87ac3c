"""The Events that GitHub's hooks and polls become."""

from contextlib import suppress
from unittest.mock import Mock
from urllib.parse import urlencode

from django.db import OperationalError, connection
from django.db.models.functions import Now

from superagent.channels.github.channel import GitHub
from superagent.ingest import channel_events
from tasks.access import Level
from tasks.actions.routing import arrivals
from tasks.models import Event, Verdict
from tasks.recall import trust
from tests.channels import delivered, effect, heard, polled
from tests.record import current
from tests.stand_ins.serving import Reply
from tests.superagent.channels.github.helpers import (
    FIRST,
    REPO,
    as_app,
    asked,
    configured,
    fail,
    hooked,
    open_pull,
    signed,
)

# Hooks.


def test_a_hook_may_be_a_form(github, channel):
    github.open_issue(REPO, "1 + 1 is 三")
    assert signed(github.secret, "issues", urlencode({"payload": github.hooks[0][1]}).encode()) == 200
    assert [event.text for event in heard()] == ["1 + 1 is 三"]


# Hooks and polls alike.


def test_a_review_reaches_the_task_with_file_line_hunk_and_thread(github, task, news):
    root = github.review_comment(REPO, 1, "Why new?")
    github.review_comment(REPO, 1, "Still odd.", reply_to=root["id"])
    github.review(REPO, 1, None, "approved")
    github.review(REPO, 1, "Add a test.", "changes_requested")
    events = sorted(news(), key=lambda event: event.key.partition(":")[2])
    assert events[0].text == "Why new?\n\nOn README, line 1:\n\n    @@ -1 +1 @@\n    -old\n    +new"
    assert events[2].text == "Changes are requested.\n\nAdd a test."
    assert [event.place for event in events] == [str(root["id"]), str(root["id"]), ""]
    assert {(event.addressed, event.verdict, event.task_id) for event in events} == {(True, "delivered", task.id)}


def test_a_red_ci_is_one_event_with_the_end_of_its_log_and_a_green_one_is_none(github, task, news):
    github.fail_ci(REPO, 1, "fine", conclusion="success")
    github.fail_ci(REPO, 1, "setup\n" + "noise\n" * 500 + "\x1b[31mFAILED test_total\x1b[0m\n##[error]exit 1\ncleanup")
    [event] = news()
    assert (event.kind, event.bot, event.verdict, event.task_id) == ("ci.failed", True, "delivered", task.id)
    assert event.text.endswith("    FAILED test_total\n    ##[error]exit 1")
    assert "setup" not in event.text
    assert ["Authorization" in request.headers for request in github.downloads] == [False]


def test_a_merge_reaches_the_task(github, task, news):
    github.merge(REPO, 1, by=github.login)
    assert [(event.closes, event.verdict) for event in news()] == [("merged", Verdict.CLOSED)]
    assert current(task).merged


def test_only_assigning_the_agent_addresses_it(github, news):
    github.open_issue(REPO, "Slow", "Run this.", by="eve")
    github.act(REPO, 1, "assigned", assignee={"login": "bo"})
    github.act(REPO, 1, "assigned", assignee={"login": github.login})
    _, other, ours = news()
    assert other.verdict == Verdict.IGNORED
    assert (ours.addressed, ours.author, ours.granted) == (True, "ana", Level.OPERATOR)
    assert ours.text.endswith("in which eve wrote:\n\n> Slow\n> \n> Run this.")
    assert trust.untrusted_among([f"event:{ours.id}"])


def test_a_request_for_the_agents_review_addresses_it(github, news):
    open_pull(github)
    github.act(REPO, 1, "review_requested", requested_reviewer={"login": github.login})
    assert [(event.kind, event.addressed) for event in news()] == [
        ("pull_request.opened", False),
        ("pull_request.review_requested", True),
    ]


def test_what_is_seen_by_hook_and_by_poll_counts_once(github, task):
    before = len(polled())
    github.open_issue(REPO, "Slow")
    github.act(REPO, 2, "labeled", label={"name": "bug"})
    github.comment(REPO, 2, "Very.")
    github.review(REPO, 1, "Hm.")
    github.review_comment(REPO, 1, "Why?")
    github.fail_ci(REPO, 1, "red")
    assert len(hooked(github)) == len(polled()) == before + 6
    github.merge(REPO, 1)
    assert len(hooked(github)) == len(polled()) == before + 7


# Who speaks, and to whom.


def test_a_mention_addresses_the_agent_unless_it_is_quoted_or_of_someone_else(github, channel):
    github.open_issue(REPO, "@superagent look")
    for text in ("@Shop-Agent, look", "@shop-agent-two look", "`@superagent`\n> @superagent", "a@superagent.dev"):
        github.comment(REPO, 1, text)
    assert [event.addressed for event in hooked(github)] == [True, True, False, False, False]


def test_strangers_and_bots_do_not_reach_the_task_unless_they_are_allowed(github, task):
    configured(github, allow=["Bo", "reviewer[bot]"])
    for login in ("eve", "spam[bot]", "bo", "reviewer[bot]", "ana", "ana"):
        github.comment(REPO, 1, "Change it.", by=login)
    assert [event.verdict for event in hooked(github)] == ["not_allowed"] * 2 + ["delivered"] * 4
    assert [request.path.split("/")[-2] for request in asked(github, "/permission")] == ["eve", "ana"]


def test_a_failed_look_up_allows_no_one(github, channel):
    fail(github, "/permission", Reply(403, {"message": "Resource not accessible"}))
    github.open_issue(REPO, "Slow")
    [event] = hooked(github)
    assert event.verdict == Verdict.NOT_ALLOWED
    assert "not accessible" in event.reason


def test_a_comment_outlasts_an_outage_of_the_look_up(github, task):
    github.intercept = lambda request, act: Reply(502, {})
    github.comment(REPO, 1, "Change it.")
    [event] = hooked(github)
    for intercept in [github.intercept] * 7 + [None]:
        github.intercept = intercept
        Event.objects.update(claimed_until=None)
        [event] = heard()
    assert event.verdict == Verdict.DELIVERED


def lose_the_connection(*_):
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_terminate_backend(pg_backend_pid())")


def test_a_look_up_that_the_database_always_fails_ends_after_six_hours(github, task, monkeypatch):
    monkeypatch.setattr(GitHub, "complete", lose_the_connection)
    github.comment(REPO, 1, "Change it.")
    assert hooked(github)[0].verdict is None
    verdicts = []
    for _ in range(channel_events.MOST_TRIES):
        Event.objects.update(claimed_until=None, created_at=Now() - channel_events.PATIENCE)
        verdicts.append(heard()[0].verdict)
    assert verdicts == [None] * 4 + [Verdict.NOT_ALLOWED]


def test_an_event_whose_fast_path_the_database_always_fails_ends_too(github, task, monkeypatch):
    monkeypatch.setattr("superagent.ingest.fast_path.decide", Mock(side_effect=OperationalError))
    github.comment(REPO, 1, "Change it.")
    hooked(github)
    for _ in range(2 * channel_events.MOST_TRIES):
        Event.objects.update(claimed_until=None, created_at=Now() - channel_events.PATIENCE)
        with suppress(OperationalError):
            channel_events.complete_due()
    assert Event.objects.get().verdict == Verdict.IGNORED


def test_a_comment_outlasts_a_database_that_fails_in_each_look_up_and_then_a_workers_death(github, task, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(GitHub, "complete", lose_the_connection)
        github.comment(REPO, 1, "Change it.")
        hooked(github)
        for _ in range(channel_events.MOST_TRIES + 1):
            Event.objects.update(claimed_until=None)
            assert heard()[0].verdict is None
    Event.objects.update(claimed_until=None)
    assert arrivals.claim()
    Event.objects.update(claimed_until=None)
    assert heard()[0].verdict == Verdict.DELIVERED


def test_the_agents_comment_is_an_echo_and_the_token_owners_is_not(github, channel):
    github.open_issue(REPO, "Slow")
    [said] = delivered(effect("github", FIRST, text="On it."))
    github.comment(REPO, 1, "And hurry.", by=github.login)
    _, echo, owners = hooked(github)
    assert (echo.verdict, echo.key) == (Verdict.ECHO, said.external_id)
    assert (owners.own, owners.granted) == (False, Level.OPERATOR)


def test_an_app_knows_its_own_name(github, transactional_db):
    configured(github, **as_app(github))
    github.open_issue(REPO, "@shop-app look")
    github.comment(REPO, 1, "Unmarked.", by="shop-app[bot]")
    mention, echo = hooked(github)
    assert mention.addressed
    assert echo.verdict == Verdict.ECHO
