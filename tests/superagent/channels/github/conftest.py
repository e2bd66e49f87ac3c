import pytest
from django.db import transaction

from superagent.channels.github import api
from tasks.actions.tasks import pull_requests
from tests.channels import heard, polled
from tests.record import new_task
from tests.stand_ins.github import GitHubStandIn
from tests.superagent.channels.github.helpers import FIRST, REPO, configured, hooked, open_pull


@pytest.fixture
def github(tmp_path, monkeypatch):
    monkeypatch.setattr(api, "WRITE_SPACING_SECONDS", 0)
    with GitHubStandIn(tmp_path) as stand_in:
        stand_in.add_repo(REPO, {})
        yield stand_in
    assert stand_in.flaws == []


@pytest.fixture
def channel(github, transactional_db):
    return configured(github)


@pytest.fixture
def task(github, channel):
    """A Task whose pull request is the first."""
    open_pull(github, "Done.\n\n<!-- superagent:abc -->", by=github.login)
    github.hooks.clear()
    task, head = new_task(), github.pulls(REPO)[0]["head"]["sha"]
    with transaction.atomic():
        pull_requests.pushed(
            task.id, branch="fix", head=head, tree="", subject=FIRST, number=1, url=github.url, state="open"
        )
    return task


@pytest.fixture(params=["hook", "poll"])
def news(request, github, channel):
    """Returns the Events since the test's fixtures were made, as found in one of the two ways."""
    polled()
    known = [event.id for event in heard()]
    find = polled if request.param == "poll" else lambda: hooked(github)
    return lambda: [event for event in find() if event.id not in known and not event.own]
