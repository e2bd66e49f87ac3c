"""Search the web through SearXNG or Brave."""

import html
import json
import re
from dataclasses import dataclass

import httpx2

from tasks.errors import Invalid
from tasks.models import ToolServer
from workers.tool_results import ErrorClass, ToolError
from workers.tools.web import download

BRAVE = "https://api.search.brave.com"


@dataclass(frozen=True)
class Hit:
    title: str
    url: str
    snippet: str


def search(server: ToolServer, query: str) -> list[Hit]:
    brave = server.kind == ToolServer.Kind.BRAVE
    path, more = ("/res/v1/web/search", {"count": "20"}) if brave else ("/search", {"format": "json"})
    url = httpx2.URL((server.url or BRAVE).rstrip("/").removesuffix(path) + path, params={"q": query, **more})
    try:
        secrets, headers = server.secrets, {"Accept": "application/json"}
        if key := secrets.get("key"):
            headers |= {"X-Subscription-Token": key} if brave else {"Authorization": f"Bearer {key}"}
        answer = download.get(url, seconds=server.timeout, headers=headers | secrets.get("headers", {}))
    except (download.Failed, Invalid) as error:
        raise ToolError(ErrorClass.ENVIRONMENT, str(error)) from None
    if answer.status != 200:
        check = "its key" if brave else "that its search.formats has json"
        advice = f"; an admin should check {check}" if answer.status in (401, 403, 422) else ""
        raise ToolError(ErrorClass.ENVIRONMENT, f"The search provider {server} answered {answer.status}{advice}.")
    try:
        body = json.loads(answer.body)
        results = body.get("web", {}).get("results", []) if brave else body["results"]
        snippet = "description" if brave else "content"
        return [Hit(_plain(each.get("title")), str(each["url"]), _plain(each.get(snippet))) for each in results]
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ToolError(ErrorClass.ENVIRONMENT, f"The search provider {server} did not answer with results.") from None


def _plain(text: object) -> str:
    return " ".join(html.unescape(re.sub(r"</?strong>", "", str(text or ""))).split())[:400]
