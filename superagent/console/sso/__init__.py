"""Single sign-on by OpenID Connect. Its library is an extra, which is loaded only where an issuer is set."""

from django.conf import settings
from django.http import Http404, HttpRequest, HttpResponse
from django.views.decorators.cache import never_cache


@never_cache
def view(request: HttpRequest, *, returning: bool = False) -> HttpResponse:
    if not settings.OIDC_ISSUER:
        raise Http404
    from superagent.console.sso import flow

    return flow.take_step(request, returning=returning)
