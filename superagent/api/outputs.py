"""The record, as callers see it."""

from django.utils import timezone
from rest_framework import serializers
from rest_framework.reverse import reverse

from tasks.models import Artifact, AuditEntry, Message, Step, Task, Thread
from tasks.states import SETTLED


class RefusalSerializer(serializers.Serializer):
    detail = serializers.CharField()


class MessageSerializer(serializers.ModelSerializer):
    id = serializers.CharField()

    class Meta:
        model = Message
        fields = ["id", "sender", "text", "state", "step", "created_at"]


class UsageSerializer(serializers.Serializer):
    model_calls = serializers.IntegerField()
    prompt_tokens = serializers.IntegerField()
    completion_tokens = serializers.IntegerField()
    cached_tokens = serializers.IntegerField(help_text="The part of `prompt_tokens` that the provider had cached.")
    total_tokens = serializers.IntegerField(source="tokens")
    cost = serializers.FloatField(allow_null=True, help_text="In US dollars; null if the model's price is unknown.")
    seconds = serializers.SerializerMethodField(help_text="From its creation until it stopped, or until now.")

    def get_seconds(self, task: Task) -> float:
        until = task.updated_at if task.status in SETTLED else timezone.now()
        return round(max((until - task.created_at).total_seconds(), 0), 3)


class TaskSerializer(serializers.ModelSerializer):
    project = serializers.CharField(source="project.name")
    role = serializers.CharField(source="role.name")
    created_by = serializers.CharField(source="created_by.username", allow_null=True)
    usage = UsageSerializer(source="*")
    undelivered = MessageSerializer(many=True, help_text="What people said that no model heard before the end.")

    class Meta:
        model = Task
        fields = [
            *("id", "goal", "status", "version", "reason", "waiting_for"),
            *("project", "role", "thread", "parent", "retry_of", "created_by"),
            *("repo", "setup", "checks", "no_sandbox", "priority", "deadline", "max_steps", "max_tokens"),
            *("result", "output", "verified", "evidence", "branch", "base_commit", "head_commit"),
            *("usage", "last_step", "undelivered", "created_at", "updated_at", "ended_at"),
        ]
        read_only_fields = fields


class StepSerializer(serializers.ModelSerializer):
    class Meta:
        model = Step
        fields = ["number", "kind", "data", "created_at"]


class ArtifactSerializer(serializers.ModelSerializer):
    id = serializers.CharField()
    url = serializers.SerializerMethodField(help_text="Downloads it, with the same token.")

    class Meta:
        model = Artifact
        fields = ["id", "kind", "name", "size", "executable", "url", "created_at"]

    def get_url(self, artifact: Artifact) -> str:
        return reverse("api:download", [artifact.task_id, artifact.id], request=self.context["request"])


class ThreadSerializer(serializers.ModelSerializer):
    project = serializers.CharField(source="project.name")
    tasks: serializers.Field = serializers.SlugRelatedField(slug_field="id", many=True, read_only=True)

    class Meta:
        model = Thread
        fields = ["id", "title", "project", "tasks", "created_at"]


class AuditEntrySerializer(serializers.ModelSerializer):
    id = serializers.CharField()

    class Meta:
        model = AuditEntry
        fields = ["id", "task", "actor", "action", "detail", "created_at"]
