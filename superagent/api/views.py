"""The base class and filters that the API's views share."""

from collections.abc import Iterable
from typing import Any

import django_filters
from rest_framework import mixins, viewsets
from rest_framework.request import Request
from rest_framework.response import Response

from superagent.api import visibility


class ResourceViewSet(mixins.ListModelMixin, viewsets.GenericViewSet):
    """A list of rows. `get_queryset` returns those that the caller may see."""

    lookup_field = "id"
    ordering: tuple[str, ...] = ("-id",)

    def get_object(self) -> Any:
        return visibility.find(self.get_queryset(), self.kwargs["id"])

    def show(self, id: object, status: int = 200) -> Response:
        """Respond with the current state of one row."""
        return Response(self.get_serializer(visibility.find(self.get_queryset(), str(id))).data, status)


def choice_filter(values: Iterable[str], **options: Any) -> django_filters.ChoiceFilter:
    return django_filters.ChoiceFilter(choices=[(value, value) for value in values], **options)


def wants_newest_first(request: Request) -> bool:
    return request.query_params.get("newest", "").lower() in ("true", "1")
