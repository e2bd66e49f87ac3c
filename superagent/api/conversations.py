"""What the agent said in a conversation, and what it still owes there."""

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
from superagent.api.inputs import ActivityQuerySerializer
from superagent.api.outputs import ActivitySerializer, ReplySerializer
from tasks.errors import Invalid
from tasks.models import SAY, Effect, Event, Notice, Task

# News that is kept for a digest, or through quiet hours, is not worth waiting for.
SOON = timedelta(seconds=30)


class ReplyFilter(django_filters.FilterSet):
    conversation = django_filters.CharFilter()
    task = django_filters.CharFilter("task_id")
    after = django_filters.CharFilter(method="later_than", label="Only the replies after the one with this id.")
    newest = django_filters.BooleanFilter(method=lambda replies, *_: replies, label="Turn the order round.")

    def later_than(self, replies: QuerySet[Effect], name: str, marker: str) -> QuerySet[Effect]:
        # A conversation's Effects are performed in the order of their ids, so whoever follows it misses none.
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
        return ("-id",) if self.request.query_params.get("newest", "").lower() in ("true", "1") else ("id",)

    def get_queryset(self) -> QuerySet[Effect]:
        return Effect.objects.visible_to(actor(self.request)).filter(kind=SAY, state=Effect.State.DONE)


class Activity(APIView):
    @extend_schema(parameters=[ActivityQuerySerializer], responses=ActivitySerializer)
    def get(self, request: Request) -> Response:
        """What is still under way of all that the caller said in a conversation."""
        form = ActivityQuerySerializer(data=request.query_params.dict())
        form.is_valid(raise_exception=True)
        who, conversation = actor(request), form.validated_data["conversation"]
        said = Event.objects.filter(conversation=conversation, user=who.user, id__gte=form.validated_data["since"])
        tasks = Task.objects.visible_to(who).filter(Q(origin__in=said) | Q(id__in=said.values("task")))
        waiting = Q(state=Notice.State.WAITING, conversation=conversation, due_at__lte=Now() + SOON)
        news = Notice.objects.filter(Q(state=Notice.State.NEW) | waiting, Q(event__in=said) | Q(task__in=tasks))
        unsent = Effect.objects.visible_to(who).filter(conversation=conversation, state=Effect.State.PENDING)
        # Read in the order in which work flows, so that what moves on meanwhile is counted at its next stage.
        activity = {
            "undecided": said.undecided().count(),
            "tasks": list(tasks.unfinished().order_by("created_at")),
            "replies_due": news.count() + unsent.count(),
        }
        return Response(ActivitySerializer(activity).data)
