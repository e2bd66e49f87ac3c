"""Authenticate API requests by their bearer token."""

from typing import cast

from django.contrib.auth.models import User
from django.http import HttpRequest
from django.utils import timezone
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed, PermissionDenied
from rest_framework.permissions import SAFE_METHODS, BasePermission
from rest_framework.request import Request

from tasks.access import Level
from tasks.actions.people import api_tokens, sign_ons
from tasks.actors import Actor


def bearer_token(request: HttpRequest) -> str:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def actor(request: Request) -> Actor:
    """Return the request's Actor. It is one object for the whole request, so the caller's groups are read once."""
    return cast(Actor, request.auth)


class BearerAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, Actor]:
        token = bearer_token(request)
        if not token:
            raise AuthenticationFailed("Send an API token in the header `Authorization: Bearer TOKEN`.")
        row = api_tokens.find_token(token)
        if row is None and api_tokens.is_revoked_first_token(token):
            raise AuthenticationFailed(
                "The first admin's token was revoked; set SUPERAGENT_TOKEN to another, or restart a local stack."
            )
        if row is None:
            raise AuthenticationFailed("The API token is wrong or was revoked.")
        if row.expires_at and row.expires_at <= timezone.now():
            raise AuthenticationFailed("The API token has expired; make a new one in the console.")
        if sign_ons.has_lapsed(row.user):
            raise AuthenticationFailed(
                f"The token's owner has not used single sign-on for {sign_ons.DAYS} days, and must log in that way."
            )
        api_tokens.note_use(row)
        who = row.actor()
        # The actions let a viewer send messages to the agent, which costs money. A read-only token must not.
        if who.scope and who.scope.level == Level.VIEWER and request.method not in SAFE_METHODS:
            raise PermissionDenied("This token may only read.")
        return row.user, who

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class AdminsOnly(BasePermission):
    message = "Only an admin may do this."

    def has_permission(self, request: Request, view: object) -> bool:
        return actor(request).is_admin


class BearerScheme(OpenApiAuthenticationExtension):
    target_class = BearerAuthentication
    name = "token"

    def get_security_definition(self, auto_schema: object) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}
