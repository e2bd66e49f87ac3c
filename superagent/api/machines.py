"""Enrolling, sharing and revoking Machines."""

from django.db.models import Exists, OuterRef, QuerySet
from django.http import Http404
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from superagent.api.authentication import actor
from superagent.api.inputs import Input
from tasks.actions.execution import machines, placement
from tasks.actions.tasks import creation
from tasks.models import Machine


class NewMachineSerializer(Input):
    name = serializers.CharField(max_length=64)


class SharingSerializer(Input):
    projects = serializers.ListField(child=serializers.CharField(), max_length=200, help_text="All that may use it.")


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


class Machines(mixins.ListModelMixin, viewsets.GenericViewSet):
    """The caller's Machines, and those that are shared with their Projects."""

    queryset = Machine.objects.none()
    serializer_class = MachineSerializer
    ordering = ("-id",)
    lookup_field = "name"

    def get_queryset(self) -> QuerySet[Machine]:
        return (
            machines.visible_to(actor(self.request))
            .select_related("owner", "executor")
            .prefetch_related("projects")
            .annotate(is_present=Exists(placement.present().filter(machine=OuterRef("id"))))
        )

    @extend_schema(request=NewMachineSerializer, responses={201: MachineTokenSerializer})
    def create(self, request: Request) -> Response:
        """Enrol a Machine, or replace the token of one of yours."""
        form = NewMachineSerializer(data=request.data)
        form.is_valid(raise_exception=True)
        machine, token = machines.issue_token(form.validated_data["name"], actor=actor(request))
        return Response({"name": machine.name, "token": token}, 201, headers={"Cache-Control": "no-store"})

    @extend_schema(request=SharingSerializer)
    @action(detail=True, methods=["post"])
    def share(self, request: Request, name: str) -> Response:
        """Name the Projects that may use it."""
        machine, form, who = self._find(name), SharingSerializer(data=request.data), actor(request)
        form.is_valid(raise_exception=True)
        projects = [creation.project_named(each, who) for each in form.validated_data["projects"]]
        machines.share(machine, projects, actor=who)
        return Response(MachineSerializer(self._find(name)).data)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def revoke(self, request: Request, name: str) -> Response:
        """End its token at once."""
        machines.revoke(self._find(name), actor=actor(request))
        return Response(MachineSerializer(self._find(name)).data)

    def _find(self, name: str) -> Machine:
        if machine := self.get_queryset().filter(name__iexact=name).first():
            return machine
        raise Http404(f"There is no Machine named {name[:64]!r}.")
