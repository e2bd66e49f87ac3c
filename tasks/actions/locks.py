"""Row locks that skip busy rows, and PostgreSQL advisory locks."""

from typing import TypeVar

from django.db.models import Model, QuerySet

from tasks.postgres.sql import run

Row = TypeVar("Row", bound=Model)


def skip_locked(due: QuerySet[Row]) -> QuerySet[Row]:
    """Lock these rows, skipping those that another transaction has locked."""
    return due.select_for_update(of=["self"], no_key=True, skip_locked=True)


def serialize(name: str) -> None:
    """Take an advisory lock on `name` until the transaction ends. Use it where there is no row to lock yet."""
    run("SELECT pg_advisory_xact_lock(hashtextextended(%(name)s, 0))", {"name": name})


def try_serialize(name: str) -> bool:
    """Like `serialize`, but return False instead of waiting if another transaction has the lock."""
    return bool(run("SELECT pg_try_advisory_xact_lock(hashtextextended(%(name)s, 0))", {"name": name})[0][0])
