from collections.abc import Callable

from django.http import HttpRequest, HttpResponse, JsonResponse

Handler = Callable[[HttpRequest], HttpResponse]


def refuse_nul(handle: Handler) -> Handler:
    """PostgreSQL cannot even compare with NUL, so no address that holds one can name anything."""

    def middleware(request: HttpRequest) -> HttpResponse:
        if "%00" in request.get_full_path():
            return JsonResponse({"detail": "The URL holds a NUL character."}, status=400)
        return handle(request)

    return middleware
