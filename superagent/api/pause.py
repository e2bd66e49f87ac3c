"""Pause and resume the whole platform."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from superagent.api.authentication import actor
from superagent.api.inputs import Input, validate
from tasks.actions.governance import platform
from tasks.actions.tasks import pausing


class PausingSerializer(Input):
    reason = serializers.CharField(default="", allow_blank=True, max_length=1000)


class PauseSerializer(serializers.Serializer):
    paused = serializers.BooleanField()
    by = serializers.CharField(allow_blank=True)
    reason = serializers.CharField(allow_blank=True)
    since = serializers.DateTimeField(allow_null=True)


def _pause_state() -> Response:
    row = platform.current()
    facts = {"paused": bool(row.paused_at), "by": row.paused_by, "reason": row.pause_reason, "since": row.paused_at}
    return Response(PauseSerializer(facts).data)


class Pause(APIView):
    @extend_schema(responses=PauseSerializer)
    def get(self, request: Request) -> Response:
        """Show whether everything is paused."""
        return _pause_state()

    @extend_schema(request=PausingSerializer, responses=PauseSerializer)
    def post(self, request: Request) -> Response:
        """Pause everything. Admins only."""
        platform.pause(actor=actor(request), reason=validate(PausingSerializer, request.data)["reason"])
        return _pause_state()

    @extend_schema(responses={200: PauseSerializer})
    def delete(self, request: Request) -> Response:
        """Resume everything. Admins only."""
        pausing.resume_everything(actor=actor(request))
        return _pause_state()
