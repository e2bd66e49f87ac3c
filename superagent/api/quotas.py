"""Quotas, with their present use."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from superagent.api.authentication import AdminsOnly
from superagent.metrics import quota_use
from tasks.models import Quota


class UseSerializer(serializers.Serializer):
    measure = serializers.CharField(help_text="tokens, cost, concurrent, or calls: and a tool's name.")
    name = serializers.CharField(help_text="The Task, Role, Project or person. Empty while no one has used any.")
    used = serializers.FloatField(help_text="With what is reserved for calls that are under way.")
    limit = serializers.FloatField()


class QuotaSerializer(serializers.ModelSerializer):
    scope = serializers.CharField(help_text=f"One of: {', '.join(Quota.Scope.values)}.")
    period = serializers.CharField(help_text=f"One of: {', '.join(Quota.Period.values)}.")
    cost = serializers.FloatField(allow_null=True)
    use = UseSerializer(many=True, help_text="In its present period, fullest first.")

    class Meta:
        model = Quota
        fields = ["scope", "name", "period", "tokens", "cost", "concurrent", "calls", "use"]


class StandingSerializer(serializers.Serializer):
    results = QuotaSerializer(many=True)
    next = serializers.URLField(allow_null=True, help_text="Null, as all are on one page.")
    parked = serializers.IntegerField(help_text="How many Tasks wait for a Quota.")


class Quotas(APIView):
    permission_classes = [AdminsOnly]

    @extend_schema(responses=StandingSerializer)
    def get(self, request: Request) -> Response:
        """Every Quota, with how full it is now. Admins only."""
        results = [{**vars(quota), "use": uses} for quota, uses in quota_use.standing()]
        return Response(StandingSerializer({"results": results, "next": None, "parked": quota_use.parked()}).data)
