"""The board page: Tasks in columns by their state."""

from typing import NamedTuple

from django.db.models import Q, QuerySet
from django.db.models.functions import Left
from django.http import HttpRequest, HttpResponse
from django.utils.functional import Promise
from django.utils.translation import gettext_lazy as _

from superagent.console.admin.base import actor, render_page, visible_projects
from tasks.models import Task
from tasks.states import ENDED, Status, WaitingFor

CARDS = 20
MOST_COUNTED = 999


class Column(NamedTuple):
    title: str | Promise
    condition: Q
    query: str  # The query string of the closest filter in the list of Tasks.


ASKING = Q(status=Status.WAITING_INPUT, waiting_for=WaitingFor.PERSON)
UNDER_WAY = [
    Column(_("Queued"), Q(status=Status.PENDING), "status=pending"),
    Column(_("Running"), Q(status=Status.RUNNING), "status=running"),
    Column(_("Waiting"), Q(status=Status.WAITING_INPUT) & ~ASKING, "status=waiting_input"),
]
_STOPPED = Column(
    _("Needs a person"),
    Q(status__in=[Status.WAITING_APPROVAL, Status.NEEDS_HUMAN]) | ASKING,
    "status__in=waiting_input,waiting_approval,needs_human",
)
_ENDED = Column(_("Ended"), Q(status__in=ENDED), "ended_at__isnull=False")


def cards(tasks: QuerySet[Task]) -> QuerySet[Task]:
    """Load only the fields that a card shows, since a goal may be pages long."""
    shown = ("status", "waiting_for", "reason", "progress", "speculative", "verified", "updated_at", "project__name")
    return tasks.select_related("project").only(*shown).annotate(title=Left("goal", 800), outcome=Left("result", 800))


def count(tasks: QuerySet[Task]) -> str:
    found = tasks.order_by().values("id")[: MOST_COUNTED + 1].count()
    return f"{MOST_COUNTED}+" if found > MOST_COUNTED else str(found)


def page(request: HttpRequest) -> HttpResponse:
    tasks, project = Task.objects.visible_to(actor(request)), request.GET.get("project", "")
    tasks = tasks.filter(project__name=project) if project else tasks
    columns = [
        {
            **column._asdict(),
            "count": "" if column is _ENDED else count(tasks.filter(column.condition)),
            "tasks": list(cards(tasks.filter(column.condition)).order_by("-created_at")[:CARDS]),
        }
        for column in (*UNDER_WAY, _STOPPED, _ENDED)
    ]
    projects = visible_projects(request).only("name")
    context = {"columns": columns, "cards": CARDS, "project": project, "projects": projects}
    return render_page(request, "admin/board.html", title=_("Board"), is_fullwidth="1", **context)
