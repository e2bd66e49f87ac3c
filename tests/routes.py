"""Every address that a GET can read in the console and the API, found from the URL conf, and what it costs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from django.apps import apps
from django.contrib.admindocs.views import simplify_regex
from django.test import Client
from django.urls import get_resolver

from tasks.actions.people import api_tokens
from tasks.actors import INSTALLER
from tests.statements import statements

_OURS = re.compile(r"/(admin|api/v1)/|/metrics$")
# These read no rows of the record, or are Django's own ways to a redirect.
_LEFT_OUT = re.compile(
    r"/(log(in|out)|jsi18n|autocomplete|schema|delete|history|oidc/.*|<app_label>)/$|<url>|object_id>/$"
)
_NEEDED = {"/api/v1/activity/": "?conversation=slack:room-1"}


@dataclass(frozen=True)
class Route:
    pattern: str
    url: str
    view: object


def _walk(patterns, prefix="") -> Iterator[tuple[str, object]]:
    for each in patterns:
        path = prefix + simplify_regex(str(each.pattern)).removeprefix("/")
        yield from _walk(each.url_patterns, path) if hasattr(each, "url_patterns") else [(f"/{path}", each.callback)]


def _a_row(pattern):
    """The newest row of the model that an address is about. In a crowd, that has the longest history."""
    name = pattern.partition("<")[0].split("/")[-2]
    for model in apps.get_models():
        if name in (model._meta.model_name, f"{model._meta.model_name}s"):
            fields = {field.name for field in model._meta.fields}
            rows = (
                model.objects.filter(project__name="default") if name.startswith(("event", "effect")) else model.objects
            )
            by = "-created_at" if "created_at" in fields and model._meta.pk.has_default() else "-pk"
            return rows.order_by(by, "pk").values_list("pk", flat=True).first()
    return None


def routes() -> list[Route]:
    found = {}
    for pattern, view in _walk(get_resolver().url_patterns):
        if not _OURS.match(pattern) or _LEFT_OUT.search(pattern):
            continue
        url = re.sub(r"<int:(number|step)>", "3", pattern)
        if url.count("<") == 1 and (row := _a_row(pattern)) is not None:
            url = re.sub("<.*>", str(row), url)
        if "<" not in url:
            found.setdefault(pattern, Route(pattern, url + _NEEDED.get(url, ""), view))
    return list(found.values())


def client_of(user) -> Client:
    """Logged in to the console, and with a token for the API."""
    token = api_tokens.issue_token(user, "reader", actor=INSTALLER)
    client = Client(headers={"Authorization": f"Bearer {token}"}, SERVER_NAME="localhost")
    client.force_login(user)
    return client


def read(client, url):
    """The response, and the SQL of each query that it took."""
    with statements() as queries:
        return client.get(url), queries
