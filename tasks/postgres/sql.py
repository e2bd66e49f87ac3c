"""Run hand-written SQL. It is for the few statements that a profile shows to matter; all else uses the ORM."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, connection
from django.db.models import Model

Row = TypeVar("Row", bound=Model)


def run(sql: str, values: Mapping[str, object]) -> list[tuple[Any, ...]]:
    with connection.preparing_cursor() as cursor:  # type: ignore[attr-defined]
        cursor.execute(sql, values)
        return list(cursor.fetchall())


def columns(*models: type[Model]) -> str:
    """List the columns of these models, for `read`."""
    return ", ".join(
        f'{each._meta.db_table}."{field.column}"' for each in models for field in each._meta.concrete_fields
    )


def read(model: type[Row], values: Iterator[Any]) -> Row:
    """Make a model instance from the next of a row's values."""
    fields = model._meta.concrete_fields
    converted = [
        field.from_db_value(value, None, connection) if hasattr(field, "from_db_value") else value
        for field, value in zip(fields, values, strict=False)
    ]
    return model.from_db(DEFAULT_DB_ALIAS, [field.attname for field in fields], converted)
