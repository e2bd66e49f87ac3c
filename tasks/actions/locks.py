from typing import TypeVar

from django.db import connection
from django.db.models import Model, QuerySet

Row = TypeVar("Row", bound=Model)


def free(due: QuerySet[Row], most: int, *related: str) -> list[Row]:
    """Lock the first rows that no other transaction holds.

    Most looks find nothing, and Django takes longer to write a query of many columns than PostgreSQL to answer it.
    So the keys are asked for first.
    """
    keys = list(due.select_for_update(of=["self"], no_key=True, skip_locked=True).values_list("pk", flat=True)[:most])
    if not keys:
        return []
    rows = due.model._default_manager.order_by()
    found = (rows.select_related(*related) if related else rows).in_bulk(keys)
    return [found[key] for key in keys]


def serialize(name: str) -> None:
    """Wait for any other transaction that gave this name. It is for what has no row to lock yet."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", [name])


def is_alone(name: str) -> bool:
    """Like `serialize`, but it never waits: it says False if another transaction has the name."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_try_advisory_xact_lock(hashtextextended(%s, 0))", [name])
        return bool(cursor.fetchone()[0])
