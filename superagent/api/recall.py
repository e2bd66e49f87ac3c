"""Searching the record, and the Memory in it."""

from typing import Any

import django_filters
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, inline_serializer
from rest_framework import mixins, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from superagent.api import visibility
from superagent.api.authentication import actor
from superagent.api.inputs import Input
from tasks.actions.memory import memories
from tasks.models import Memory
from tasks.recall import chain
from tasks.recall.search import QUERY_CHARACTERS
from tasks.recall.visibility import Sight

MOST_HITS = 20


class RecallQuerySerializer(serializers.Serializer):
    query = serializers.CharField(max_length=QUERY_CHARACTERS)
    limit = serializers.IntegerField(min_value=1, max_value=MOST_HITS, default=10)


class HitSerializer(serializers.Serializer):
    reference = serializers.CharField(help_text="Such as task:ID, event:5 or memory:3.")
    project = serializers.CharField(allow_null=True, help_text="Null for what is the organisation's.")
    author = serializers.CharField()
    time = serializers.DateTimeField()
    excerpt = serializers.CharField()
    path = serializers.ListField(
        child=serializers.CharField(), help_text="The references that led here; empty if search found it."
    )


class Recall(APIView):
    @extend_schema(
        parameters=[RecallQuerySerializer], responses=inline_serializer("Hits", {"results": HitSerializer(many=True)})
    )
    def get(self, request: Request) -> Response:
        """Search what the caller may see, and follow its references. The best comes first."""
        form = RecallQuerySerializer(data=request.query_params)
        form.is_valid(raise_exception=True)
        query, limit = form.validated_data["query"], form.validated_data["limit"]
        hits = chain.recall(query, Sight.of_person(actor(request)), most=limit, tokens=None)
        return Response({"results": HitSerializer(hits, many=True).data})


class MemorySerializer(serializers.ModelSerializer):
    id = serializers.CharField()
    project = serializers.CharField(source="project.name", allow_null=True, help_text="Where it was learnt.")
    task = serializers.CharField(source="task_id", allow_null=True)
    replaces = serializers.CharField(source="replaces_id", allow_null=True)
    contradicts = serializers.CharField(source="contradicts_id", allow_null=True)
    flagged = serializers.BooleanField(help_text="It is in use, and so is the Memory that it `contradicts`.")

    class Meta:
        model = Memory
        fields = [
            *("id", "level", "kind", "state", "text", "rejected", "project", "task", "author", "confirmed"),
            *("replaces", "contradicts", "flagged", "created_at", "expires_at"),
        ]

    def to_representation(self, memory: Memory) -> dict[str, Any]:
        hidden = {} if memories.shows_source(memory, actor(self.context["request"])) else {"project", "task"}
        return super().to_representation(memory) | dict.fromkeys(hidden)


class CorrectionSerializer(Input):
    text = serializers.CharField(trim_whitespace=False, allow_blank=True)


class MemoryFilter(django_filters.FilterSet):
    state = django_filters.ChoiceFilter(choices=[(each, each) for each in Memory.State.values])
    level = django_filters.ChoiceFilter(choices=[(each, each) for each in Memory.Level.values])
    flagged = django_filters.BooleanFilter()
    project = visibility.ProjectFilter()


class Memories(mixins.ListModelMixin, viewsets.GenericViewSet):
    """What Tasks have remembered, newest first."""

    queryset = Memory.objects.none()
    serializer_class = MemorySerializer
    filterset_class = MemoryFilter
    ordering = ("-id",)
    lookup_field = "id"

    def get_queryset(self) -> QuerySet[Memory]:
        return memories.visible_to(actor(self.request)).select_related("project")

    def retrieve(self, request: Request, id: str) -> Response:
        return self._show(id)

    def destroy(self, request: Request, id: str) -> Response:
        """Delete it for good."""
        memories.delete(self._find(id).id, actor=actor(request))
        return Response(status=204)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def approve(self, request: Request, id: str) -> Response:
        """Put one that waits for review in use; or say of one that is flagged that both are true."""
        return self._show(memories.approve(self._find(id).id, actor=actor(request)).id)

    @extend_schema(request=CorrectionSerializer, responses={201: MemorySerializer})
    @action(detail=True, methods=["post"])
    def correct(self, request: Request, id: str) -> Response:
        """Supersede it with other words, and return the new one."""
        old, form = self._find(id), CorrectionSerializer(data=request.data)
        form.is_valid(raise_exception=True)
        return self._show(memories.correct(old.id, form.validated_data["text"], actor=actor(request)).id, 201)

    def _find(self, id: object) -> Memory:
        return visibility.find(self.get_queryset(), str(id))

    def _show(self, id: object, status: int = 200) -> Response:
        return Response(self.get_serializer(self._find(id)).data, status)
