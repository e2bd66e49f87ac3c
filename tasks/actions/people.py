"""People and their API tokens."""

import hashlib
import secrets

from django.contrib.auth.models import User
from django.db import transaction

from tasks.actions import audit
from tasks.actors import INSTALLER, Actor
from tasks.models import ApiToken

FIRST_ADMIN = "admin"


def _digest(token: str) -> str:
    # A token is long and random, so a fast hash is enough, and keeps each request cheap.
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


@transaction.atomic
def ensure_first_admin(password: str, token: str) -> bool:
    """Make the first admin unless it exists, and say whether it was made."""
    user, made = User.objects.get_or_create(username=FIRST_ADMIN, defaults={"is_staff": True, "is_superuser": True})
    if made:
        user.set_password(password or None)
        user.save()
        audit.record("user.created", actor=INSTALLER, user=FIRST_ADMIN)
    if token:
        ApiToken.objects.update_or_create(user=user, name="first admin", defaults={"digest": _digest(token)})
    return made


@transaction.atomic
def issue_token(user: User, name: str, *, actor: Actor) -> str:
    """Return a new token. It cannot be shown again."""
    token = f"sa_{secrets.token_urlsafe(32)}"
    ApiToken.objects.create(user=user, name=name, digest=_digest(token))
    audit.record("token.issued", actor=actor, user=user.get_username(), name=name)
    return token


@transaction.atomic
def revoke_token(token: ApiToken, *, actor: Actor) -> None:
    audit.record("token.revoked", actor=actor, user=token.user.get_username(), name=token.name)
    token.delete()


def owner_of(token: str) -> User | None:
    return User.objects.filter(api_tokens__digest=_digest(token), is_active=True).first()
