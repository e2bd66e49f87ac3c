"""Verify and decrypt Feishu's callbacks."""

import base64
import hashlib
import hmac
import time
from typing import Any

from cryptography.hazmat.primitives import padding
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from superagent.channels.base import Hook
from superagent.channels.errors import BadSignature, Unreadable

SIGNATURE = "X-Lark-Signature"
# The last retry comes a little over seven hours after the first try.
OLDEST_SECONDS = 8 * 3600


def decrypt(encrypted: str, key: str) -> bytes:
    data = base64.b64decode(encrypted)
    cipher = Cipher(algorithms.AES(hashlib.sha256(key.encode()).digest()), modes.CBC(data[:16])).decryptor()
    unpadder = padding.PKCS7(128).unpadder()
    return unpadder.update(cipher.update(data[16:]) + cipher.finalize()) + unpadder.finalize()


def read_body(hook: Hook, key: str) -> dict[str, Any]:
    body = hook.json()
    if "encrypt" not in body:
        return body
    try:
        return Hook({}, decrypt(body["encrypt"], key)).json()
    except (ValueError, TypeError):
        raise Unreadable("The body cannot be decrypted with the encrypt_key.") from None


def verify(hook: Hook, key: str, token: str) -> None:
    if not key:
        raise BadSignature("The channel has no encrypt_key, so it accepts no callbacks.")
    if SIGNATURE not in hook.headers:
        return _verify_challenge(hook, key, token)
    stamp, nonce = (hook.headers.get(f"X-Lark-Request-{name}", "") for name in ("Timestamp", "Nonce"))
    hook.require(SIGNATURE, hashlib.sha256(f"{stamp}{nonce}{key}".encode() + hook.body).hexdigest())
    if not stamp.isdecimal():
        # The header may not be a number. The body is signed too, and its time begins with the seconds.
        header = read_body(hook, key).get("header")
        stamp = str(header.get("create_time"))[:10] if isinstance(header, dict) else ""
    if not stamp.isdecimal() or abs(time.time() - float(stamp)) > OLDEST_SECONDS:
        raise BadSignature("The timestamp is missing or stale.")
    return None


def _verify_challenge(hook: Hook, key: str, token: str) -> None:
    """Verify the only unsigned callback. All failures give the same error, to avoid a padding oracle."""
    try:
        body = read_body(hook, key)
    except Unreadable:
        body = {}
    given = str(body.get("token")).encode(errors="replace")
    if not (token and body.get("type") == "url_verification" and hmac.compare_digest(given, token.encode())):
        raise BadSignature(f"The header {SIGNATURE} is missing, and the body is not a challenge with the right token.")
