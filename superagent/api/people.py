from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from superagent.api.authentication import actor


class CallerSerializer(serializers.Serializer):
    name = serializers.CharField()
    is_admin = serializers.BooleanField(help_text="An admin may do anything in every Project.")
    levels = serializers.DictField(child=serializers.CharField(), help_text="By the name of the Project.")


class Me(APIView):
    @extend_schema(responses=CallerSerializer)
    def get(self, request: Request) -> Response:
        """The owner of the token, and what they may do."""
        return Response(CallerSerializer(actor(request)).data)
