"""Liveness and readiness probes. They need no token."""

from django.db import DatabaseError
from django.http import HttpRequest, JsonResponse

from tasks.actions.execution import placement


def alive(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"detail": "Alive."})


def ready(request: HttpRequest) -> JsonResponse:
    """Check the database, and with `?executor` also that an executor has reported.

    Redis is not checked, as requests are stored without it. Executors are optional, as they need web to be up first.
    """
    try:
        if placement.online().exists() or "executor" not in request.GET:
            return JsonResponse({"detail": "Ready."})
        problem = "No executor has reported lately."
    except DatabaseError:
        problem = "The database does not answer."
    response = JsonResponse({"detail": problem}, status=503)
    # Django logs every 5xx as an error, but a probe that fails each second during start-up is normal.
    response._has_been_logged = True  # type: ignore[attr-defined]
    return response
