"""Telling the agent things, and reading what it made of them."""

import django_filters
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import generics, mixins, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from superagent.api import visibility
from superagent.api.authentication import actor
from superagent.api.inputs import NewEventSerializer
from superagent.api.outputs import EventSerializer, SubscriptionSerializer, WholeEventSerializer
from superagent.ingest import intake
from tasks.actions.events import NewEvent
from tasks.actions.tasks import creation
from tasks.actors import ROUTER, Actor
from tasks.errors import Conflict
from tasks.models import API, DEFAULT_PROJECT, Event, Project, Subscription, Verdict

# Making a serializer's fields costs more than using them.
_GIVEN, _SHOWN = NewEventSerializer(), EventSerializer()


class EventFilter(django_filters.FilterSet):
    verdict = django_filters.ChoiceFilter(
        choices=[(verdict, verdict) for verdict in Verdict.values], null_label="undecided", null_value="undecided"
    )
    thread = django_filters.CharFilter("thread_id")
    conversation = django_filters.CharFilter()
    task = django_filters.CharFilter("task_id")


class Events(mixins.ListModelMixin, viewsets.GenericViewSet):
    """All that the agent heard, newest first, each with its verdict and the reason for it."""

    queryset = Event.objects.none()
    serializer_class = EventSerializer
    filterset_class = EventFilter
    ordering = ("-id",)
    lookup_field = "id"

    def get_queryset(self) -> QuerySet[Event]:
        return Event.objects.visible_to(actor(self.request)).select_related("project", "rule").defer("payload")

    @extend_schema(responses=WholeEventSerializer)
    def retrieve(self, request: Request, id: str) -> Response:
        """One Event, with its payload."""
        return Response(WholeEventSerializer(visibility.find(self.get_queryset(), id)).data)

    @extend_schema(request=NewEventSerializer, responses={202: EventSerializer})
    def create(self, request: Request) -> Response:
        """Tell the agent something, with the caller's rights. A `key` that was seen before gives the earlier Event."""
        who, fields = actor(request), _GIVEN.run_validation(request.data)
        project = _project(fields.pop("project", ""), who)
        new = NewEvent(**fields | {"author": fields.get("author") or who.name}, scope=who.stored_scope)
        event = intake.receive(new, source=API, project=project, user=who.user)
        if who.scope and not self.get_queryset().filter(id=event.id).exists():
            raise Conflict("That key was used before, in a Project beyond this token's scope; choose another.")
        return Response(_SHOWN.to_representation(event), 202)

    @extend_schema(request=None, responses={202: EventSerializer})
    @action(detail=True, methods=["post"])
    def rerun(self, request: Request, id: str) -> Response:
        """Judge an Event that led to nothing anew, with its author's rights and the present configuration."""
        event = visibility.find(self.get_queryset(), id)
        intake.run_again(event.id, actor=actor(request))
        event.refresh_from_db()
        return Response(EventSerializer(event).data, 202)


def _project(name: str, who: Actor) -> Project:
    if name:
        return creation.project_named(name, who)
    if who.scope and who.scope.projects and DEFAULT_PROJECT not in who.scope.projects:
        return Project.objects.get(name=who.scope.projects[0])
    # Anyone may speak here. The fast path decides how far their words reach.
    return creation.project_named(DEFAULT_PROJECT, ROUTER)


class SubscriptionFilter(django_filters.FilterSet):
    task = django_filters.CharFilter("task_id")
    subject = django_filters.CharFilter()


class Subscriptions(generics.ListAPIView):
    """Which Task hears of which subject, newest first."""

    queryset = Subscription.objects.none()
    serializer_class = SubscriptionSerializer
    filterset_class = SubscriptionFilter
    ordering = ("-id",)

    def get_queryset(self) -> QuerySet[Subscription]:
        return visibility.subscriptions(actor(self.request))
