"""Export and apply the configuration."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from superagent.api.authentication import actor
from tasks.actions.governance import configuration
from workers.tools import registry


class ChangeSerializer(serializers.Serializer):
    kind = serializers.CharField()
    name = serializers.CharField()
    outcome = serializers.ChoiceField(["created", "changed", "unchanged"])
    settings = serializers.ListField(child=serializers.CharField(), help_text="The settings that changed.")


class AppliedSerializer(serializers.Serializer):
    changes = ChangeSerializer(many=True)


class Configuration(APIView):
    @extend_schema(responses=dict)
    def get(self, request: Request) -> Response:
        """Export the configuration without its secrets. Admins only."""
        return Response(configuration.export(actor=actor(request)))

    @extend_schema(request=dict, responses=AppliedSerializer)
    def post(self, request: Request) -> Response:
        """Apply a configuration document in one transaction. Admins only."""
        changes = configuration.apply(request.data, tools=registry.names(), actor=actor(request))
        return Response(AppliedSerializer({"changes": changes}).data)
