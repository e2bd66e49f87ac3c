"""List Quotas with their current usage."""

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
    name = serializers.CharField(help_text="The Task, Role, Project or person. Empty if nothing has been used yet.")
    used = serializers.FloatField(help_text="Includes reservations for calls in progress.")
    limit = serializers.FloatField()


class QuotaSerializer(serializers.ModelSerializer):
    scope = serializers.CharField(help_text=f"One of: {', '.join(Quota.Scope.values)}.")
    period = serializers.CharField(help_text=f"One of: {', '.join(Quota.Period.values)}.")
    cost = serializers.FloatField(allow_null=True)
    use = UseSerializer(many=True, help_text="In the current period, highest first.")

    class Meta:
        model = Quota
        fields = ["scope", "name", "period", "tokens", "cost", "concurrent", "calls", "use"]


class QuotaListSerializer(serializers.Serializer):
    results = QuotaSerializer(many=True)
    next = serializers.URLField(allow_null=True, help_text="Null, as all are on one page.")
    parked = serializers.IntegerField(help_text="How many Tasks wait for a Quota.")


class Quotas(APIView):
    permission_classes = [AdminsOnly]

    @extend_schema(responses=QuotaListSerializer)
    def get(self, request: Request) -> Response:
        """List every Quota with its current usage. Admins only."""
        results = [{**vars(quota), "use": uses} for quota, uses in quota_use.current_uses()]
        return Response(QuotaListSerializer({"results": results, "next": None, "parked": quota_use.parked()}).data)
