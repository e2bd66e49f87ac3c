"""Middleware that runs before Django's own."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponse, JsonResponse

Handler = Callable[[HttpRequest], HttpResponse]

# These are called by a pod's address or a Service's name. Their responses have no links, so any Host is safe.
_INTERNAL_PATHS = ("/healthz", "/readyz", "/metrics", "/executors/report/")


def allow_any_host_internally(handle: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponse:
        if request.path in _INTERNAL_PATHS:
            request.META["HTTP_HOST"] = "localhost"
        return handle(request)

    return middleware


def refuse_nul(handle: Handler) -> Handler:
    """Refuse a URL that contains NUL. PostgreSQL raises on it, and no row could match."""

    def middleware(request: HttpRequest) -> HttpResponse:
        if "%00" in request.get_full_path():
            return JsonResponse({"detail": "The URL contains a NUL character."}, status=400)
        return handle(request)

    return middleware
