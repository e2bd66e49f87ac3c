from typing import TypeVar

from django.db.models import Model, QuerySet

from tasks.postgres.sql import run

Row = TypeVar("Row", bound=Model)


def skip_locked(due: QuerySet[Row]) -> QuerySet[Row]:
    """Lock these rows, less those that another transaction holds."""
    return due.select_for_update(of=["self"], no_key=True, skip_locked=True)


def serialize(name: str) -> None:
    """Wait for any other transaction that gave this name. It is for what has no row to lock yet."""
    run("SELECT pg_advisory_xact_lock(hashtextextended(%(name)s, 0))", {"name": name})


def try_serialize(name: str) -> bool:
    """Like `serialize`, but it never waits: it says False if another transaction has the name."""
    return bool(run("SELECT pg_try_advisory_xact_lock(hashtextextended(%(name)s, 0))", {"name": name})[0][0])
