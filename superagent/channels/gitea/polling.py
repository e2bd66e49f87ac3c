"""Poll a repository for changes since a given time, instead of webhooks or as well as them."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from superagent.channels.gitea.api import Api
from superagent.channels.gitea.events import FAILED, Repository
from tasks.actions.events import NewEvent


def new_events(api: Api, repo: Repository, since: datetime) -> list[NewEvent]:
    """Return the new Events, oldest first, so that a review comes before the merge that followed it."""
    return sorted(_unsorted_events(api, repo, since), key=lambda event: (event.time, bool(event.closes)))


def _unsorted_events(api: Api, repo: Repository, since: datetime) -> Iterator[NewEvent]:
    # A comment or a review counts as a change to its issue, and pull requests are among the issues.
    for issue in api.each(f"repos/{repo.name}/issues", state="all", since=since.isoformat()):
        number, pull = issue["number"], issue["pull_request"]
        if datetime.fromisoformat(issue["created_at"]) >= since:
            yield repo.opened(issue, is_pull=bool(pull))
        if issue["comments"]:
            comments = api.get(f"repos/{repo.name}/issues/{number}/comments", since=since.isoformat())
            yield from (
                repo.comment(number, each) for each in comments if datetime.fromisoformat(each["created_at"]) >= since
            )
        if pull:
            yield from reviews(api, repo, number, since)
            if issue["state"] == "closed" and datetime.fromisoformat(issue["closed_at"]) >= since:
                yield repo.closed(issue, merged=pull["merged"])


def reviews(api: Api, repo: Repository, number: int, since: datetime) -> Iterator[NewEvent]:
    for review, lines in api.reviews(repo.name, number):
        yield from repo.reviews(number, review, lines, since)


def failed_statuses(api: Api, repo: Repository, numbers: Iterable[int]) -> Iterator[NewEvent]:
    """Yield failed statuses. A status does not update its issue, so each pull request is fetched."""
    for number in numbers:
        response = api.send("GET", f"repos/{repo.name}/pulls/{number}")
        # A deleted pull request must not stop the rest of the poll.
        if response.is_success and (pull := response.json())["state"] == "open":
            commit = pull["head"]["sha"]
            statuses = api.get(f"repos/{repo.name}/commits/{commit}/status", limit=50)["statuses"] or []
            yield from (repo.failed_status(commit, status) for status in statuses if status["status"] in FAILED)
