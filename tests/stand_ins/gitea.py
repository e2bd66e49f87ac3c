"""The real Gitea, on loopback, with an agent's account, a maintainer and a stranger."""

import hashlib
import os
import secrets
import subprocess
from pathlib import Path

import httpx2

from superagent.stack import ports, postgres, programs
from superagent.stack.home import cache_folder
from tests.stack import git, until

AGENT, MAINTAINER, STRANGER = "agent", "ana", "mallory"

CONFIGURATION = """
RUN_MODE = prod
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
LFS_START_SERVER = true
LFS_JWT_SECRET = {lfs_secret}
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[oauth2]
ENABLED = false
[cron.update_checker]
ENABLED = false
[picture]
DISABLE_GRAVATAR = true
[indexer]
ISSUE_INDEXER_TYPE = db
[queue]
TYPE = channel
[webhook]
ALLOWED_HOST_LIST = loopback
[log]
LEVEL = Warn
"""


class GiteaServer:
    """Use it in `with`."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.port = folder, next(ports.free_ports())
        self.url = f"http://127.0.0.1:{self.port}"
        self.secret = secrets.token_hex(8)
        self.tokens: dict[str, str] = {}
        self._client = httpx2.Client(base_url=f"{self.url}/api/v1/", timeout=60, trust_env=False)

    def __enter__(self):
        prefix = programs.install(cache_folder(), "gitea", ["gitea >=1.25"])
        (self.folder / "app.ini").write_text(CONFIGURATION.format(port=self.port, lfs_secret=secrets.token_urlsafe(32)))
        # Like PostgreSQL, it refuses to run as root.
        wrapper, owner = postgres._root_wrapper()
        postgres._chown(self.folder, owner)
        command = [*wrapper, prefix / "bin/gitea", "--work-path", self.folder, "--config", self.folder / "app.ini"]
        environment = {"PATH": f"{prefix}/bin:{os.environ['PATH']}", "HOME": str(self.folder), "USER": "git"}
        log = self.folder / "output.log"
        with log.open("wb") as output:
            self._process = subprocess.Popen([*command, "web"], env=environment, stdout=output, stderr=output)

        def ready():
            assert self._process.poll() is None, log.read_text()[-2000:]
            return ports.answers(self.port, "/api/healthz")

        try:
            until("Gitea to start", ready, 120)
            password = secrets.token_hex(8)
            first = ["--username", MAINTAINER, "--password", password, "--email", "ana@example.org", "--admin"]
            subprocess.run([*command, "admin", "user", "create", *first], env=environment, check=True)
            self._sign_in(MAINTAINER, password, ["all"])
            for name in (AGENT, STRANGER):
                account = {"username": name, "password": password, "email": f"{name}@example.org"}
                self.call("POST", "admin/users", **account, must_change_password=False)
                self._sign_in(name, password, ["write:repository", "write:issue", "read:user"])
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_) -> None:
        self._client.close()
        self._process.kill()
        self._process.wait()

    def _sign_in(self, name, password, scopes) -> None:
        made = self._client.post(f"users/{name}/tokens", auth=(name, password), json={"name": "t", "scopes": scopes})
        self.tokens[name] = made.raise_for_status().json()["sha1"]

    def call(self, method, path, /, by=MAINTAINER, **body):
        headers = {"Authorization": f"token {self.tokens[by]}"}
        response = self._client.request(method, path, headers=headers, json=body or None)
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text[:500]}"
        return response.json() if response.content else None

    def settings(self, repo) -> dict:
        return {"api_url": self.url, "repos": [repo], "token": self.tokens[AGENT], "secret": self.secret}

    def add_repo(self, checkout: Path) -> str:
        """Make a private repository of a checkout's `main`, which the stranger may only read. Return its name."""
        name = f"shop-{secrets.token_hex(3)}"
        repo = self.call("POST", "user/repos", name=name, private=True, default_branch="main")["full_name"]
        self.call("PUT", f"repos/{repo}/collaborators/{AGENT}", permission="admin")
        self.call("PUT", f"repos/{repo}/collaborators/{STRANGER}", permission="read")
        signed_in = self.url.replace("//", f"//{MAINTAINER}:{self.tokens[MAINTAINER]}@")
        git(checkout, "remote", "add", "origin", f"{signed_in}/{repo}.git")
        git(checkout, "push", "origin", "main")
        until("Gitea to see the push", lambda: not self.call("GET", f"repos/{repo}")["empty"])
        return repo

    def add_lfs_object(self, repo, content: bytes) -> None:
        path = f"{self.url}/{repo}.git/info/lfs/objects/{hashlib.sha256(content).hexdigest()}/{len(content)}"
        self._client.put(path, content=content, auth=(MAINTAINER, self.tokens[MAINTAINER])).raise_for_status()

    def add_hook(self, repo, url) -> None:
        events = ["issues", "issue_comment", "pull_request", "pull_request_comment", "pull_request_review", "status"]
        config = {"url": url, "content_type": "json", "secret": self.secret}
        self.call("POST", f"repos/{repo}/hooks", type="gitea", active=True, events=events, config=config)

    def review(self, repo, number, path, line, text, body="") -> None:
        comments = [{"path": path, "new_position": line, "body": text}]
        self.call("POST", f"repos/{repo}/pulls/{number}/reviews", event="COMMENT", body=body, comments=comments)

    def line_comments(self, repo, number) -> list[dict]:
        path = f"repos/{repo}/pulls/{number}/reviews"
        return [
            line for review in self.call("GET", path) for line in self.call("GET", f"{path}/{review['id']}/comments")
        ]

    def fail_ci(self, repo, commit, text) -> None:
        status = {"state": "failure", "context": "CI / lint (push)", "description": text}
        self.call("POST", f"repos/{repo}/statuses/{commit}", **status)

    def merge(self, repo, number) -> None:
        until("Gitea to check the merge", lambda: self.call("GET", f"repos/{repo}/pulls/{number}")["mergeable"])

        def merged() -> bool:
            try:
                self.call("POST", f"repos/{repo}/pulls/{number}/merge", Do="merge")
            except AssertionError as refusal:
                # After a push, Gitea first works out whether the branch can be merged.
                if "try again later" not in str(refusal):
                    raise
                return False
            return True

        until("Gitea to merge", merged)
