"""List schedules."""

import django_filters
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema_field
from rest_framework import generics, serializers

from superagent.api.authentication import actor
from superagent.api.outputs import RedactingSerializer
from tasks.actions.governance import schedules
from tasks.models import Schedule


class ScheduleSerializer(RedactingSerializer):
    redacted_fields = ("goal", "input")

    project = serializers.CharField(source="project.name")
    role = serializers.CharField(source="role.name", allow_null=True)
    workflow = serializers.CharField(source="workflow.name", allow_null=True)
    created_by = serializers.CharField(source="created_by.username", allow_null=True)
    next_run = serializers.SerializerMethodField(help_text="With the offset of its zone.")

    class Meta:
        model = Schedule
        fields = [
            *("name", "cron", "timezone", "next_run", "goal", "project", "role", "workflow", "input"),
            *("enabled", "error", "created_by", "last_task"),
        ]

    @extend_schema_field({"type": "string", "format": "date-time", "nullable": True})
    def get_next_run(self, schedule: Schedule) -> str | None:
        moment = schedules.next_run(schedule)
        return moment.isoformat() if moment else None


class ScheduleFilter(django_filters.FilterSet):
    project = django_filters.CharFilter("project__name", "iexact")


class Schedules(generics.ListAPIView):
    """The schedules by name, each with its time zone and its next run."""

    queryset = Schedule.objects.none()
    serializer_class = ScheduleSerializer
    filterset_class = ScheduleFilter
    ordering = ("name",)

    def get_queryset(self) -> QuerySet[Schedule]:
        return schedules.visible_to(actor(self.request)).select_related("project", "role", "workflow", "created_by")
