"""Turn exceptions into API errors, each of the form `{"detail": one sentence}`."""

import logging
from typing import Any

from django.core.exceptions import RequestDataTooBig
from django.db import OperationalError
from django.http import HttpRequest, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from rest_framework.exceptions import ValidationError
from rest_framework.response import Response
from rest_framework.settings import api_settings
from rest_framework.views import exception_handler

from superagent.channels.errors import Rejected
from tasks import errors, limits

_STATUSES = {
    errors.StorageAway: 503,
    errors.TooLarge: 413,
    errors.Invalid: 400,
    errors.Forbidden: 403,
    errors.Conflict: 409,
    Rejected: 409,
    errors.TooMany: 429,
}
# Rates are counted over a minute.
_RETRY = {"Retry-After": "60"}

logger = logging.getLogger(__name__)


def handle_exception(error: Exception, context: dict[str, Any]) -> Response | None:
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            return Response({"detail": str(error)}, status, headers=_RETRY if status == 429 else None)
    if isinstance(error, ValidationError):
        return Response({"detail": _first_error(error.detail)}, 400)
    if isinstance(error, RequestDataTooBig):
        return Response({"detail": f"The request is larger than the limit of {limits.REQUEST_BYTES:,} bytes."}, 413)
    if isinstance(error, OperationalError):
        logger.warning("The database did not answer: %s", error)
        return Response({"detail": "The database does not answer; try again shortly."}, 503)
    return exception_handler(error, context)


def _first_error(detail: Any, place: str = "") -> str:
    if isinstance(detail, list):
        return _first_error(detail[0], place)
    if isinstance(detail, dict):
        key, inner = next(iter(detail.items()))
        if isinstance(key, int):
            place = f"{place}[{key}]"
        elif key != api_settings.NON_FIELD_ERRORS_KEY:
            place = f"{place}.{key}" if place else key
        return _first_error(inner, place)
    return f"{place}: {detail}" if place else str(detail)


@csrf_exempt
def no_such_route(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"detail": "There is no such route; each ends in a slash, and schema/ lists them."}, status=404)
