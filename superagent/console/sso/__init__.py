"""Single sign-on by OpenID Connect. Its library is an extra, and is loaded only if an issuer is set."""

from typing import Literal

from django.conf import settings
from django.http import Http404, HttpRequest, HttpResponse
from django.views.decorators.cache import never_cache


@never_cache
def view(request: HttpRequest, step: Literal["start", "callback"] = "start") -> HttpResponse:
    if not settings.OIDC_ISSUER:
        raise Http404
    from superagent.console.sso import flow

    return flow.take_step(request, step)
