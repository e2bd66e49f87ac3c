from datetime import timedelta

from tasks.models import Channel
from tests.channels import polled
from tests.stand_ins.serving import Reply
from tests.superagent.channels.github.helpers import REPO, configured, fail


def test_the_first_poll_does_not_replay_the_past_and_a_quiet_one_costs_no_quota(github, channel):
    github.clock_offset = timedelta(days=-2)
    github.open_issue(REPO, "Old")
    old = github.comment(REPO, 1, "Older words.")
    github.clock_offset = timedelta(days=-1)
    assert polled() == []
    github.clock_offset = timedelta(hours=-1)
    old["updated_at"] = github.comment(REPO, 1, "New words.")["updated_at"]
    assert [event.text for event in polled()] == ["New words."]
    polled()
    github.requests.clear()
    polled()
    assert {request.status for request in github.requests} == {304}


def test_a_poll_reads_every_page_from_its_own_address(github, task):
    github.page_size = 2
    polled()
    for number in range(5):
        github.review(REPO, 1, f"Review {number}")
        github.comment(REPO, 1, f"Comment {number}")
    assert sum(not event.own for event in polled()) == 10
    assert github.downloads == []


def test_what_fails_in_a_poll_is_shown_and_found_later_and_the_rest_is_heard(github, channel):
    configured(github, repos=["acme/gone", REPO])
    polled()
    github.open_issue(REPO, "Slow")
    github.comment(REPO, 1, "Very.")
    fail(github, "/issues/comments", Reply(502))
    assert [event.text for event in polled()] == ["Slow"]
    assert "acme/gone" in Channel.objects.get(name="github").error
    github.intercept = None
    assert [event.text for event in polled()] == ["Slow", "Very."]
