"""Queries that each Step, Task, Event or tick makes: written once by Django, and planned once by PostgreSQL.

Those two cost several times what it costs to answer a simple query. Anything less frequent uses the ORM as it is.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any, Generic, TypeVar

from django.db import DEFAULT_DB_ALIAS, connection
from django.db.models import Expression, Field, Func, Model, QuerySet, Value
from django.db.models.expressions import DatabaseDefault
from django.db.models.query import FlatValuesListIterable, ModelIterable, RelatedPopulator
from django.db.models.sql import UpdateQuery

Row = TypeVar("Row")
Rows = list[tuple[Any, ...]]


def run(sql: str, values: Mapping[str, object]) -> Rows:
    with connection.preparing_cursor() as cursor:  # type: ignore[attr-defined]
        cursor.execute(sql, values)
        return list(cursor.fetchall())


class Prepared(Generic[Row]):
    """The rows of a function that builds a QuerySet, as models or from `values_list`.

    The function is given placeholders, so it must not look at its arguments, and None equals nothing.
    """

    def __init__(self, build: Callable[..., QuerySet[Any, Row]]) -> None:
        self.queryset = build

    def all(self, *values: object) -> list[Row]:
        sql, read = _select(self.queryset, len(values))
        return read(run(sql, _numbered(values)))

    def first(self, *values: object) -> Row | None:
        """It sets no order and no limit."""
        return next(iter(self.all(*values)), None)

    def exists(self, *values: object) -> bool:
        return bool(run(_exists(self.queryset, len(values)), _numbered(values)))

    def update(self, *values: object, **changes: Any) -> int:
        """Return how many rows matched. An expression among the changes is part of the statement."""
        shape = tuple((name, new if isinstance(new, Expression) else None) for name, new in changes.items())
        sql, fields = _update(self.queryset, len(values), shape)
        stored = {name: _stored(field, changes[name]) for name, field in fields.items()}
        return len(run(sql, _numbered(values) | stored))


def each_of(texts: Any) -> Func:
    """For `__in`, where a placeholder stands for a list of texts."""
    return Func(texts, template="(SELECT unnest(%(expressions)s::text[]))", output_field=Field())


def insert(row: Model, *, unless_present: bool = False) -> bool:
    """Store a new row, and say whether it was stored. With `unless_present`, a unique key that is taken is no error."""
    meta: Any = row._meta
    given = {field: field.pre_save(row, add=True) for field in meta.concrete_fields if not field.generated}
    given = {
        field: value
        for field, value in given.items()
        if not isinstance(value, DatabaseDefault) and (field is not meta.auto_field or value is not None)
    }
    returned = tuple(field for field in meta.concrete_fields if field not in given and not field.generated)
    sql = _insert(meta.db_table, tuple(f.column for f in given), tuple(f.column for f in returned), unless_present)
    for made in run(sql, {field.column: _stored(field, value) for field, value in given.items()}):
        for field, value in zip(returned, made, strict=False):
            setattr(row, field.attname, value)
        row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS
        return True
    return False


class _Placeholder(Expression):
    def __init__(self, name: str) -> None:
        super().__init__(output_field=Field())
        self.name = name

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        return "%s", [self]


def _numbered(values: Sequence[object]) -> dict[str, object]:
    return {str(number): value for number, value in enumerate(values)}


def _stored(field: Field, value: object) -> object:
    return field.get_db_prep_save(value.pk if isinstance(value, Model) else value, connection)


def _built(build: Callable[..., QuerySet], count: int) -> QuerySet:
    return build(*(_Placeholder(str(number)) for number in range(count)))


def _compiler(queryset: QuerySet) -> Any:
    """A filter that nothing can match, such as `__in=[]`, must still give a statement."""
    return queryset.query.get_compiler(DEFAULT_DB_ALIAS, elide_empty=False)


def _text(sql: str, parameters: Sequence[object]) -> str:
    """Constants go into the text, as only then can a plan that is kept use a partial index."""

    def written(parameter: object) -> str:
        if isinstance(parameter, _Placeholder):
            return f"%({parameter.name})s"
        return str(connection.ops.compose_sql("%s", [parameter])).replace("%", "%%")  # type: ignore[attr-defined]

    return sql.replace("%%", "%%%%") % tuple(map(written, parameters))


@lru_cache(maxsize=256)
def _select(build: Callable[..., QuerySet], count: int) -> tuple[str, Callable[[Rows], list[Any]]]:
    queryset: Any = _built(build, count)
    compiler = _compiler(queryset)
    sql = _text(*compiler.as_sql())
    converters = compiler.get_converters([column for column, _, _ in compiler.select])
    make: Callable[[Any], Any] = tuple
    if queryset._iterable_class is FlatValuesListIterable:
        make = lambda row: row[0]  # noqa: E731
    elif queryset._iterable_class is ModelIterable:
        make = _maker_of_models(compiler)
    return sql, lambda rows: [make(row) for row in compiler.apply_converters(rows, converters)]


def _maker_of_models(compiler: Any) -> Callable[[Sequence[Any]], Model]:
    model, places = compiler.klass_info["model"], compiler.klass_info["select_fields"]
    names = [compiler.select[place][0].target.attname for place in places]
    joined = compiler.klass_info.get("related_klass_infos", [])
    related = [RelatedPopulator(each, compiler.select, DEFAULT_DB_ALIAS) for each in joined]  # type: ignore[call-arg]

    def make(row: Sequence[Any]) -> Model:
        made: Model = model.from_db(DEFAULT_DB_ALIAS, names, [row[place] for place in places])
        for each in related:
            each.populate(row, made)
        return made

    return make


@lru_cache(maxsize=256)
def _exists(build: Callable[..., QuerySet], count: int) -> str:
    one = _built(build, count).order_by().values_list(Value(1))[:1]
    return _text(*_compiler(one).as_sql())


@lru_cache(maxsize=256)
def _update(
    build: Callable[..., QuerySet], count: int, shape: tuple[tuple[str, Expression | None], ...]
) -> tuple[str, dict[str, Field]]:
    queryset = _built(build, count)
    query: Any = queryset.query.chain(UpdateQuery)
    query.add_update_values({name: expression or _Placeholder(name) for name, expression in shape})
    fields = {name: queryset.model._meta.get_field(name) for name, expression in shape if expression is None}
    return _text(*query.get_compiler(DEFAULT_DB_ALIAS).as_sql()) + " RETURNING 1", fields


@cache
def _insert(table: str, columns: tuple[str, ...], returned: tuple[str, ...], unless_present: bool) -> str:
    names, wanted = (", ".join(map(connection.ops.quote_name, each)) for each in (columns, returned))
    values = ", ".join(f"%({column})s" for column in columns)
    conflict = "ON CONFLICT DO NOTHING" if unless_present else ""
    return f"INSERT INTO {table} ({names}) VALUES ({values}) {conflict} RETURNING {wanted or 1}"
