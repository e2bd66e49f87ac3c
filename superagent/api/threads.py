"""Read, merge and split Threads."""

import django_filters
from django.db.models import Prefetch, QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from superagent.api import visibility
from superagent.api.authentication import actor
from superagent.api.inputs import MergeSerializer, SplitSerializer, validate
from superagent.api.outputs import ThreadSerializer
from superagent.api.views import ResourceViewSet
from tasks.actions.routing import threads
from tasks.models import Event, Task, Thread


class ThreadFilter(django_filters.FilterSet):
    id_prefix = django_filters.CharFilter("id", "startswith")
    project = visibility.ProjectFilter()


class Threads(ResourceViewSet):
    """Topics, newest first, each with the ids of its Tasks. One that was merged into another is not listed."""

    queryset = Thread.objects.none()
    serializer_class = ThreadSerializer
    filterset_class = ThreadFilter
    ordering = ("-created_at", "id")

    def get_queryset(self) -> QuerySet[Thread]:
        who = actor(self.request)
        listed = Prefetch("tasks", Task.objects.visible_to(who).only("thread").order_by("created_at"))
        return visibility.threads(who).select_related("project").prefetch_related(listed)

    def filter_queryset(self, queryset: QuerySet) -> QuerySet:
        return super().filter_queryset(queryset.filter(merged_into=None))

    def retrieve(self, request: Request, id: str) -> Response:
        """One Thread. `events/?thread=` lists its Events."""
        return self.show(id)

    @extend_schema(request=MergeSerializer)
    @action(detail=True, methods=["post"])
    def merge(self, request: Request, id: str) -> Response:
        """Move all of this Thread into another, and return that one."""
        who = actor(request)
        visibility.find(visibility.threads(who), id)
        into = visibility.find(visibility.threads(who), validate(MergeSerializer, request.data)["into"])
        return self.show(threads.merge(id, into.id, actor=who).id)

    @extend_schema(request=SplitSerializer, responses={201: ThreadSerializer})
    @action(detail=True, methods=["post"])
    def split(self, request: Request, id: str) -> Response:
        """Move some Events and Tasks to a new Thread, and return that one."""
        who = actor(request)
        visibility.find(visibility.threads(who), id)
        given = validate(SplitSerializer, request.data)
        # The new Thread takes its title from the moved rows, so the caller must be allowed to read them.
        events = [visibility.find(Event.objects.visible_to(who), each).id for each in given["events"]]
        tasks = [visibility.find(Task.objects.visible_to(who), each).id for each in given["tasks"]]
        return self.show(threads.split(id, events, tasks, actor=who).id, 201)
