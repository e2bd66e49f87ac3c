"""What has happened in a repository since a time, asked for in place of hooks or beside them."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from superagent.channels.gitea.api import Api
from superagent.channels.gitea.events import RED, Repository
from tasks.actions.events import NewEvent


def news(api: Api, repo: Repository, since: datetime) -> list[NewEvent]:
    """In the order in which it happened, so that a review is heard before the merge that followed it."""
    return sorted(_news(api, repo, since), key=lambda event: (event.time, bool(event.closes)))


def _news(api: Api, repo: Repository, since: datetime) -> Iterator[NewEvent]:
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


def red_statuses(api: Api, repo: Repository, numbers: Iterable[int]) -> Iterator[NewEvent]:
    """A status changes no issue, so each of these pull requests is asked for its own."""
    for number in numbers:
        response = api.send("GET", f"repos/{repo.name}/pulls/{number}")
        # One that was deleted must not stop the poll of all else.
        if response.is_success and (pull := response.json())["state"] == "open":
            commit = pull["head"]["sha"]
            statuses = api.get(f"repos/{repo.name}/commits/{commit}/status", limit=50)["statuses"] or []
            yield from (repo.red_status(commit, status) for status in statuses if status["status"] in RED)
