"""Evaluate a Role's rule for a tool against one call: allow it, deny it, or require approval."""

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
# Characters that can start a command, expand to one or write a file. Quotes are ignored, which errs towards asking.
_BREAKS = re.compile(r"[;&|\n\r()<>`$]+")


@dataclass(frozen=True)
class Ruling:
    permission: Permission
    # The pattern that decided, such as "command `git push*`". A grant covers the calls with the same match.
    match: str = ""


def evaluate(rule: ToolRule, values_of: Callable[[str], list[str]]) -> Ruling:
    """Check `deny`, then `approve`, where one match is enough. For `allow`, every value of each argument must match."""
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
    """Evaluate a path behind symlinks. Only the real path can allow; `deny` and `approve` also test the given one."""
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
    """Return each argument and pattern that some value may match."""
    values = {argument: values_of(argument) for argument in tests}
    return [
        (argument, pattern)
        for argument, patterns in tests.items()
        for pattern in patterns
        if any(_may_match(argument, value, pattern) for value in values[argument])
    ]


def _has_unlisted_part(rule: dict[str, Any], argument: str, values: list[str]) -> bool:
    """Say whether the call has a part that no `approve` or `allow` pattern names."""
    named = [*rule[Permission.APPROVE][argument], *rule.get(Permission.ALLOW, {}).get(argument, [])]
    return not _all_match(argument, values, named)


def _all_match(argument: str, values: list[str], patterns: list[str]) -> bool:
    return bool(values) and all(any(_matches(argument, value, pattern) for pattern in patterns) for value in values)


def _matches(argument: str, value: str, pattern: str) -> bool:
    if argument == "path":
        # `src/*` is about the workspace, and must not allow /src/x.
        return not value.startswith("/") and path_patterns.matches(value, pattern)
    if argument == "host":
        return fnmatchcase(value.lower().rstrip("."), pattern.lower())
    return fnmatchcase(value, pattern) or (argument == "command" and fnmatchcase(f"{value} ", pattern))


def _may_match(argument: str, value: str, pattern: str) -> bool:
    """Match loosely, for the patterns that deny a call or require approval."""
    if argument == "path":
        return path_patterns.matches(value, pattern)
    if argument == "command":
        words = re.sub(r"[\"'\\]", "", value).split()
        # Also after `sudo`, `env A=b` or `bash -c`, and by a program's full path.
        tails = (" ".join([posixpath.basename(word), *words[n + 1 : n + 100]]) for n, word in enumerate(words[:100]))
        return any(_matches(argument, tail, pattern) for tail in (value, *tails))
    return _matches(argument, value, pattern)


def commands_in(script: str) -> list[str]:
    return [" ".join(part.split()) for part in _BREAKS.split(_HARMLESS.sub(" ", script)) if part.strip()]


def path_within(root: str, path: str) -> str:
    """Normalise a path: relative to the workspace, or absolute if it leads outside."""
    whole = "/" + posixpath.normpath(posixpath.join(root, path)).lstrip("/")
    return posixpath.relpath(whole, root) if f"{whole}/".startswith(f"{root.rstrip('/')}/") else whole
