"""The calls that the pull-request flow needs of a forge."""

import base64
from typing import Annotated

import httpx2
from pydantic import BeforeValidator, Field

from superagent.channels import http
from superagent.channels.errors import Busy, Rejected
from superagent.channels.forge import Comment, Forge, ForgeSettings, Issue, LineComment, Pull
from superagent.channels.gitea.api import Api, Json
from superagent.channels.gitea.events import Repository, on_line, time_of
from tasks.configuration.values import listed

WRITERS = ("write", "admin", "owner")


class GiteaSettings(ForgeSettings):
    # The name after the @ that calls the agent. It is the token's own account unless given.
    mention: str = Field("", pattern=r"^@?[\w.-]*$")
    # Gitea does not say which accounts are bots, and only a bot's rounds of review are bounded.
    bots: Annotated[list[str], BeforeValidator(listed)] = []


class Calls(Forge):
    Settings = GiteaSettings
    workflows = (".gitea/workflows/", ".forgejo/workflows/", ".github/workflows/", ".woodpecker", ".drone.")

    def __init__(self, name: str, settings: GiteaSettings) -> None:
        super().__init__(name, settings)
        self.api = Api(settings.api_url, settings.token)

    def repository(self, repo: str) -> Repository:
        return Repository(self.name, self.known(repo) or repo, frozenset(bot.lower() for bot in self.settings.bots))

    def git_url(self, repo: str) -> str:
        return f"{self.api.site}/{repo}.git"

    def git_header(self, repo: str) -> str:
        token = self.settings.token
        return f"Basic {base64.b64encode(f'superagent:{token}'.encode()).decode()}" if token else ""

    def may_command(self, repo: str, user: str) -> bool:
        if self.allows(user):
            return True
        response = self.api.send("GET", f"repos/{repo}/collaborators/{user}/permission")
        if response.status_code == httpx2.codes.FORBIDDEN:
            raise Rejected(f"Only an administrator of {repo} is told who may write to it; be one, or use `allow`.", 403)
        if response.status_code == httpx2.codes.NOT_FOUND:
            return False
        return http.require_success(response).json()["permission"] in WRITERS

    def find_pull(self, repo: str, branch: str, state: str = "open") -> Pull | None:
        # A fork's branch may have the same name.
        pulls = self.api.each(f"repos/{repo}/pulls", state=state)
        ours = (p for p in pulls if p["head"]["ref"] == branch and p["head"]["repo_id"] == p["base"]["repo_id"])
        return next(map(_pull, ours), None)

    def create_pull(self, repo: str, branch: str, title: str, body: str) -> Pull:
        base = self.api.get(f"repos/{repo}")["default_branch"]
        return _pull(self.api.post(f"repos/{repo}/pulls", head=branch, base=base, title=title, body=body))

    def read_pull(self, repo: str, number: int) -> Pull:
        return _pull(self.api.get(f"repos/{repo}/pulls/{number}"))

    def read_issue(self, repo: str, number: int) -> Issue:
        issue = self.api.get(f"repos/{repo}/issues/{number}")
        said = [(c["created_at"], c["user"], c["body"]) for c in self.api.get(f"repos/{repo}/issues/{number}/comments")]
        for review, lines in self.api.reviews(repo, number) if issue["pull_request"] else ():
            said += [(review["submitted_at"], review["user"], review["body"])] if review["body"] else []
            said += [(line["created_at"], line["user"], on_line(line)) for line in lines]
        said = [("", issue["user"], issue["body"]), *sorted(said, key=lambda each: time_of(each[0]))]
        trusted = {login: self._is_trusted(repo, login) for login in {user["login"] for _, user, _ in said}}
        comments = [Comment(user["login"], text, trusted[user["login"]]) for _, user, text in said]
        return Issue(issue["title"], issue["state"], comments)

    def _is_trusted(self, repo: str, user: str) -> bool:
        try:
            return self.may_command(repo, user)
        except Rejected:
            return False

    def read_diff(self, repo: str, number: int) -> str:
        return self.api.call("GET", f"repos/{repo}/pulls/{number}.diff").text

    def comment(self, repo: str, number: int, place: str, text: str) -> str:
        """The API has no call for a reply, but comments on one line of one file are shown as one thread."""
        names = self.repository(repo)
        asked = next((line for line in self._lines(repo, number) if str(line["id"]) == place), None) if place else None
        if asked is None:
            return names.comment_key(self.api.post(f"repos/{repo}/issues/{number}/comments", body=text)["id"])
        where = {"path": asked["path"], "new_position": asked["position"], "old_position": asked["original_position"]}
        path = f"repos/{repo}/pulls/{number}/reviews"
        review = self.api.post(path, event="COMMENT", comments=[{**where, "body": text}])
        return names.comment_key(self.api.get(f"{path}/{review['id']}/comments")[-1]["id"])

    def find_comment(self, repo: str, number: int, place: str, marker: str) -> str | None:
        comments = self.api.get(f"repos/{repo}/issues/{number}/comments") + (self._lines(repo, number) if place else [])
        return next((self.repository(repo).comment_key(c["id"]) for c in comments if marker in c["body"]), None)

    def _lines(self, repo: str, number: int) -> list[Json]:
        return [line for _, lines in self.api.reviews(repo, number) for line in lines]

    def review(self, repo: str, number: int, commit: str, text: str, comments: list[LineComment]) -> str:
        lines = [{"path": each.path, "new_position": each.line, "body": each.text} for each in comments]
        path = f"repos/{repo}/pulls/{number}/reviews"
        review = self.api.post(path, event="COMMENT", commit_id=commit, body=text, comments=lines)
        return self.repository(repo).review_key(review["id"])

    def find_review(self, repo: str, number: int, marker: str) -> str | None:
        reviews = self.api.each(f"repos/{repo}/pulls/{number}/reviews")
        return next((self.repository(repo).review_key(r["id"]) for r in reviews if marker in r["body"]), None)

    def merge(self, repo: str, number: int, commit: str) -> None:
        how = {"Do": self.api.get(f"repos/{repo}")["default_merge_style"], "head_commit_id": commit}
        response = self.api.send("POST", f"repos/{repo}/pulls/{number}/merge", json=how)
        # It says the same of a conflict, which no wait mends, as of a pull request that it has yet to check.
        if "try again later" in response.text and self.api.get(f"repos/{repo}/pulls/{number}")["mergeable"]:
            raise Busy("Gitea is still checking whether it can be merged.")
        http.require_success(response)


def _pull(pull: Json) -> Pull:
    is_open = pull["state"] == "open"
    return Pull(
        pull["number"],
        pull["html_url"],
        is_open,
        pull["merged"],
        pull["head"]["sha"],
        pull["base"]["sha"],
        pull["base"]["ref"],
    )
