"""The Recall page: one search box for past messages, results, files, Memory and documents."""

from collections.abc import Collection

from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.translation import gettext as _

from superagent.api.recall import MOST_HITS
from superagent.console.admin.base import actor, render_page
from tasks.models import Artifact
from tasks.recall import chain
from tasks.recall.search import QUERY_CHARACTERS
from tasks.recall.visibility import RecallAccess

_PAGES = {"task": "task", "event": "event", "memory": "memory", "document": "shareddocument"}


def page(request: HttpRequest) -> HttpResponse:
    query, access = request.GET.get("query", "")[:QUERY_CHARACTERS].strip(), RecallAccess.of_person(actor(request))
    hits = chain.recall(query, access, most=MOST_HITS, tokens=None) if query else []
    named = {name for hit in hits for name in (hit.reference, *hit.path)}
    # A path may contain names that a text only mentions, so link only to those that the user may see.
    pages = _pages(access.passages().filter(reference__in=named).values_list("reference", flat=True))
    rows = [(hit, pages.get(hit.reference), [(name, pages.get(name)) for name in hit.path]) for hit in hits]
    return render_page(request, "admin/recall.html", title=_("Recall"), query=query, most=QUERY_CHARACTERS, hits=rows)


def _pages(references: Collection[str]) -> dict[str, str]:
    parts = [reference.split(":", 1) for reference in references]
    files = Artifact.objects.filter(id__in=[id for kind, id in parts if kind == "artifact"]).values_list("task", "id")
    return {
        **{f"{k}:{id}": reverse(f"admin:tasks_{_PAGES[k]}_change", args=[id]) for k, id in parts if k in _PAGES},
        **{f"artifact:{id}": reverse("admin:tasks_task_preview", args=[task, id]) for task, id in files},
    }
