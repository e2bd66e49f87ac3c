"""Encryption at rest, with a key that comes from SUPERAGENT_SECRET_KEY."""

import base64
import hashlib

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings

from tasks.errors import Invalid


def _cipher() -> Fernet:
    return Fernet(base64.urlsafe_b64encode(hashlib.sha256(f"vault:{settings.SECRET_KEY}".encode()).digest()))


def seal(text: str) -> str:
    return _cipher().encrypt(text.encode()).decode()


def unseal(sealed: str) -> str:
    try:
        return _cipher().decrypt(sealed).decode()
    except InvalidToken:
        raise Invalid(
            "A channel's settings were stored under another SUPERAGENT_SECRET_KEY; apply them again."
        ) from None
