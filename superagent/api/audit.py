import django_filters
from django.db.models import QuerySet
from rest_framework import generics

from superagent.api import visibility
from superagent.api.authentication import actor
from superagent.api.outputs import AuditEntrySerializer
from superagent.api.tasks import require_visible
from tasks.models import AuditEntry


class AuditFilter(django_filters.FilterSet):
    task = django_filters.CharFilter("task_id")
    actor = django_filters.CharFilter()
    action = django_filters.CharFilter()


class Audit(generics.ListAPIView):
    """Who did what, oldest first. Only admins see the entries that belong to no Task."""

    queryset = AuditEntry.objects.none()
    serializer_class = AuditEntrySerializer
    filterset_class = AuditFilter
    ordering = ("id",)

    def get_queryset(self) -> QuerySet[AuditEntry]:
        if task_id := self.request.query_params.get("task"):
            require_visible(self.request, task_id)
        return AuditEntry.objects.filter(visibility.of_tasks(actor(self.request)))
