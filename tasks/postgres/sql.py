"""Run hand-written SQL. It is for the few statements that each Step makes; all else uses the ORM."""

from collections.abc import Mapping
from typing import Any

from django.db import connection


def run(sql: str, values: Mapping[str, object]) -> list[tuple[Any, ...]]:
    with connection.preparing_cursor() as cursor:  # type: ignore[attr-defined]
        cursor.execute(sql, values)
        return list(cursor.fetchall())
