"""Probes, which need no token."""

from django.db import DatabaseError
from django.http import HttpRequest, JsonResponse

from tasks.actions.execution import placement


def alive(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"detail": "Alive."})


def ready(request: HttpRequest) -> JsonResponse:
    """Redis is left out, as requests are stored without it. `?executor` also asks for one, which needs web first."""
    try:
        if placement.present().exists() or "executor" not in request.GET:
            return JsonResponse({"detail": "Ready."})
        problem = "No executor has reported lately."
    except DatabaseError:
        problem = "The database does not answer."
    response = JsonResponse({"detail": problem}, status=503)
    # Django logs every 5xx as an error, and a probe that asks each second during a start is none.
    response._has_been_logged = True  # type: ignore[attr-defined]
    return response
