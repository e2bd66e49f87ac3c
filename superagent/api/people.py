"""The caller's identity, and the code that links their channel account."""

from typing import cast

from django.contrib.auth.models import User
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from superagent.api.authentication import actor
from tasks.actions.people import accounts


class CallerSerializer(serializers.Serializer):
    name = serializers.CharField()
    is_admin = serializers.BooleanField(help_text="An admin may do anything in every Project.")
    levels = serializers.DictField(child=serializers.CharField(), help_text="By the name of the Project.")


class Me(APIView):
    @extend_schema(responses=CallerSerializer)
    def get(self, request: Request) -> Response:
        """Show the token's owner and their access levels."""
        return Response(CallerSerializer(actor(request)).data)


class LinkCodeSerializer(serializers.Serializer):
    code = serializers.CharField(help_text="Send it to the agent as `/link CODE`.")
    user = serializers.CharField()
    seconds = serializers.IntegerField(help_text="Until it expires.")


class LinkCode(APIView):
    @extend_schema(request=None, responses={201: LinkCodeSerializer})
    def post(self, request: Request) -> Response:
        """Issue a one-time code that links a channel account to the caller. It replaces their earlier code."""
        actor(request).require_lasting_rights("link an account")
        user = cast(User, request.user)
        issued = {"code": accounts.issue_code(user), "user": user, "seconds": accounts.CODE_LIFE.total_seconds()}
        return Response(LinkCodeSerializer(issued).data, 201)
