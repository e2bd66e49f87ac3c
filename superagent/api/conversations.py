"""The agent's replies in a conversation, and the work that is still in progress there."""

from datetime import timedelta

import django_filters
from django.db.models import Q, QuerySet
from django.db.models.functions import Now
from drf_spectacular.utils import extend_schema
from rest_framework import generics
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from superagent.api.authentication import actor
from superagent.api.inputs import ActivityQuerySerializer, validate
from superagent.api.outputs import ActivitySerializer, ReplySerializer
from superagent.api.views import wants_newest_first
from tasks.errors import Invalid
from tasks.models import SAY, Effect, Event, Notice, Task

# A Notice that is due later (in a digest, or after quiet hours) does not count as in progress.
SOON = timedelta(seconds=30)


class ReplyFilter(django_filters.FilterSet):
    conversation = django_filters.CharFilter()
    task = django_filters.CharFilter("task_id")
    after = django_filters.CharFilter(method="later_than", label="Only the replies after the one with this id.")
    newest = django_filters.BooleanFilter(method=lambda replies, *_: replies, label="List the newest first.")

    def later_than(self, replies: QuerySet[Effect], name: str, marker: str) -> QuerySet[Effect]:
        # A conversation's Effects are sent in id order, so a client that polls with `after` misses none.
        known = self.queryset.filter(marker=marker).values_list("id", flat=True).first()
        if known is None:
            raise Invalid(f"after: There is no reply {marker[:64]}.")
        return replies.filter(id__gt=known)


class Replies(generics.ListAPIView):
    """What the agent said, oldest first."""

    queryset = Effect.objects.none()
    serializer_class = ReplySerializer
    filterset_class = ReplyFilter

    @property
    def ordering(self) -> tuple[str]:
        return ("-id",) if wants_newest_first(self.request) else ("id",)

    def get_queryset(self) -> QuerySet[Effect]:
        return Effect.objects.visible_to(actor(self.request)).filter(kind=SAY, state=Effect.State.DONE)


class Activity(APIView):
    @extend_schema(parameters=[ActivityQuerySerializer], responses=ActivitySerializer)
    def get(self, request: Request) -> Response:
        """Show the work still in progress for the caller's messages in a conversation."""
        query, who = validate(ActivityQuerySerializer, request.query_params.dict()), actor(request)
        conversation = query["conversation"]
        events = Event.objects.filter(conversation=conversation, user=who.user, id__gte=query["since"])
        tasks = Task.objects.visible_to(who).filter(Q(origin__in=events) | Q(id__in=events.values("task")))
        waiting = Q(state=Notice.State.WAITING, conversation=conversation, due_at__lte=Now() + SOON)
        notices = Notice.objects.filter(Q(state=Notice.State.NEW) | waiting, Q(event__in=events) | Q(task__in=tasks))
        unsent = Effect.objects.visible_to(who).filter(conversation=conversation, state=Effect.State.PENDING)
        # Count the stages in the order that work passes them, so work that moves on meanwhile is still counted.
        activity = {
            "undecided": events.undecided().count(),
            "tasks": list(tasks.unfinished().order_by("created_at")),
            "replies_due": notices.count() + unsent.count(),
        }
        return Response(ActivitySerializer(activity).data)
