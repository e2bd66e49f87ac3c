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
        """The owner of the token, and what they may do."""
        return Response(CallerSerializer(actor(request)).data)


class LinkCodeSerializer(serializers.Serializer):
    code = serializers.CharField(help_text="To be said to the agent as `/link CODE`.")
    user = serializers.CharField()
    seconds = serializers.IntegerField(help_text="How long it lasts.")


class LinkCode(APIView):
    @extend_schema(request=None, responses={201: LinkCodeSerializer})
    def post(self, request: Request) -> Response:
        """A one-time code that links the account which says it to the caller. It replaces their earlier one."""
        actor(request).require_lasting_rights("link an account")
        user = cast(User, request.user)
        issued = {"code": accounts.issue_code(user), "user": user, "seconds": accounts.CODE_LIFE.total_seconds()}
        return Response(LinkCodeSerializer(issued).data, 201)
