"""Failed CI runs."""

import json

import pytest

from tasks.models import Event, Verdict
from tests.channels import heard, polled
from tests.stand_ins.serving import Reply
from tests.superagent.channels.github.helpers import REPO, fail, hooked, signed


@pytest.mark.parametrize("change", [{"head": {"sha": "0" * 40}}, {"base": {"repo": {"id": 1}}}])
def test_a_failure_of_an_old_commit_or_of_another_repositorys_pull_request_is_not_heard(github, task, change):
    github.fail_ci(REPO, 1, "red")
    payload = json.loads(github.hooks[0][1])
    payload["check_run"]["pull_requests"][0] |= change
    assert signed(github.secret, "check_run", json.dumps(payload).encode()) == 200
    assert heard() == []


@pytest.mark.parametrize("status", [410, 502])
def test_a_failure_is_told_even_if_its_log_cannot_be_read(github, task, status):
    fail(github, "/logs", Reply(status))
    github.fail_ci(REPO, 1, "red")
    hooked(github)
    for _ in range(2):
        Event.objects.filter(raw=True).update(claimed_until="2000-01-01T00:00Z")
        [event] = heard()
    assert event.verdict == Verdict.DELIVERED
    assert "could not be read" in event.text


def test_a_token_that_cannot_read_checks_finds_a_failure_among_the_workflows(github, task):
    fail(github, "/check-runs", Reply(403))
    github.fail_ci(REPO, 1, "FAILED test_total")
    assert polled()[-1].text.endswith("FAILED test_total")
