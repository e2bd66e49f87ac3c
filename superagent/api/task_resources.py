"""A Task's sub-resources: its Steps, graph, messages, checkpoints and artifacts, and its diff."""

import io

import django_filters
from django.db.models import F, QuerySet
from django.http import FileResponse
from drf_spectacular.utils import extend_schema
from rest_framework import generics
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from superagent.api.authentication import actor
from superagent.api.downloads import attachment, download
from superagent.api.inputs import NewMessageSerializer, validate
from superagent.api.outputs import (
    ArtifactSerializer,
    CheckpointSerializer,
    MessageSerializer,
    NodeSerializer,
    StepSerializer,
)
from superagent.api.tasks import require_visible
from superagent.channels.forge import lookup
from tasks.actions.tasks import direct_messages
from tasks.models import Artifact, Checkpoint, Message, Node, Step, Task
from workers.git import task_diff


class TaskResource(generics.GenericAPIView):
    def initial(self, request: Request, *args: object, **kwargs: str) -> None:
        super().initial(request, *args, **kwargs)
        require_visible(request, kwargs["id"])

    def filter_queryset(self, queryset: QuerySet) -> QuerySet:
        return super().filter_queryset(queryset.filter(task=self.kwargs["id"]))


class StepFilter(django_filters.FilterSet):
    after = django_filters.NumberFilter(
        "number", "gt", min_value=0, decimal_places=0, label="Only the Steps after this number."
    )


class Steps(TaskResource, generics.ListAPIView):
    """A Task's history, oldest first."""

    queryset = Step.objects.all()
    serializer_class = StepSerializer
    filterset_class = StepFilter
    ordering = ("number",)


class Nodes(TaskResource, generics.ListAPIView):
    """A Task's graph."""

    queryset = Node.objects.all()
    serializer_class = NodeSerializer
    ordering = ("id",)

    def filter_queryset(self, queryset: QuerySet) -> QuerySet:
        return queryset.filter(parent=self.kwargs["id"])


class Messages(TaskResource, generics.ListAPIView):
    """The messages that people sent to a Task, and whether its model has read each."""

    queryset = Message.objects.filter(kind=Message.Kind.PERSON)
    serializer_class = MessageSerializer
    ordering = ("id",)

    @extend_schema(request=NewMessageSerializer, responses={201: MessageSerializer})
    def post(self, request: Request, id: str) -> Response:
        """Send a Task a message. The model reads it in its next call, and a speculative Task is promoted."""
        text = validate(NewMessageSerializer, request.data)["text"]
        return Response(MessageSerializer(direct_messages.say(id, text, actor=actor(request))).data, 201)


class Artifacts(TaskResource, generics.ListAPIView):
    """The files that a Task made."""

    queryset = Artifact.objects.all()
    serializer_class = ArtifactSerializer
    ordering = ("id",)


class Checkpoints(TaskResource, generics.ListAPIView):
    """The checkpoints that a Task can be rolled back to, oldest first."""

    queryset = Checkpoint.objects.filter(base=F("task__base_commit"))
    serializer_class = CheckpointSerializer
    ordering = ("id",)


class FileResource(TaskResource):
    def perform_content_negotiation(self, request: Request, force: bool = False) -> tuple:
        # The file is sent as it is, whatever the caller accepts.
        return super().perform_content_negotiation(request, force=True)


class Diff(FileResource):
    @extend_schema(responses={(200, "application/octet-stream"): bytes})
    def get(self, request: Request, id: str) -> FileResponse:
        """What the Task has changed, as a patch. Until it succeeds, this is the change at its latest checkpoint."""
        return download(io.BytesIO(task_diff.patch(Task.objects.get(id=id), lookup)), "changes.diff")


class Download(FileResource):
    @extend_schema(responses={(200, "application/octet-stream"): bytes})
    def get(self, request: Request, id: str, artifact: str) -> FileResponse:
        """One of a Task's files."""
        if row := Artifact.objects.filter(task=id, id=artifact).first():
            return attachment(row)
        raise NotFound(f"Task {id} has no such artifact.")
