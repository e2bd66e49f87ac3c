"""Enrol, share and revoke Machines."""

from django.db.models import Exists, OuterRef, QuerySet
from django.http import Http404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from superagent.api.authentication import actor
from superagent.api.inputs import Input, validate
from superagent.api.views import ResourceViewSet
from tasks.actions.execution import machines, placement
from tasks.actions.tasks import creation
from tasks.models import Machine


class NewMachineSerializer(Input):
    name = serializers.CharField(max_length=64)


class SharingSerializer(Input):
    projects = serializers.ListField(child=serializers.CharField(), max_length=200, help_text="Who may use it.")


class MachineSerializer(serializers.ModelSerializer):
    owner = serializers.CharField(source="owner.username")
    projects: serializers.Field = serializers.SlugRelatedField(slug_field="name", many=True, read_only=True)
    state = serializers.SerializerMethodField(help_text="One of: connected, away, revoked.")
    isolation = serializers.CharField(source="executor.isolation", allow_null=True)
    labels = serializers.ListField(source="executor.labels", child=serializers.CharField(), allow_null=True)

    class Meta:
        model = Machine
        fields = ["name", "owner", "projects", "state", "isolation", "labels", "created_at"]

    def get_state(self, machine: Machine) -> str:
        return "revoked" if not machine.digest else "connected" if machine.is_present else "away"  # type: ignore[attr-defined]


class MachineTokenSerializer(serializers.Serializer):
    name = serializers.CharField()
    token = serializers.CharField(help_text="It is never shown again.")


class Machines(ResourceViewSet):
    """The caller's Machines, and those that are shared with their Projects."""

    queryset = Machine.objects.none()
    serializer_class = MachineSerializer
    lookup_field = "name"

    def get_queryset(self) -> QuerySet[Machine]:
        return (
            machines.visible_to(actor(self.request))
            .select_related("owner", "executor")
            .prefetch_related("projects")
            .annotate(is_present=Exists(placement.online().filter(machine=OuterRef("id"))))
        )

    @extend_schema(request=NewMachineSerializer, responses={201: MachineTokenSerializer})
    def create(self, request: Request) -> Response:
        """Enrol a Machine, or replace the token of one of yours."""
        name = validate(NewMachineSerializer, request.data)["name"]
        machine, token = machines.issue_token(name, actor=actor(request))
        return Response({"name": machine.name, "token": token}, 201, headers={"Cache-Control": "no-store"})

    @extend_schema(request=SharingSerializer)
    @action(detail=True, methods=["post"])
    def share(self, request: Request, name: str) -> Response:
        """Set the Projects that may use a Machine."""
        machine, who = self.get_object(), actor(request)
        projects = [creation.project_named(each, who) for each in validate(SharingSerializer, request.data)["projects"]]
        machines.share(machine, projects, actor=who)
        return Response(MachineSerializer(self.get_object()).data)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def revoke(self, request: Request, name: str) -> Response:
        """Revoke a Machine's token."""
        machines.revoke(self.get_object(), actor=actor(request))
        return Response(MachineSerializer(self.get_object()).data)

    def get_object(self) -> Machine:
        name = self.kwargs["name"]
        if machine := self.get_queryset().filter(name__iexact=name).first():
            return machine
        raise Http404(f"There is no Machine named {name[:64]!r}.")
