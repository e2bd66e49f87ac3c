"""GitHub's API: tokens, rate limits, pages and redirects. Every call goes to `api_url`."""

import re
import threading
import time
from collections.abc import Iterator
from datetime import datetime
from functools import cached_property
from typing import Any

import httpx2
import jwt

from superagent.channels import http, sending
from superagent.channels.errors import Busy, Rejected, Unclear
from superagent.channels.github.settings import GitHubSettings
from tasks import timers

PAGE_SIZE = 100
MAX_PAGES = 100
# GitHub asks for a second between writes, and for a minute's pause when a limit names no time.
WRITE_SPACING_SECONDS = timers.pause(1)
LIMITED_SECONDS = 60
# A token for git must stay valid through a long fetch.
TOKEN_MARGIN_SECONDS = 600
GRAPHQL = "/graphql"


class _Moved(Rejected):
    def __init__(self, id: int) -> None:
        super().__init__("The repository has moved.")
        self.id = id


class Api:
    def __init__(self, settings: GitHubSettings) -> None:
        self.settings = settings
        self._tokens: dict[str, tuple[str, float]] = {}
        # The ids of the repositories whose latest call was redirected, as they were renamed or transferred.
        self.moved: dict[str, int] = {}
        self._limited_until = 0.0
        self._next_write = 0.0
        self._writing = threading.Lock()

    @cached_property
    def login(self) -> str:
        """The agent's own login."""
        if self.settings.app_id:
            return f"{self._as_app('GET', '/app')['slug']}[bot]"
        return decode(http.require_success(self._send("GET", "/user", self.settings.token)))["login"]

    def token(self, repo: str) -> str:
        """Return a token for a repository. An App's token is limited to that repository."""
        if not self.settings.app_id:
            return self.settings.token
        token, expiry = self._tokens.get(repo, ("", 0))
        if expiry - time.time() < TOKEN_MARGIN_SECONDS:
            scope: dict[str, Any] = {"repositories": [repo.partition("/")[2]]}
            try:
                installation = self._as_app("GET", f"/repos/{repo}/installation")["id"]
            except _Moved as moved:  # GitHub issues no token for a former name.
                installation = self._as_app("GET", f"/repositories/{moved.id}/installation")["id"]
                scope = {"repository_ids": [moved.id]}
            issued = self._as_app("POST", f"/app/installations/{installation}/access_tokens", json=scope)
            token = issued["token"]
            self._tokens[repo] = token, datetime.fromisoformat(issued["expires_at"]).timestamp()
        return token

    def installed_repos(self) -> list[str]:
        """List the repositories that the App is installed on."""
        names: list[str] = []
        for installation in self._as_app("GET", "/app/installations"):
            path = f"/app/installations/{installation['id']}/access_tokens"
            token = self._as_app("POST", path, json={"permissions": {"metadata": "read"}})["token"]
            for number in range(1, MAX_PAGES + 1):
                query = {"per_page": PAGE_SIZE, "page": number}
                page = http.require_success(self._send("GET", "/installation/repositories", token, params=query))
                names += [each["full_name"] for each in decode(page)["repositories"]]
                if "next" not in page.links:
                    break
        return sorted(names, key=str.lower)

    def request(self, method: str, repo: str, path: str, **options: Any) -> httpx2.Response:
        """Call a path under a repository. Raise Busy on a rate limit, and return any other response."""
        response = self._send_for(repo, method, f"/repos/{repo}{path}", **options)
        if (id := _redirected_to(response)) is None:
            if response.is_success or response.status_code == httpx2.codes.NOT_MODIFIED:
                self.moved.pop(repo, None)
            return response
        # A transferred issue is redirected too, to a repository that may not be listed.
        if path and id != self.moved.get(repo) and id != _redirected_to(self._send_for(repo, "GET", f"/repos/{repo}")):
            return response
        self.moved[repo] = id
        return self._send_for(repo, method, f"/repositories/{id}{path}", **options)

    def name_of(self, repo: str) -> str:
        """Return GitHub's name for a repository that has been called."""
        return self.get(repo, "")["full_name"] if repo in self.moved else repo

    def graphql(self, repo: str, query: str, **variables: Any) -> Any:
        """Return a query's data. GraphQL reports its errors in a 200."""
        if query.startswith("mutation"):
            self._wait_for_turn()
        response = self._send_for(repo, "POST", GRAPHQL, json={"query": query, "variables": variables})
        answer = decode(http.require_success(response))
        if not (errors := answer.get("errors")):
            return answer["data"]
        message = f"GitHub answered: {errors[0]['message'][:300]}"
        if errors[0].get("type") in ("RATE_LIMITED", "RATE_LIMIT"):
            raise Busy(message, LIMITED_SECONDS)
        # An error with no type, path or code is the server's own, such as a timeout.
        raise Rejected(message) if errors[0].keys() & {"type", "path", "extensions"} else Unclear(message)

    def _send_for(self, repo: str, method: str, path: str, **options: Any) -> httpx2.Response:
        response = self._send(method, path, self.token(repo), **options)
        # An App's token may have been revoked, or be for the owner from whom the repository was transferred.
        if response.status_code in (httpx2.codes.UNAUTHORIZED, httpx2.codes.NOT_FOUND) and self.settings.app_id:
            self._tokens.pop(repo, None)
            response = self._send(method, path, self.token(repo), **options)
        return response

    def read(self, repo: str, path: str, *, etag: str = "", **params: Any) -> httpx2.Response:
        headers = {"If-None-Match": etag} if etag else {}
        return http.require_success(self.request("GET", repo, path, params=params, headers=headers))

    def get(self, repo: str, path: str, **params: Any) -> Any:
        return decode(self.read(repo, path, **params))

    def write(self, method: str, repo: str, path: str, **body: Any) -> Any:
        self._wait_for_turn()
        return decode(http.require_success(self.request(method, repo, path, json=body)))

    def _wait_for_turn(self) -> None:
        """Space out writes. The Effect's lease may end during the wait, if this process or the database stalls."""
        with self._writing:
            turn = max(self._next_write, now := time.monotonic())
            self._next_write = turn + WRITE_SPACING_SECONDS
        if now < turn:
            time.sleep(turn - now)
            sending.confirm()

    def every(self, repo: str, path: str, *, under: str = "", **params: Any) -> Iterator[Any]:
        """Yield the items of a listing. Some listings keep them `under` a key."""
        return self.follow(repo, path, self.read(repo, path, per_page=PAGE_SIZE, **params), under=under)

    def follow(self, repo: str, path: str, page: httpx2.Response, *, under: str = "") -> Iterator[Any]:
        """Yield the items of this page and later ones. Only a link's query is used, so its host gets no token."""
        for _ in range(MAX_PAGES):
            yield from decode(page)[under] if under else decode(page)
            if "next" not in page.links:
                return
            query = httpx2.URL(page.links["next"]["url"]).params
            page = http.require_success(self.request("GET", repo, path, params=query))

    def _as_app(self, method: str, path: str, **options: Any) -> Any:
        now = int(time.time())
        claims = {"iss": self.settings.app_id, "iat": now - 60, "exp": now + 480}  # Both allow for clock skew.
        try:
            # In an environment variable, a key's line breaks are often written as \n.
            signed = jwt.encode(claims, self.settings.private_key.replace("\\n", "\n"), "RS256")
        except (jwt.PyJWTError, ValueError, TypeError, AttributeError):
            raise Rejected("The private_key is not the text of the App's .pem file.") from None
        try:
            response = self._send(method, path, signed, **options)
            if id := _redirected_to(response):
                raise _Moved(id)
            return decode(http.require_success(response))
        except Unclear as error:
            raise Busy(str(error)) from None  # The call that needs the token has not been issued.

    def _send(
        self, method: str, path: str, token: str, headers: dict[str, str] | None = None, **options: Any
    ) -> httpx2.Response:
        # GitHub may ban a client that goes on calling while it is limited.
        if (wait := self._limited_until - time.monotonic()) <= 0:
            defaults = {"Authorization": f"Bearer {token.strip()}", "Accept": "application/vnd.github+json"}
            root = self.settings.api_url.rstrip("/")
            url = (root.removesuffix("/v3") if path == GRAPHQL else root) + path
            response = http.send(method, url, headers=defaults | (headers or {}), **options)
            if not (wait := _limited_for(response)):
                return response
            self._limited_until = time.monotonic() + wait
        raise Busy(f"GitHub's rate limit is reached for the next {wait:.0f} s.", wait)


