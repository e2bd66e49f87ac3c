"""Lets the start of an id stand for the whole, as git does with a commit's hash."""

from typing import Any

import click

from superagent.cli.client import Client, Failure, Json, connect
from superagent.cli.text import one_line

_LENGTH = 12
_CHOICES = 10


class Id(click.ParamType):
    """The id of a Task, a Thread or an Approval, or a start that only one of them has."""

    name = "id"

    def __init__(self, thing: str) -> None:
        self._thing = thing

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        typed = str(value).strip().lower()
        is_prefix = len(typed) < _LENGTH and typed.isascii() and typed.isalnum()
        return complete(connect(), self._thing, typed) if is_prefix else typed


class Ambiguous(click.ClickException):
    def __init__(self, thing: str, prefix: str, rows: list[Json]) -> None:
        lines = [f"  {row['id']}  {one_line(row.get('goal') or row.get('title', ''))[:80]}" for row in rows[:_CHOICES]]
        more = ["  …"] if len(rows) > _CHOICES else []
        super().__init__("\n".join([f"Several {thing.capitalize()}s start with {prefix}; type more:", *lines, *more]))


def complete(client: Client, thing: str, prefix: str) -> str:
    rows = client.get(f"{thing}s/", id_prefix=prefix, limit=_CHOICES + 1)["results"]
    # An older stack ignores the filter.
    if not (rows := [row for row in rows if row["id"].startswith(prefix)]):
        raise Failure(f"No {thing.capitalize()}'s id starts with {prefix}; `superagent {thing} list` shows the ids.")
    if len(rows) > 1:
        raise Ambiguous(thing, prefix, rows)
    return str(rows[0]["id"])


TASK, THREAD, APPROVAL = Id("task"), Id("thread"), Id("approval")
