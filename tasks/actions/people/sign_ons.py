"""Expire single sign-on after a week, because a provider does not tell us when it stops admitting someone."""

from datetime import datetime, timedelta

from django.conf import settings
from django.contrib.auth.models import User
from django.utils import timezone

from tasks.models import SignOn

DAYS = 7


def note(user: User) -> None:
    user.sign_on = SignOn.objects.update_or_create(user=user, defaults={"admitted_at": timezone.now()})[0]


def admitted_until(user: User) -> datetime | None:
    """Return when a user's sessions, password and tokens stop working unless they sign on again, or None for never."""
    sign_on = getattr(user, "sign_on", None) if settings.OIDC_ISSUER else None
    return sign_on.admitted_at + timedelta(days=DAYS) if sign_on else None


def has_lapsed(user: User) -> bool:
    until = admitted_until(user)
    return until is not None and until <= timezone.now()
