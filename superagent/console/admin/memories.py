"""What Tasks have remembered, for people to read, approve, correct and delete."""

from typing import Any

from django.contrib import admin, messages
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern, path
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_POST
from unfold.decorators import display

from superagent.console.admin.base import ForMembers, actor, keeping_words, number, sheet, telling_refusals
from superagent.console.admin.cells import short
from superagent.console.templatetags import shown
from tasks.actions.memory import memories
from tasks.models import Memory


class Undecided(admin.SimpleListFilter):
    title = _("Attention")
    parameter_name = "undecided"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("yes", str(_("Memory to review")))]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(memories.UNDECIDED) if self.value() else queryset


@admin.register(Memory)
class MemoryAdmin(ForMembers):
    list_display = ["short_text", "its_state", "level", "kind", "author", "written"]
    list_filter = [Undecided, "state", "level", "kind"]
    search_fields = ["text__mentions"]
    ordering = ["-id"]
    sortable_by = ()

    def get_queryset(self, request: HttpRequest) -> QuerySet[Memory]:
        return memories.visible_to(actor(request))

    @display(description=_("Text"))
    def short_text(self, memory: Memory) -> str:
        return short(memory.text)

    @display(description=_("State"))
    def its_state(self, memory: Memory) -> str:
        return shown.label(memory)

    @display(description=_("Written"))
    def written(self, memory: Memory) -> str:
        return shown.ago(memory.created_at)

    def get_urls(self) -> list[URLPattern]:
        decide = self.admin_site.admin_view(require_POST(self.decide))
        return [path("<id>/decide/", decide, name="tasks_memory_decide"), *super().get_urls()]

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        who, visible = actor(request), self.get_queryset(request)
        memory = get_object_or_404(visible.select_related("project"), id=number(object_id))
        opposed = visible.filter(Q(id=memory.contradicts_id) | Q(contradicts=memory), memories.IN_USE)
        return sheet(
            request,
            "admin/tasks/memory/page.html",
            title=f"{self.opts.verbose_name} {memory.id}",
            opts=self.opts,
            original=memory,
            memory=memory,
            shows_source=memories.shows_source(memory, who),
            opposed=[] if memory.state == Memory.State.SUPERSEDED else list(opposed),
            older=visible.filter(replacements=memory),
            newer=visible.filter(replaces=memory),
            may_decide=visible.filter(memories.changeable_by(who), id=memory.id).exists(),
            most=memories.CHARACTERS,
        )

    def decide(self, request: HttpRequest, id: str) -> HttpResponse:
        memory, who = get_object_or_404(self.get_queryset(request), id=number(id)), actor(request)
        match request.POST.get("verb"):
            case "approve":
                with telling_refusals(request):
                    memories.approve(memory.id, actor=who)
                    messages.success(request, _("Your decision is recorded."))
            case "correct":
                with keeping_words(request) as text:
                    memory = memories.correct(memory.id, text, actor=who)
                    messages.success(request, _("Your decision is recorded."))
            case "delete":
                with telling_refusals(request):
                    memories.delete(memory.id, actor=who)
                    messages.success(request, _("The Memory is deleted."))
                    return redirect("admin:tasks_memory_changelist")
            case _unknown:
                messages.error(request, _("Choose to approve, correct or delete it."))
        return redirect("admin:tasks_memory_change", memory.id)
