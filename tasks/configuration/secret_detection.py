"""Find the secrets in a setting's text: by known value, by token format, by the name before them, or by randomness."""

import re
from collections.abc import Callable, Iterable

from tasks.text import redaction

# Replaces each secret. Stored text never contains NUL.
GAP = "\0"

NAME = re.compile(
    r"secret|passw|passphrase|credential|authorization|bearer|cookie|(token|key|pass|pwd|signature)$"
    r"|(^|[-_.])(auth|basic|code|dsn|pat|pin|pw|salt|sig)$",
    re.IGNORECASE,
)
_WORD = re.compile(r""""(?:\\.|[^"\\\n])*"|'[^'\n]*'|(?:\\.|[^\s"';&|])+""")
_REST_OF_QUOTE = re.compile(r"""[^"'\n]+""")
_LOGIN = re.compile(r"(?<![\w+.-])([\w+.-]+://)([^\s/]{0,999}|[^\s/:]{0,99}:(?!\d+/)\S{0,999})@")
_PARAMETER = re.compile(r"""(?<=[?&#])([\w.%-]+)=([^\s&#"']+)""")
# As in user:password@tcp(host)/name.
_BARE_LOGIN = re.compile(r"(?<![\w:/])(\w+:)(?!//|\$)[^\s@]{1,200}(?=@)")
# Pairs of patterns: one for a name, and one for the value that follows it.
_NAMED = [
    (re.compile(r"""(?<=["'])([\w-]+):[ \t]*"""), _REST_OF_QUOTE),
    (re.compile(r"""(?<![\w.-])([\w.-]+)\\?["']?[ \t]*[=:][ \t]*(?!//)"""), _WORD),
    (re.compile(r"(?<![\w.$-])([\w.-]+)[ \t]+(?![-=:])"), _WORD),
]
# What comes before a password that has no name.
_UNNAMED = re.compile(
    r"""(?<!\S)(-u|--user|--proxy-user)[ =]?(?=["']?[^\s:]{1,200}:(?!//))
      | \b(mysql|mariadb|mongo|sshpass|login)[^\n;&|]{0,200}?[ \t]-p[ \t]*
      | \bredis-cli\b[^\n;&|]{0,200}?[ \t]-a[ \t]*
      | \b(echo|printf)[ \t]+(-n[ \t]+)?(?=[^\n;&|]{1,999}\|[^\n;&|]{0,200}--(password-stdin|with-token))""",
    re.VERBOSE,
)
_TOKEN = re.compile(r"[\w+\x00-]+", re.ASCII)
_RUN = re.compile(r"[A-Za-z0-9]+")
_PLAIN_RUN = re.compile(r"[0-9]{1,6}|[A-Z]?[a-z]{1,14}|[A-Z]{1,14}|\w{1,4}")
# A value that the shell fills in, or the scheme that comes before a credential.
_NO_SECRET = re.compile(r'"?((Bearer|Basic) )?\$([A-Z_][A-Z0-9_]*|\{\w+\}|\(\w+)"?|Bearer|Basic')


def refresh() -> None:
    """Reload the known secrets from the database."""
    redaction.forget_known()
    redaction.redact("")


def in_prose(text: str) -> str:
    """Mask free text. A plain word after `key:` is kept, as it is probably part of a sentence."""
    return _mask_random(_mask_named(text, keeps=_is_plain))


def in_command(text: str) -> str:
    text = _BARE_LOGIN.sub(rf"\1{GAP}", _mask_named(text))
    return _mask_random(_mask_values(text, _UNNAMED.finditer(text), _WORD))


def in_address(url: str) -> str:
    """Mask a URL, including its path, which is the credential for many services."""
    parts = in_command(url).split("/")
    return "/".join([*parts[:3], *(part if _is_plain(part) else GAP for part in parts[3:])])


def in_variable(name: str, value: str) -> str:
    """Mask an environment variable. Any name may hold a secret, so only a plainly harmless value is kept."""
    if NAME.search(name):
        return value and GAP
    rest = in_command(value)
    return rest if _is_plain(rest) else GAP


def _mask_named(text: str, keeps: Callable[[str], bool] = lambda value: False) -> str:
    pieces = text.split(redaction.MARK)
    text = redaction.MARK.join(redaction.redact_offline(piece).replace(redaction.MARK, GAP) for piece in pieces)
    text = _PARAMETER.sub(_mask_parameter, _LOGIN.sub(_mask_login, text))
    for name, value in _NAMED:
        text = _mask_values(text, (found for found in name.finditer(text) if NAME.search(found[1])), value, keeps)
    return text


def _mask_values(
    text: str,
    names: Iterable[re.Match[str]],
    value: re.Pattern[str],
    keeps: Callable[[str], bool] = lambda value: False,
) -> str:
    """Mask the value that follows each name."""
    parts, done = [], 0
    for name in names:
        found = value.match(text, name.end()) if name.end() >= done else None
        if found and not _NO_SECRET.fullmatch(found[0]):
            parts += [text[done : found.start()], found[0] if keeps(found[0]) else GAP]
            done = found.end()
    return "".join([*parts, text[done:]])


def _mask_login(login: re.Match[str]) -> str:
    scheme, (user, colon, password) = login[1], login[2].partition(":")
    # Over HTTP, a token is often given as the user.
    if user and scheme.lower().endswith(("http://", "https://")) and not _NO_SECRET.fullmatch(user):
        user = GAP
    return f"{scheme}{user}{colon}{GAP if password and not _NO_SECRET.fullmatch(password) else password}@"


def _mask_parameter(pair: re.Match[str]) -> str:
    name, value = pair.groups()
    return pair[0] if _NO_SECRET.fullmatch(value) or (_is_plain(value) and not NAME.search(name)) else f"{name}={GAP}"


def _mask_random(text: str) -> str:
    return _TOKEN.sub(lambda token: GAP if any(map(_looks_random, _RUN.findall(token[0]))) else token[0], text)


def _is_plain(text: str) -> bool:
    """Check that the text has only words and short numbers."""
    return all(_PLAIN_RUN.fullmatch(run) for run in _RUN.findall(text))


def _looks_random(run: str) -> bool:
    if len(run) < 8:
        return False
    turns = len(re.findall(r"[A-Za-z](?=\d)|\d(?=[A-Za-z])", run))
    if len(run) < 16:
        return turns >= 3 or bool(re.search(r"\d{10}", run))
    return len(run) >= 32 or not run.isalpha() or len(re.findall(r"[a-z][A-Z]", run)) * 5 >= len(run)
