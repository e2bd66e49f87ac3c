"""The figures of the console's metrics page."""

from typing import Any

from drf_spectacular.utils import extend_schema, inline_serializer
from rest_framework import serializers
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from superagent.api.authentication import actor
from superagent.api.inputs import validate
from superagent.metrics import report
from superagent.metrics.definitions import FIGURES, Sums
from tasks.errors import Invalid


class FiguresQuerySerializer(serializers.Serializer):
    period = serializers.ChoiceField(report.Period.values, default=report.Period.WEEK.value)
    project = serializers.CharField(default="", allow_blank=True)
    role = serializers.CharField(default="", allow_blank=True)


class ReadingSerializer(serializers.Serializer):
    value = serializers.FloatField(allow_null=True, help_text="Null with no sample, or if a price is unknown.")
    parts = serializers.DictField(child=serializers.FloatField(allow_null=True), help_text="They add up to `value`.")
    sample = serializers.IntegerField(help_text="How many Tasks, calls, Approvals or losses it is measured on.")
    at_least = serializers.FloatField(allow_null=True, help_text="If a price is unknown, what is known without it.")


class SummarySerializer(serializers.Serializer):
    tasks = serializers.IntegerField(help_text="How many ended.")
    figures = inline_serializer("Readings", {f.name: ReadingSerializer(help_text=f.meaning) for f in FIGURES})


class NamedSummarySerializer(SummarySerializer):
    name = serializers.CharField()


class SliceSerializer(SummarySerializer):
    start = serializers.DateTimeField()


class FiguresSerializer(SummarySerializer):
    projects = NamedSummarySerializer(many=True, help_text="Projects with Tasks, the busiest first.")
    roles = NamedSummarySerializer(many=True, help_text="Roles with Tasks, the busiest first.")
    slices = SliceSerializer(many=True, help_text="The period's hours, days or weeks, oldest first.")


def _summary(sums: Sums) -> dict[str, Any]:
    return {"tasks": sums["tasks"], "figures": {figure.name: vars(figure.read(sums)) for figure in FIGURES}}


class Figures(APIView):
    @extend_schema(parameters=[FiguresQuerySerializer], responses=FiguresSerializer)
    def get(self, request: Request) -> Response:
        """Show the figures for the Tasks that ended in a period, within the caller's Projects."""
        query = validate(FiguresQuerySerializer, request.query_params)
        try:
            found = report.make(actor(request), report.Period(query["period"]), query["project"], query["role"])
        except Invalid as unknown:
            raise NotFound(str(unknown)) from None
        return Response(
            {
                **_summary(found.whole),
                "projects": [{"name": name, **_summary(sums)} for name, sums in found.projects.items()],
                "roles": [{"name": name, **_summary(sums)} for name, sums in found.roles.items()],
                "slices": [{"start": start, **_summary(sums)} for start, sums in found.slices.items()],
            }
        )
