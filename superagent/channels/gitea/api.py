"""Calls to Gitea's REST API."""

import itertools
from collections.abc import Iterator
from typing import Any

import httpx2

from superagent.channels import http
from superagent.channels.base import Json

PAGE = 50


class Api:
    def __init__(self, url: str, token: str) -> None:
        self.site = url.rstrip("/").removesuffix("/api/v1")
        self._headers = {"Authorization": f"token {token}"} if token else {}

    def send(self, method: str, path: str, **options: Any) -> httpx2.Response:
        return http.send(method, f"{self.site}/api/v1/{path}", headers=self._headers, **options)

    def call(self, method: str, path: str, **options: Any) -> httpx2.Response:
        return http.require_success(self.send(method, path, **options))

    def get(self, path: str, **query: Any) -> Any:
        return self.call("GET", path, params=query).json()

    def post(self, path: str, **body: Any) -> Json:
        return self.call("POST", path, json=body).json()

    def each(self, path: str, **query: Any) -> Iterator[Json]:
        """Yield a listing's items up to its total, as a server may cap the page size and may send no `Link`."""
        seen = 0
        for page in itertools.count(1):
            response = self.call("GET", path, params={**query, "page": page, "limit": PAGE})
            rows = response.json() or []
            yield from rows
            seen += len(rows)
            if not rows or seen >= int(response.headers.get("X-Total-Count", 0)):
                return

    def reviews(self, repo: str, number: int) -> Iterator[tuple[Json, list[Json]]]:
        """Yield a pull request's submitted reviews, each with its line comments."""
        path = f"repos/{repo}/pulls/{number}/reviews"
        for review in self.each(path):
            if review["state"] not in ("PENDING", "REQUEST_REVIEW") and review["user"]:
                yield review, self.get(f"{path}/{review['id']}/comments") if review["comments_count"] else []
