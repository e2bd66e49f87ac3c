from collections.abc import Callable

from django.http import HttpRequest, HttpResponse, JsonResponse

Handler = Callable[[HttpRequest], HttpResponse]

# Probes, Prometheus and executors call these at a pod's address or a Service's name. No answer holds a link.
_FOR_NEIGHBOURS = ("/healthz", "/readyz", "/metrics", "/executors/report/")


def admit_neighbours(handle: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponse:
        if request.path in _FOR_NEIGHBOURS:
            request.META["HTTP_HOST"] = "localhost"
        return handle(request)

    return middleware


def refuse_nul(handle: Handler) -> Handler:
    """PostgreSQL cannot even compare with NUL, so no address that holds one can name anything."""

    def middleware(request: HttpRequest) -> HttpResponse:
        if "%00" in request.get_full_path():
            return JsonResponse({"detail": "The URL holds a NUL character."}, status=400)
        return handle(request)

    return middleware