def decode(response: httpx2.Response) -> Any:
    try:
        return response.json()
    except ValueError:
        raise Unclear(f"{response.request.url.host} did not answer in JSON; is api_url right?") from None


def _redirected_to(response: httpx2.Response) -> int | None:
    """Return the id of the repository that a redirect names. Nothing else of it is used, so its host gets no token."""
    is_move = response.status_code in (httpx2.codes.MOVED_PERMANENTLY, httpx2.codes.TEMPORARY_REDIRECT)
    found = re.search(r"/repositories/(\d+)(?:[/?]|$)", response.headers.get("Location", ""))
    return int(found[1]) if is_move and found else None


def _limited_for(response: httpx2.Response) -> float:
    """Return the seconds to wait, or 0. A 403 is a missing permission unless it says that it is a rate limit."""
    if response.status_code not in (httpx2.codes.FORBIDDEN, httpx2.codes.TOO_MANY_REQUESTS):
        return 0
    if (seconds := http.retry_after(response)) is not None:
        return max(seconds, 1)
    reset = response.headers.get("X-RateLimit-Reset", "")
    if response.headers.get("X-RateLimit-Remaining") == "0" and reset.isdecimal():
        return min(max(int(reset) - time.time(), 1), 3600)
    if response.status_code == httpx2.codes.TOO_MANY_REQUESTS or "rate limit" in response.text.lower():
        return LIMITED_SECONDS
    return 0
