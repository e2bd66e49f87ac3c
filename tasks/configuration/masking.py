"""An export has a mark in place of each secret, and applying it puts the stored secret back."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from tasks.configuration import secret_detection as spotting
from tasks.errors import Invalid

MARK = "[secret-not-exported]"

Sections = dict[str, list[dict[str, Any]]]
# The keys and list positions that lead from an entry to one of its values.
Path = tuple[str | int, ...]

# These settings hold only names and choices, some of which are ids that look like a secret.
_NAMES = {"name", "project", "projects", "role", "workflow", "notify", "model", "fallback", "stronger"}
_NAMES |= {"risks", "allow", "groups", "repos", "app_id"}
_COMMANDS = {"setup", "checks", "services", "command"}


def mask(stored: Sections) -> Sections:
    spotting.refresh()
    return {section: [_rewritten(entry, _masked) for entry in entries] for section, entries in stored.items()}


def _masked(path: Path, text: str) -> str:
    setting, key = path[0], [part for part in path if isinstance(part, str)][-1]
    if setting in _NAMES or (setting == "repo" and text.startswith("/")):
        return text
    if setting == "redact":
        # A pattern that stands for one text is that secret.
        text = spotting.in_prose(text) if re.search(r"(?<!\\)[\[{*+]|\\[dwS]", text) else spotting.GAP
    elif setting == "env" or (spotting.NAME.search(key) and setting != "tools"):
        text = spotting.in_variable(key, text)
    elif key in ("url", "urls"):
        text = spotting.in_address(text)
    else:
        text = spotting.in_command(text) if _COMMANDS & {setting, key} else spotting.in_prose(text)
    return re.sub(f"{spotting.GAP}+", MARK, text)


def unmask(typed: Any, read_stored: Callable[[], Sections]) -> Any:
    """A text with a mark stands for the stored one of which it is the export. Any other would lose a secret."""
    if not isinstance(typed, dict) or not any(MARK in text for _, text in _texts(typed)):
        return typed
    spotting.refresh()
    stored = read_stored()
    return {
        section: [_restored(entry, section, stored.get(_plain(section), [])) for entry in entries]
        if isinstance(entries, list)
        else entries
        for section, entries in typed.items()
    }


def _restored(entry: Any, section: str, rows: list[dict[str, Any]]) -> Any:
    if not isinstance(entry, dict):
        return entry
    given = {_plain(key): value for key, value in entry.items()}
    identity = ("name", "project") if _plain(section) == "documents" else ("name",)
    row = next((row for row in rows if all(_same(row.get(key), given.get(key)) for key in identity)), {})

    def restore(path: Path, text: str) -> str:
        if MARK not in text:
            return text
        path = (_plain(path[0]), *path[1:])
        found = {at: old for at, old in _texts(row) if _keys(at) == _keys(path) and _masked(at, old) == text}
        if path in found and (len(set(found.values())) == 1 or _is_as_exported(given, row, path[0])):
            return found[path]
        if len(olds := set(found.values())) == 1:  # It has moved within its list.
            return olds.pop()
        place = " > ".join([section, str(given.get("name"))[:64], *_keys(path)])
        raise Invalid(
            f"In {place}: {MARK} stands for a secret only in text that is just as this stack exported it; "
            "put the secret there, or ${NAME} for a variable that holds it."
        )

    return _rewritten(entry, restore)


def _is_as_exported(given: dict[str, Any], row: dict[str, Any], setting: Any) -> bool:
    """Texts that differ only in their secrets can be told apart only while none of them has moved."""

    def marked(entry: dict[str, Any]) -> dict[Path, str]:
        return {path: text for path, text in _texts(entry[setting]) if MARK in text}

    return marked(given) == marked(_rewritten(row, _masked))


def _plain(key: object) -> str:
    return re.sub(r"[-\s]", "_", str(key).strip().lower())


def _same(stored: object, typed: object) -> bool:
    return str(stored or "").casefold() == str(typed or "").casefold()


def _keys(path: Path) -> list[str]:
    return [part for part in path if isinstance(part, str)]


def _texts(value: Any, path: Path = ()) -> Iterator[tuple[Path, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _texts(item, (*path, key))


def _rewritten(value: Any, change: Callable[[Path, str], str], path: Path = ()) -> Any:
    if isinstance(value, dict):
        return {key: _rewritten(item, change, (*path, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [_rewritten(item, change, (*path, place)) for place, item in enumerate(value)]
    return change(path, value) if isinstance(value, str) else value
