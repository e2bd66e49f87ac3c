"""Who may see and do what on a page."""

import contextlib
from collections.abc import Iterator
from typing import Any, cast

from django.contrib import admin, messages
from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.utils.translation import gettext_lazy as _
from unfold.admin import ModelAdmin
from unfold.paginator import InfinitePaginator

from superagent.console import searching  # noqa: F401 (it registers a lookup)
from tasks.actors import Actor
from tasks.errors import Refused
from tasks.models import Project


def visitor(request: HttpRequest) -> User:
    return cast(User, request.user)


def actor(request: HttpRequest) -> Actor:
    # An Actor remembers its levels, so one for the whole request asks for them once.
    if not hasattr(request, "actor"):
        vars(request)["actor"] = Actor.of(visitor(request))
    return vars(request)["actor"]


def projects(request: HttpRequest) -> QuerySet[Project]:
    return Project.objects.filter(actor(request).within(project="name")).order_by("name")


def typed(request: HttpRequest, field: str = "text") -> str:
    return request.POST.get(field, "").replace("\r\n", "\n")


def number(text: str | None) -> int | None:
    return int(text) if text and text.isascii() and text.isdigit() and len(text) < 19 else None


def sheet(request: HttpRequest, template: str, **context: Any) -> HttpResponse:
    """A page whose template extends `frame`. When console.js asks for news, it gets the content alone."""
    if "X-Live" in request.headers:
        return TemplateResponse(request, template, {"frame": "admin/live.html", **context})
    whole = {"frame": "admin/sheet.html", "draft": request.session.pop("draft", "")}
    return TemplateResponse(request, template, {**admin.site.each_context(request), **whole, **context})


@contextlib.contextmanager
def telling_refusals(request: HttpRequest) -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        messages.error(request, str(refusal))


@contextlib.contextmanager
def keeping_words(request: HttpRequest, field: str = "text") -> Iterator[str]:
    """Give what was typed. If it is refused, the next page says why and has it in its box again."""
    with telling_refusals(request):
        try:
            yield typed(request, field)
        except Refused:
            request.session["draft"] = typed(request, field)
            raise


class ByProject(admin.SimpleListFilter):
    """Django's own filter would name the Projects of others."""

    title = _("Project")
    parameter_name = "project"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return list(projects(request).values_list("name", "name"))

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(project__name=self.value()) if self.value() else queryset


class ForAdmins(ModelAdmin):
    """Only admins get here, whatever Django's own permissions say. Nothing is deleted, as history points at it."""

    list_per_page = 25
    show_full_result_count = False

    def title_of(self, row: Any) -> str:
        """In the visitor's language, where `str` gives only its kind and id."""
        return f"{self.opts.verbose_name} {row.pk}" if str(row) == f"{self.opts.object_name} {row.pk}" else str(row)

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.is_superuser

    def has_module_permission(self, request: HttpRequest) -> bool:
        return self.has_view_permission(request)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return request.user.is_superuser

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.is_superuser

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def history_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> Any:
        """History is in the audit log. Django's page would tell an outsider which ids exist."""
        raise Http404

    def _get_obj_does_not_exist_redirect(self, request: HttpRequest, opts: Any, object_id: str) -> HttpResponse:
        raise Http404


class ReadOnly(ForAdmins):
    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


class ForMembers(ReadOnly):
    """A record that grows without end, so it is never counted. `get_queryset` gives the visitor's part of it."""

    paginator = InfinitePaginator
    show_facets = admin.ShowFacets.NEVER
    list_disable_select_all = True

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.is_staff
