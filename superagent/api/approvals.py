"""Held tool calls, and deciding them."""

import django_filters
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from superagent.api import visibility
from superagent.api.authentication import actor
from superagent.api.inputs import DecisionSerializer
from superagent.api.outputs import ApprovalSerializer
from tasks.actions.governance import approvals
from tasks.models import Approval


class ApprovalFilter(django_filters.FilterSet):
    status = django_filters.ChoiceFilter(choices=[(status, status) for status in Approval.Status.values])
    task = django_filters.CharFilter("task_id")


class Approvals(mixins.ListModelMixin, viewsets.GenericViewSet):
    """Tool calls that were held for a person's decision, newest first."""

    queryset = Approval.objects.none()
    serializer_class = ApprovalSerializer
    filterset_class = ApprovalFilter
    ordering = ("-created_at", "id")
    lookup_field = "id"

    def get_queryset(self) -> QuerySet[Approval]:
        return visibility.approvals(actor(self.request)).select_related("task__project")

    def retrieve(self, request: Request, id: str) -> Response:
        return Response(ApprovalSerializer(visibility.find(self.get_queryset(), id)).data)

    @extend_schema(request=DecisionSerializer)
    @action(detail=True, methods=["post"])
    def decision(self, request: Request, id: str) -> Response:
        """Decide it. A second decision gets 409."""
        visibility.find(self.get_queryset(), id)
        form = DecisionSerializer(data=request.data)
        form.is_valid(raise_exception=True)
        decision = approvals.Decision(form.validated_data.pop("decision"))
        decided = approvals.decide(id, decision, actor=actor(request), **form.validated_data)
        return Response(ApprovalSerializer(decided).data)
