"""Decide who may read a text. It may be repeated only to people who could read it where it was written.

An audience is the public, the team of a Project, one conversation or one person.
"""

from enum import Enum

PUBLIC = "public"
TEAM = ""
# The prefix for a private conversation that includes people from outside the team.
WITH_GUESTS = "guests:"


class Visibility(Enum):
    """The kind of place where something was said. The values are its row's `private` and `public`."""

    TEAM = False, False
    PUBLIC = False, True
    PRIVATE = True, False
    WITH_GUESTS = True, True


def readable_by(reader: str) -> list[str]:
    """Return the audiences whose texts may be repeated to `reader`."""
    has_outsiders = reader == PUBLIC or reader.startswith(WITH_GUESTS)
    return list(dict.fromkeys([PUBLIC, *([] if has_outsiders else [TEAM]), reader]))


def may_read(reader: str, said_to: str) -> bool:
    return said_to in readable_by(reader)


def common(one: str, other: str) -> str:
    """Return an audience that may read only what both of these may read."""
    return next(each for each in reversed(readable_by(one)) if may_read(other, each))
