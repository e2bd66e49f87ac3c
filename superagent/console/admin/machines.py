"""The pages of Machines: people's own computers that run Tasks."""

from typing import Any

from django.contrib import admin, messages
from django.db.models import Exists, OuterRef, QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from superagent.console.admin.base import actor
from superagent.console.admin.columns import column
from superagent.console.admin.detail_pages import DetailAdmin
from tasks.actions.execution import machines, placement
from tasks.actors import Actor
from tasks.models import Machine


@admin.register(Machine)
class MachineAdmin(DetailAdmin):
    heading = _("Machines")
    intro = _("A Machine is someone's own computer. Only its owner, and the Projects that they name, can use it.")
    empty = _("There is no Machine yet. To add yours, run: superagent machine token NAME")
    for_members = True
    buttons = ("remove",)
    list_display = ["name", "state", "owner_name", "shared_with"]
    ordering = ["name"]

    state = column(
        _("State"), lambda row: _("Revoked") if not row.digest else _("Connected") if row.is_present else _("Away")
    )
    owner_name = column(_("Owner"), "owner.username")
    shared_with = column(_("Projects"), lambda row: ", ".join(project.name for project in row.projects.all()))

    def visible(self, who: Actor) -> QuerySet[Machine]:
        present = Exists(placement.online().filter(machine=OuterRef("id")))
        rows = machines.visible_to(who).select_related("owner").prefetch_related("projects")
        return rows.annotate(is_present=present)

    def facts(self, request: HttpRequest, row: Machine) -> dict[Any, Any]:
        return {_("State"): self.state(row), _("Owner"): row.owner, _("Projects"): self.shared_with(row)}

    def page_context(self, request: HttpRequest, row: Machine) -> dict[str, Any]:
        if row.digest and (actor(request).is_admin or row.owner == request.user):
            return {"removal": _("Its token stops working at once, and its Tasks wait for a person.")}
        return {}

    def remove(self, request: HttpRequest, row: Machine) -> str:
        machines.revoke(row, actor=actor(request))
        messages.success(request, _("Revoked the token %(name)s.") % {"name": row.name})
        return self.url("changelist")
