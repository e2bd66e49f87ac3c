"""Reading, merging and splitting Threads."""

import django_filters
from django.db.models import Prefetch, QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from superagent.api import visibility
from superagent.api.authentication import actor
from superagent.api.inputs import MergeSerializer, SplitSerializer
from superagent.api.outputs import ThreadSerializer
from tasks.actions.routing import threads
from tasks.models import Event, Task, Thread


class ThreadFilter(django_filters.FilterSet):
    project = visibility.ProjectFilter()


class Threads(mixins.ListModelMixin, viewsets.GenericViewSet):
    """Topics, newest first, each with the ids of its Tasks. One that was merged into another is not listed."""

    queryset = Thread.objects.none()
    serializer_class = ThreadSerializer
    filterset_class = ThreadFilter
    ordering = ("-created_at", "id")
    lookup_field = "id"

    def get_queryset(self) -> QuerySet[Thread]:
        who = actor(self.request)
        listed = Prefetch("tasks", Task.objects.visible_to(who).only("thread").order_by("created_at"))
        return visibility.threads(who).select_related("project").prefetch_related(listed)

    def filter_queryset(self, queryset: QuerySet) -> QuerySet:
        return super().filter_queryset(queryset.filter(merged_into=None))

    def retrieve(self, request: Request, id: str) -> Response:
        """One Thread. `events/?thread=` lists its Events."""
        return self._show(id)

    @extend_schema(request=MergeSerializer)
    @action(detail=True, methods=["post"])
    def merge(self, request: Request, id: str) -> Response:
        """Move all of this Thread into another, and return that one."""
        who = actor(request)
        visibility.find(visibility.threads(who), id)
        form = MergeSerializer(data=request.data)
        form.is_valid(raise_exception=True)
        into = visibility.find(visibility.threads(who), form.validated_data["into"])
        return self._show(threads.merge(id, into.id, actor=who).id)

    @extend_schema(request=SplitSerializer, responses={201: ThreadSerializer})
    @action(detail=True, methods=["post"])
    def split(self, request: Request, id: str) -> Response:
        """Move some Events and Tasks to a new Thread, and return that one."""
        who = actor(request)
        visibility.find(visibility.threads(who), id)
        form = SplitSerializer(data=request.data)
        form.is_valid(raise_exception=True)
        # The new Thread takes its title from what is moved, so that must be the caller's to read.
        events = [visibility.find(Event.objects.visible_to(who), each).id for each in form.validated_data["events"]]
        tasks = [visibility.find(Task.objects.visible_to(who), each).id for each in form.validated_data["tasks"]]
        return self._show(threads.split(id, events, tasks, actor=who).id, 201)

    def _show(self, thread_id: str, status: int = 200) -> Response:
        return Response(ThreadSerializer(visibility.find(self.get_queryset(), thread_id)).data, status)
