"""The Workers' model, as web's own variables name it."""

from dataclasses import replace

from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from superagent.api.authentication import AdminsOnly
from superagent.api.outputs import FindingSerializer
from superagent.channels.checking import Finding
from tasks import policy
from tasks.cleaning import clean
from tasks.models import DEFAULT_ROLE, Role
from workers import calling, llm

# Less than a client waits for an answer.
CHECK_SECONDS = 45


class ModelNameSerializer(serializers.Serializer):
    name = serializers.CharField(allow_null=True, help_text="Null if web's variables name none.")


class Model(APIView):
    @extend_schema(parameters=[OpenApiParameter("role")], responses=ModelNameSerializer)
    def get(self, request: Request) -> Response:
        """The model that a Role's Tasks use."""
        role = Role.objects.filter(name__iexact=clean(request.query_params.get("role") or DEFAULT_ROLE)).first()
        try:
            return Response({"name": calling.model_for(policy.current(), "worker", role.model if role else "").name})
        except llm.ModelError:
            return Response({"name": None})


class Check(APIView):
    permission_classes = [AdminsOnly]

    @extend_schema(request=None, responses=FindingSerializer)
    def post(self, request: Request) -> Response:
        """Make one small call to the Workers' model. Admins only."""
        if not llm.is_configured():
            finding = Finding("model", True, "not tested, as the stack's web process has no model variables")
            return Response(FindingSerializer(finding).data)
        try:
            model = calling.model_for(policy.current(), "worker")
            llm.check(replace(model, total_seconds=CHECK_SECONDS))
            finding = Finding("model", True, f"{model.name} answers")
        except llm.ModelError as error:
            finding = Finding("model", False, str(error), "A stack reads the model's variables when it starts.")
        return Response(FindingSerializer(finding).data)
