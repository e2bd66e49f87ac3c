"""Makes untrusted text safe to print on a terminal."""

import json
import re

_ESCAPE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")
# Control characters, the marks that reverse the direction of text, and lone surrogates.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def sanitize(text: str) -> str:
    return _CONTROL.sub("\ufffd", re.sub(r"\r\n?", "\n", _ESCAPE.sub("", text)))


def one_line(text: str) -> str:
    return " ".join(sanitize(text).split())


def escape_visibly(value: object) -> str:
    """Show control characters as JSON escapes. Removing them would hide a part of a command from its approver."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if sanitize(text) == text else json.dumps(value)
