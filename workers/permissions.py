"""What a Role says of a tool, and of one call of it."""

import posixpath
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from tasks.models import Permission
from tasks.models.roles import OTHERWISE, ToolRule
from tasks.text import path_patterns

_HARMLESS = re.compile(r"\d?>&\d|\d?> ?/dev/null(?=\s|$)")
# Whatever can begin another command, expand to one or write a file. Quotes are not heeded, which errs towards asking.
_BREAKS = re.compile(r"[;&|\n\r()<>`$]+")


@dataclass(frozen=True)
class Ruling:
    permission: Permission
    # What decided, such as "command `git push*`". A grant covers the calls for which this is the same.
    match: str = ""


def evaluate(rule: ToolRule, values_of: Callable[[str], list[str]]) -> Ruling:
    """Any match denies, or else asks. To be allowed, every value of each argument that `allow` names must match."""
    if isinstance(rule, str):
        return Ruling(Permission(rule))
    if denied := _hits(rule.get(Permission.DENY, {}), values_of):
        return Ruling(Permission.DENY, "{} `{}`".format(*denied[0]))
    if to_approve := _hits(rule.get(Permission.APPROVE, {}), values_of):
        match = " and ".join(f"{argument} `{pattern}`" for argument, pattern in to_approve)
        if rule[OTHERWISE] == Permission.ALLOW or not any(
            _has_unlisted_part(rule, name, values_of(name)) for name, _ in to_approve
        ):
            return Ruling(Permission.APPROVE, match)
        if rule[OTHERWISE] == Permission.DENY:
            return Ruling(Permission.DENY)
        return Ruling(Permission.APPROVE, f"{match} and more")
    allowed = rule.get(Permission.ALLOW, {})
    if allowed and all(_all_match(argument, values_of(argument), patterns) for argument, patterns in allowed.items()):
        return Ruling(Permission.ALLOW)
    return Ruling(Permission(rule[OTHERWISE]))


def strictest(rulings: Iterable[Ruling]) -> Ruling:
    return max(rulings, key=lambda ruling: Permission.values.index(ruling.permission))


def tests_path(rule: ToolRule) -> bool:
    return not isinstance(rule, str) and any("path" in rule.get(permission, {}) for permission in Permission.values)


def evaluate_real_path(rule: ToolRule, values_of: Callable[[str], list[str]], real: str) -> Ruling:
    """Only the real path can allow a call. A pattern that denies or holds the name it was given counts too."""
    ruling = evaluate(rule, lambda name: [real] if name == "path" else values_of(name))
    [given] = values_of("path")
    if given == real.rstrip("/") or not tests_path(rule):
        return ruling
    if (by_name := evaluate(rule, values_of)).match:
        ruling = strictest([ruling, by_name])
    if ruling.permission == Permission.ALLOW:
        return ruling
    return Ruling(ruling.permission, f"{ruling.match or 'path'} (`{given}` leads to `{real}`)")


def _hits(tests: dict[str, list[str]], values_of: Callable[[str], list[str]]) -> list[tuple[str, str]]:
    """Each argument and pattern that some value matches."""
    values = {argument: values_of(argument) for argument in tests}
    return [
        (argument, pattern)
        for argument, patterns in tests.items()
        for pattern in patterns
        if any(_matches(argument, value, pattern, loosely=True) for value in values[argument])
    ]


def _has_unlisted_part(rule: dict[str, Any], argument: str, values: list[str]) -> bool:
    """Whether a part that no pattern names comes with one that needs approval."""
    named = [*rule[Permission.APPROVE][argument], *rule.get(Permission.ALLOW, {}).get(argument, [])]
    return not _all_match(argument, values, named)


def _all_match(argument: str, values: list[str], patterns: list[str]) -> bool:
    return bool(values) and all(any(_matches(argument, value, pattern) for pattern in patterns) for value in values)


def _matches(argument: str, value: str, pattern: str, *, loosely: bool = False) -> bool:
    if argument == "path":
        # `src/*` is about the workspace, and must not allow /src/x.
        return (loosely or not value.startswith("/")) and path_patterns.matches(value, pattern)
    if argument == "host":
        return fnmatchcase(value.lower().rstrip("."), pattern.lower())
    if argument == "command" and loosely:
        words = re.sub(r"[\"'\\]", "", value).split()
        # Also after `sudo`, `env A=b` or `bash -c`, and by a program's full path.
        tails = (" ".join([posixpath.basename(word), *words[n + 1 : n + 100]]) for n, word in enumerate(words[:100]))
        return any(_matches(argument, tail, pattern) for tail in (value, *tails))
    return fnmatchcase(value, pattern) or (argument == "command" and fnmatchcase(f"{value} ", pattern))


def commands_in(script: str) -> list[str]:
    return [" ".join(part.split()) for part in _BREAKS.split(_HARMLESS.sub(" ", script)) if part.strip()]


def path_within(root: str, path: str) -> str:
    """Relative to the workspace, however it was spelt; absolute if it leads outside."""
    whole = "/" + posixpath.normpath(posixpath.join(root, path)).lstrip("/")
    return posixpath.relpath(whole, root) if f"{whole}/".startswith(f"{root.rstrip('/')}/") else whole
