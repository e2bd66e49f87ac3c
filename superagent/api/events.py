"""Post and list Events, and list Subscriptions."""

import django_filters
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import generics
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from superagent.api import visibility
from superagent.api.authentication import actor
from superagent.api.inputs import NewEventSerializer
from superagent.api.outputs import EventSerializer, EventWithPayloadSerializer, SubscriptionSerializer
from superagent.api.views import ResourceViewSet, choice_filter
from superagent.ingest import intake
from tasks.actions.events import NewEvent
from tasks.actions.tasks import creation
from tasks.actors import ROUTER, Actor
from tasks.errors import Conflict
from tasks.models import API, DEFAULT_PROJECT, Event, Project, Subscription, Verdict

# Shared between requests, because building a serializer's fields costs more than using them.
_INPUT, _OUTPUT = NewEventSerializer(), EventSerializer()


class EventFilter(django_filters.FilterSet):
    project = visibility.ProjectFilter()
    verdict = choice_filter(Verdict.values, null_label="undecided", null_value="undecided")
    thread = django_filters.CharFilter("thread_id")
    conversation = django_filters.CharFilter()
    task = django_filters.CharFilter("task_id")


class Events(ResourceViewSet):
    """The Events that the agent received, newest first, each with its verdict and the reason for it."""

    queryset = Event.objects.none()
    serializer_class = EventSerializer
    filterset_class = EventFilter

    def get_queryset(self) -> QuerySet[Event]:
        return Event.objects.visible_to(actor(self.request)).select_related("project", "rule").defer("payload")

    @extend_schema(responses=EventWithPayloadSerializer)
    def retrieve(self, request: Request, id: str) -> Response:
        """One Event, with its payload."""
        return Response(EventWithPayloadSerializer(self.get_object()).data)

    @extend_schema(request=NewEventSerializer, responses={202: EventSerializer})
    def create(self, request: Request) -> Response:
        """Send the agent an Event, with the caller's rights. A repeated `key` returns the earlier Event."""
        who, fields = actor(request), _INPUT.run_validation(request.data)
        project = _project(fields.pop("project", ""), who)
        new = NewEvent(**fields | {"author": fields.get("author") or who.name}, scope=who.stored_scope)
        event = intake.receive(new, source=API, project=project, user=who.user)
        if who.scope and not self.get_queryset().filter(id=event.id).exists():
            raise Conflict("That key was used before, in a Project beyond this token's scope; choose another.")
        return Response(_OUTPUT.to_representation(event), 202)

    @extend_schema(request=None, responses={202: EventSerializer})
    @action(detail=True, methods=["post"])
    def rerun(self, request: Request, id: str) -> Response:
        """Route again an Event that started nothing, with its author's rights and the current configuration."""
        event = self.get_object()
        intake.run_again(event.id, actor=actor(request))
        event.refresh_from_db()
        return Response(EventSerializer(event).data, 202)


def _project(name: str, who: Actor) -> Project:
    if name:
        return creation.project_named(name, who)
    if who.scope and who.scope.projects and DEFAULT_PROJECT not in who.scope.projects:
        return Project.objects.get(name=who.scope.projects[0])
    # Anyone may post to the default Project. The fast path decides what their Event may start.
    return creation.project_named(DEFAULT_PROJECT, ROUTER)


class SubscriptionFilter(django_filters.FilterSet):
    task = django_filters.CharFilter("task_id")
    subject = django_filters.CharFilter()


class Subscriptions(generics.ListAPIView):
    """The subjects that Tasks subscribe to, newest first."""

    queryset = Subscription.objects.none()
    serializer_class = SubscriptionSerializer
    filterset_class = SubscriptionFilter
    ordering = ("-id",)

    def get_queryset(self) -> QuerySet[Subscription]:
        return visibility.subscriptions(actor(self.request))
