"""A GitHub Enterprise Server on loopback: the REST calls that we make, real git remotes, signed hooks, and people."""

import base64
import hashlib
import hmac
import itertools
import json
import os
import re
import subprocess
import tempfile
import threading
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from pathlib import Path
from urllib.parse import urlencode

import httpx2
import jwt

from tests.stand_ins import github_openapi
from tests.stand_ins.serving import Reply, Request, serve

API = "/api/v3"
REPO = "/repos/{owner}/{repo}"
ROUTES: dict[str, Callable] = {}
GIT_ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{who}_{what}": "ana@example.com" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")},
}


@dataclass
class Repo:
    id: int
    name: str
    folder: Path
    issues: dict[int, dict] = field(default_factory=dict)  # with the pull requests
    comments: list[dict] = field(default_factory=list)
    review_comments: list[dict] = field(default_factory=list)
    reviews: list[dict] = field(default_factory=list)
    events: list[dict] = field(default_factory=list)
    checks: list[dict] = field(default_factory=list)
    workflows: list[dict] = field(default_factory=list)
    private: bool = True


def route(name: str):
    return lambda function: ROUTES.setdefault(name, function)


def refuse(status: int, message: str) -> Reply:
    return Reply(status, {"message": message})


def git(folder: Path, *arguments: str) -> str:
    done = subprocess.run(["git", *arguments], cwd=folder, env=GIT_ENVIRONMENT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


class GitHubStandIn:
    """People act as `by`, who is ana unless said. She and `login`, the token's owner, are the first `writers`.

    `intercept(request, act)` answers each request: `act()` does what GitHub would, and returns the Reply.
    `flaws` lists each way in which a request broke GitHub's OpenAPI description.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.token, self.secret, self.login = "ghp_" + "standin0" * 5, "a-hook-secret", "shop-agent"
        self.app_id, self.app_slug, self.app_public_key = "4711", "shop-app", b""
        self.app_tokens: dict[str, list[str]] = {}  # each with the repositories that it reaches
        self.writers = {"ana", self.login}
        self.hook_url = ""
        self.hooks: list[tuple[dict[str, str], bytes]] = []  # every hook, whether or not it was sent
        self.intercept: Callable[[Request, Callable[[], Reply]], Reply] | None = None
        self.requests: list[Request] = []
        self.downloads: list[Request] = []  # what the host of the logs got
        self.flaws: list[str] = []
        self.page_size = 100
        self.clock_offset = timedelta()
        self._operations = github_openapi.operations(list(ROUTES))
        self._repos: dict[str, Repo] = {}
        self._logs: dict[str, str] = {}
        self._ids = itertools.count(1001)
        self._lock = threading.RLock()
        self._servers = [serve(self._answer), serve(self._download)]
        self.url, self._logs_url = (f"http://127.0.0.1:{server.server_port}" for server in self._servers)
        self.api_url = self.url + API

    def close(self, repo: str | None = None, number: int = 0, by: str = "ana") -> None:
        """Close an issue or a pull request; with no arguments, stop the servers."""
        if repo:
            return self._end(self._repos[repo], number, by, merged=False)
        for server in self._servers:
            server.shutdown()
            server.server_close()
        return None

    def __enter__(self):
        return self

    def __exit__(self, *_) -> None:
        self.close()

    # What is there.

    def add_repo(self, name: str, files: Mapping[str, str | bytes], *, private: bool = True) -> str:
        repo = self._repos[name] = Repo(next(self._ids), name, self.folder / f"{name}.git", private=private)
        git(self.folder, "init", "--bare", "--template=", "-b", "main", str(repo.folder))
        git(repo.folder, "config", "uploadpack.allowAnySHA1InWant", "true")
        if files:
            self.push(name, "main", files)
        return f"{self.url}/{name}.git"

    def git(self, repo: str, *arguments: str) -> str:
        return git(self._repos[repo].folder, *arguments)

    def pulls(self, repo: str) -> list[dict]:
        found = self._repos[repo]
        return [self._pull(found, number) for number, issue in list(found.issues.items()) if "pull_request" in issue]

    def comments(self, repo: str, number: int) -> list[dict]:
        return _on(self._repos[repo].comments, "issue_url", number)

    def review_comments(self, repo: str, number: int) -> list[dict]:
        return _on(self._repos[repo].review_comments, "pull_request_url", number)

    def reviews(self, repo: str, number: int) -> list[dict]:
        return _on(self._repos[repo].reviews, "pull_request_url", number)

    # What people do.

    def push(self, repo: str, branch: str, files: Mapping[str, str | bytes]) -> str:
        """Commit files to a branch, which begins at main if it is new."""
        remote = self._repos[repo].folder
        with tempfile.TemporaryDirectory(dir=self.folder) as name:
            work = Path(name)
            git(work, "clone", "--template=", str(remote), ".")
            if git(remote, "branch", "--list", branch):
                git(work, "checkout", branch)
            for path, content in files.items():
                (work / path).parent.mkdir(parents=True, exist_ok=True)
                (work / path).write_bytes(content.encode() if isinstance(content, str) else content)
            git(work, "add", "-A")
            git(work, "commit", "-m", f"Change {', '.join(files)}")
            git(work, "push", "origin", f"HEAD:refs/heads/{branch}")
            return git(work, "rev-parse", "HEAD")

    def open_issue(self, repo: str, title: str, body: str | None = None, by: str = "ana") -> int:
        issue = self._open(self._repos[repo], title, body, by)
        self._hook(repo, "issues", "opened", by, issue=issue)
        return issue["number"]

    def open_pull(self, repo: str, branch: str, title: str, body: str | None = None, files=None, by="ana") -> int:
        """`files` are first committed to the branch."""
        if files:
            self.push(repo, branch, files)
        found = self._repos[repo]
        number = self._open(found, title, body, by, pull_request={"merged_at": None}, branch=branch)["number"]
        self._hook(repo, "pull_request", "opened", by, pull_request=self._pull(found, number))
        return number

    def comment(self, repo: str, number: int, text: str, by: str = "ana") -> dict:
        found = self._repos[repo]
        comment = self._write(found, number, text, by, issue_url=f"{self.api_url}/repos/{repo}/issues/{number}")
        found.comments.append(comment)
        self._hook(repo, "issue_comment", "created", by, issue=found.issues[number], comment=comment)
        return comment

    def review(self, repo: str, number: int, text: str | None, state: str = "commented", by: str = "ana") -> dict:
        found = self._repos[repo]
        pull = self._pull(found, number)
        review = self._write(found, number, text, by, pull_request_url=pull["url"], state=state.upper())
        review["submitted_at"] = review.pop("created_at")
        found.reviews.append(review)
        self._hook(repo, "pull_request_review", "submitted", by, pull_request=pull, review={**review, "state": state})
        return review

    def review_comment(self, repo: str, number: int, text: str, path="README", line=1, reply_to=None, by="ana") -> dict:
        """As on GitHub, a review with no words wraps it. That one is in the hooks, and not in `reviews`."""
        found = self._repos[repo]
        pull = self._pull(found, number)
        wrapper = self._write(found, number, None, by, state="commented", submitted_at=self._now())
        self._hook(repo, "pull_request_review", "submitted", by, pull_request=pull, review=wrapper)
        return self._on_line(found, number, text, path, line, reply_to, by)

    def act(self, repo: str, number: int, action: str, by: str = "ana", **details: dict) -> None:
        """Such as `act(repo, 1, "assigned", assignee={"login": "bo"})`."""
        found = self._repos[repo]
        issue = found.issues[number]
        issue["updated_at"] = self._now()
        event = {"id": next(self._ids), "event": action, "actor": _user(by), "created_at": self._now()}
        found.events.append({**event, "issue": issue, **details})
        if "pull_request" in issue:
            self._hook(repo, "pull_request", action, by, pull_request=self._pull(found, number), **details)
        else:
            self._hook(repo, "issues", action, by, issue=issue, **details)

    def fail_ci(self, repo: str, number: int, log: str, conclusion: str = "failure") -> None:
        """End a workflow on the pull request's head, which GitHub tells in three hooks."""
        found = self._repos[repo]
        pull = self._pull(found, number)
        ended = {
            "head_sha": pull["head"]["sha"],
            "status": "completed",
            "conclusion": conclusion,
            "app": {"slug": "github-actions"},
            "pull_requests": [{key: pull[key] for key in ("number", "head", "base")}],
        }
        suite = {**ended, "id": next(self._ids), "updated_at": self._now()}
        run = {**ended, "id": next(self._ids), "name": "test", "check_suite": {"id": suite["id"]}}
        run |= {"completed_at": self._now(), "output": {"title": None, "summary": None}, "html_url": pull["html_url"]}
        self._logs[f"/{run['id']}"] = "".join(f"2026-01-01T00:00:00.0000000Z {line}\n" for line in log.splitlines())
        found.checks.append(run)
        workflow = {**suite, "id": next(self._ids), "name": "CI", "check_suite_id": suite["id"]}
        found.workflows.append(workflow)
        for kind, thing in (("check_run", run), ("check_suite", suite), ("workflow_run", workflow)):
            self._hook(repo, kind, "completed", "github-actions[bot]", **{kind: thing})

    def merge(self, repo: str, number: int, by: str = "ana") -> None:
        found = self._repos[repo]
        with tempfile.TemporaryDirectory(dir=self.folder) as name:
            git(Path(name), "clone", "--template=", str(found.folder), ".")
            git(Path(name), "merge", "--no-ff", "-m", f"Merge #{number}", self._pull(found, number)["head"]["sha"])
            git(Path(name), "push", "origin", "main")
        self._end(found, number, by, merged=True)

    def _now(self) -> str:
        return (datetime.now(UTC) + self.clock_offset).strftime("%Y-%m-%dT%H:%M:%SZ")

    def _new(self, text: str | None, by: str, **fields) -> dict:
        now = self._now()
        return {"id": next(self._ids), "body": text, "user": _user(by), "created_at": now, "updated_at": now, **fields}

    def _open(self, repo: Repo, title: str, body: str | None, by: str, **fields) -> dict:
        with self._lock:
            number = len(repo.issues) + 1
            url = f"{self.url}/{repo.name}/{'pull' if fields else 'issues'}/{number}"
            issue = self._new(body, by, number=number, title=title, state="open", closed_at=None, html_url=url)
            repo.issues[number] = issue | fields
            return repo.issues[number]

    def _write(self, repo: Repo, number: int, text: str | None, by: str, **fields) -> dict:
        repo.issues[number]["updated_at"] = self._now()
        return self._new(text, by, **fields)

    def _on_line(self, repo: Repo, number: int, text: str, path: str, line: int, reply_to, by: str) -> dict:
        pull = self._pull(repo, number)
        diff = git(repo.folder, "diff", f"main...{pull['head']['sha']}", "--", path)
        fields = {"path": path, "line": line, "diff_hunk": diff[max(diff.find("@@"), 0) :]}
        if reply_to:
            root = next(each for each in repo.review_comments if each["id"] == reply_to)
            fields = {key: root[key] for key in fields} | {"in_reply_to_id": root.get("in_reply_to_id", root["id"])}
        comment = self._write(repo, number, text, by, pull_request_url=pull["url"], **fields)
        repo.review_comments.append(comment)
        self._hook(repo.name, "pull_request_review_comment", "created", by, pull_request=pull, comment=comment)
        return comment

    def _end(self, repo: Repo, number: int, by: str, *, merged: bool) -> None:
        issue, now = repo.issues[number], self._now()
        ended = {"state": "closed", "closed_at": now}
        issue.update(ended | ({"pull_request": {"merged_at": now}, "merged_by": _user(by)} if merged else {}))
        self.act(repo.name, number, "closed", by)

    def _pull(self, repo: Repo, number: int) -> dict:
        pull = dict(repo.issues[number])
        branch, merged_at = pull.pop("branch"), pull.pop("pull_request")["merged_at"]
        head, base = git(repo.folder, "rev-parse", f"refs/heads/{branch}", "main").split()
        return pull | {
            "url": f"{self.api_url}/repos/{repo.name}/pulls/{number}",
            "merged_at": merged_at,
            "merged": bool(merged_at),
            "head": {"ref": branch, "sha": head, "repo": {"id": repo.id}},
            "base": {"ref": "main", "sha": base, "repo": {"id": repo.id}},
        }

    def _hook(self, repo: str, kind: str, action: str, by: str, **things) -> None:
        repository = {"id": self._repos[repo].id, "full_name": repo, "private": self._repos[repo].private}
        body = json.dumps({"action": action, "repository": repository, "sender": _user(by), **things}).encode()
        headers = {
            "X-GitHub-Event": kind,
            "X-GitHub-Delivery": str(uuid.uuid4()),
            "X-Hub-Signature-256": "sha256=" + hmac.new(self.secret.encode(), body, hashlib.sha256).hexdigest(),
        }
        self.hooks.append((headers, body))
        if self.hook_url:
            with suppress(httpx2.HTTPError):  # GitHub never sends a failed hook again.
                headers = {**headers, "Content-Type": "application/json"}
                httpx2.post(self.hook_url, content=body, headers=headers, timeout=10, trust_env=False)

    # The server.

    def _answer(self, request: Request) -> Reply:
        self.requests.append(request)
        act = self._rest if request.path.startswith(API) else self._git_over_http
        reply = self.intercept(request, lambda: act(request)) if self.intercept else act(request)
        request.status = reply.status
        reply.headers["Date"] = format_datetime(datetime.now(UTC) + self.clock_offset, usegmt=True)
        return reply

    def _download(self, request: Request) -> Reply:
        self.downloads.append(request)
        return Reply(200, self._logs[request.path].encode())

    def _login_of(self, token: str, repo: str) -> str:
        if token == self.token:
            return self.login
        return f"{self.app_slug}[bot]" if repo in self.app_tokens.get(token, ()) else ""

    def _is_app(self, token: str) -> bool:
        with suppress(jwt.PyJWTError, ValueError):
            claims = jwt.decode(token, self.app_public_key, ["RS256"], issuer=self.app_id)
            return claims["exp"] <= datetime.now(UTC).timestamp() + 600
        return False

    def _git_over_http(self, request: Request) -> Reply:
        scheme, _, encoded = request.headers.get("Authorization", "").partition(" ")
        token = base64.b64decode(encoded).decode().partition(":")[2] if scheme.lower() == "basic" else ""
        if not (login := self._login_of(token, request.path.partition(".git/")[0].rpartition("/")[2])):
            return Reply(401, b"", {"WWW-Authenticate": 'Basic realm="GitHub"'})
        environment = GIT_ENVIRONMENT | {
            "GIT_PROJECT_ROOT": str(self.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("Content-Encoding", ""),
            "CONTENT_TYPE": request.headers.get("Content-Type", ""),
            "CONTENT_LENGTH": str(len(request.body)),
            "REQUEST_METHOD": request.method,
            "PATH_INFO": request.path,
            "QUERY_STRING": urlencode(request.query),
            "REMOTE_USER": login,
        }
        output = subprocess.run(["git", "http-backend"], env=environment, input=request.body, capture_output=True)
        head, _, body = output.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return Reply(int(headers.pop("Status", "200")[:3]), body, headers)

    def _rest(self, request: Request) -> Reply:
        asked = f"{request.method} {request.path.removeprefix(API)}"
        # A route with fewer variables comes first: /issues/comments is not an issue's number.
        for name in sorted(ROUTES, key=lambda name: name.count("{")):
            if found := re.fullmatch(re.sub(r"{(\w+)}", r"(?P<\1>[^/]+)", name), asked):
                break
        else:
            self.flaws.append(f"{asked}: the stand-in has no such operation")
            return refuse(404, "Not Found")
        path = found.groupdict()
        if flaws := github_openapi.flaws(self._operations[name], path, request.query, request.json):
            self.flaws += [f"{asked}: {flaw}" for flaw in flaws]
            return refuse(422, "Invalid request")

        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        request.login = self._login_of(token, path.get("repo", ""))
        if not (self._is_app(token) if re.search("/app|/installation", name) else request.login):
            return refuse(401, "Bad credentials")
        arguments = [int(value) if key.endswith(("_id", "_number")) else value for key, value in path.items()]
        try:
            if "repo" in path:
                arguments[:2] = [self._repos[f"{path['owner']}/{path['repo']}"]]
            with self._lock:
                result = ROUTES[name](self, request, *arguments)
        except (KeyError, StopIteration):
            return refuse(404, "Not Found")
        if isinstance(result, Reply):
            return result
        return self._read(request, result) if request.method == "GET" else Reply(201, result)

    def _read(self, request: Request, result) -> Reply:
        headers, query = {}, request.query
        if isinstance(result, list):
            result = [each for each in result if each.get("updated_at", "") >= query.get("since", "")]
            if query.get("sort") == "updated":
                result.sort(key=lambda each: (each["updated_at"], each["id"]), reverse=query["direction"] == "desc")
            size, page = min(int(query.get("per_page", 30)), self.page_size), int(query.get("page", 1))
            if len(result) > size * page:
                # Behind a proxy, a server names itself by an address that its clients do not use.
                link = f"{self._logs_url}/repositories/1/things?{urlencode({**query, 'page': page + 1})}"
                headers["Link"] = f'<{link}>; rel="next"'
            result = result[size * (page - 1) : size * page]
        headers["ETag"] = f'W/"{hashlib.sha256(json.dumps(result).encode()).hexdigest()}"'
        if request.headers.get("If-None-Match") == headers["ETag"]:
            return Reply(304, b"", headers)
        return Reply(200, result, headers)

    @route("GET /user")
    def _get_user(self, request):
        return _user(request.login)

    @route("GET /app")
    def _get_app(self, request):
        return {"slug": self.app_slug}

    @route(f"GET {REPO}/installation")
    def _get_installation(self, request, repo):
        return {"id": 7}

    @route("POST /app/installations/{installation_id}/access_tokens")
    def _post_token(self, request, installation):
        token = f"ghs_{uuid.uuid4().hex}"
        self.app_tokens[token] = request.json["repositories"]
        return {"token": token, "expires_at": (datetime.now(UTC) + timedelta(hours=1)).isoformat()}

    @route(f"GET {REPO}")
    def _get_repo(self, request, repo):
        return {
            "id": repo.id,
            "full_name": repo.name,
            "private": repo.private,
            "default_branch": "main",
            "permissions": {"push": True},
        }

    @route(f"GET {REPO}/collaborators/{{username}}/permission")
    def _get_permission(self, request, repo, login):
        return {"permission": "write" if login in self.writers else "read"}

    @route(f"GET {REPO}/issues")
    def _get_issues(self, request, repo):
        return [each for each in repo.issues.values() if request.query.get("state", "open") in ("all", each["state"])]

    @route(f"GET {REPO}/issues/events")
    def _get_events(self, request, repo):
        return repo.events[::-1]

    @route(f"GET {REPO}/issues/comments")
    def _get_all_comments(self, request, repo):
        return repo.comments

    @route(f"GET {REPO}/issues/{{issue_number}}")
    def _get_issue(self, request, repo, number):
        return repo.issues[number]

    @route(f"GET {REPO}/issues/{{issue_number}}/comments")
    def _get_comments(self, request, repo, number):
        return self.comments(repo.name, number)

    @route(f"POST {REPO}/issues/{{issue_number}}/comments")
    def _post_comment(self, request, repo, number):
        if len(request.json["body"]) > 65_536:
            return refuse(422, "Body is too long")
        return self.comment(repo.name, number, request.json["body"], request.login)

    @route(f"GET {REPO}/pulls")
    def _get_pulls(self, request, repo):
        owner, state, head = repo.name.split("/")[0], request.query.get("state", "open"), request.query.get("head")
        pulls = [pull for pull in self.pulls(repo.name) if state in ("all", pull["state"])]
        return [pull for pull in pulls if head in (None, f"{owner}:{pull['head']['ref']}")]

    @route(f"POST {REPO}/pulls")
    def _post_pull(self, request, repo):
        asked = request.json
        if asked["base"] != "main" or not git(repo.folder, "branch", "--list", asked["head"]):
            return refuse(422, "Validation Failed")
        if any(each.get("branch") == asked["head"] and each["state"] == "open" for each in repo.issues.values()):
            return refuse(422, "A pull request already exists")
        number = self.open_pull(repo.name, asked["head"], asked["title"], asked["body"], by=request.login)
        return self._pull(repo, number)

    @route(f"GET {REPO}/pulls/comments")
    def _get_all_review_comments(self, request, repo):
        return repo.review_comments

    @route(f"GET {REPO}/pulls/{{pull_number}}")
    def _get_pull(self, request, repo, number):
        pull = self._pull(repo, number)
        if "diff" in request.headers["Accept"]:
            return Reply(200, git(repo.folder, "diff", f"main...{pull['head']['sha']}").encode())
        return pull

    @route(f"GET {REPO}/pulls/{{pull_number}}/comments")
    def _get_review_comments(self, request, repo, number):
        return self.review_comments(repo.name, number)

    @route(f"POST {REPO}/pulls/{{pull_number}}/comments/{{comment_id}}/replies")
    def _post_reply(self, request, repo, number, root):
        if root not in (each["id"] for each in self.review_comments(repo.name, number)):
            return refuse(404, "Not Found")
        return self.review_comment(repo.name, number, request.json["body"], reply_to=root, by=request.login)

    @route(f"GET {REPO}/pulls/{{pull_number}}/reviews")
    def _get_reviews(self, request, repo, number):
        return self.reviews(repo.name, number)

    @route(f"POST {REPO}/pulls/{{pull_number}}/reviews")
    def _post_review(self, request, repo, number):
        asked = request.json
        changed = git(repo.folder, "diff", "--name-only", f"main...{asked['commit_id']}").splitlines()
        if any(each["path"] not in changed for each in asked["comments"]):
            return refuse(422, "Path could not be resolved")
        state = {"COMMENT": "commented", "APPROVE": "approved", "REQUEST_CHANGES": "changes_requested"}[asked["event"]]
        review = self.review(repo.name, number, asked["body"], state, request.login)
        for each in asked["comments"]:
            self._on_line(repo, number, each["body"], each["path"], each["line"], None, request.login)
        return Reply(200, review)

    @route(f"PUT {REPO}/pulls/{{pull_number}}/merge")
    def _put_merge(self, request, repo, number):
        pull = self._pull(repo, number)
        if pull["state"] != "open":
            return refuse(405, "Pull Request is not mergeable")
        if request.json.get("sha", pull["head"]["sha"]) != pull["head"]["sha"]:
            return refuse(409, "Head branch was modified")
        self.merge(repo.name, number, request.login)
        return Reply(200, {"merged": True})

    @route(f"GET {REPO}/commits/{{ref}}/check-runs")
    def _get_checks_of_commit(self, request, repo, commit):
        return {"check_runs": [run for run in repo.checks if run["head_sha"] == commit]}

    @route(f"GET {REPO}/check-suites/{{check_suite_id}}/check-runs")
    def _get_checks_of_suite(self, request, repo, suite):
        return {"check_runs": [run for run in repo.checks if run["check_suite"]["id"] == suite]}

    @route(f"GET {REPO}/actions/runs")
    def _get_workflow_runs(self, request, repo):
        return {"workflow_runs": [run for run in repo.workflows if run["head_sha"] == request.query["head_sha"]]}

    @route(f"GET {REPO}/actions/runs/{{run_id}}/jobs")
    def _get_jobs(self, request, repo, workflow):
        suite = next(run["check_suite_id"] for run in repo.workflows if run["id"] == workflow)
        return {"jobs": [run for run in repo.checks if run["check_suite"]["id"] == suite]}

    @route(f"GET {REPO}/actions/jobs/{{job_id}}/logs")
    def _get_log(self, request, repo, job):
        return Reply(302, b"", {"Location": f"{self._logs_url}/{job}?signature=s"})


def _user(login: str) -> dict:
    number = int(hashlib.sha256(login.encode()).hexdigest()[:6], 16)
    return {"login": login, "id": number, "type": "Bot" if login.endswith("[bot]") else "User"}


def _on(things: list[dict], key: str, number: int) -> list[dict]:
    return [each for each in things if each[key].endswith(f"/{number}")]
