"""A thread has a pooled connection only during a statement or a transaction."""

import psycopg
import pytest
from django.db import IntegrityError, OperationalError, connection, transaction

from tasks.actions.tasks.transitions import lock
from tasks.models import Project, Task
from tasks.postgres import base
from tasks.postgres.sql import run
from tests.record import new_task

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.mark.parametrize(
    "query",
    [
        lambda: list(Project.objects.all()),
        lambda: Project.objects.exists(),
        lambda: Project.objects.update(setup=""),
        lambda: Project.objects.get_or_create(name="shop"),
        lambda: list(Project.objects.iterator()),
        lambda: run("SELECT 1", {}),
        lambda: transaction.on_commit(lambda: None),
    ],
)
def test_the_connection_goes_back_after_a_statement(query):
    query()
    assert connection.connection is None


def test_a_transaction_keeps_one_connection_and_gives_it_back_however_it_ends():
    with transaction.atomic():
        transaction.on_commit(lambda: Project.objects.create(name="afterwards"))
        first = run("SELECT txid_current()", {})
        assert run("SELECT txid_current()", {}) == first
    assert connection.connection is None and Project.objects.filter(name="afterwards").exists()

    with pytest.raises(IntegrityError), transaction.atomic():
        Project.objects.create(name="undone")
        Project.objects.create(name="afterwards")
    assert connection.connection is None and not Project.objects.filter(name="undone").exists()


def test_an_open_cursor_keeps_its_connection_through_other_statements():
    with connection.cursor() as cursor:
        own = connection.connection
        Project.objects.exists()
        cursor.execute("SELECT 7")
        assert connection.connection is own and cursor.fetchone() == (7,)
    assert connection.connection is None


def test_a_connection_that_the_server_closed_is_replaced():
    with pytest.raises(Exception, match="terminating connection"):
        run("SELECT pg_terminate_backend(pg_backend_pid())", {})
    assert run("SELECT 1", {}) == [(1,)]


def test_a_connection_that_dies_before_its_first_statement_is_not_kept():
    connection.ensure_connection()
    base._inspected.discard(connection.connection)
    with psycopg.connect(**connection.get_connection_params(), autocommit=True) as other:
        other.execute("SELECT pg_terminate_backend(%s, 5000)", [connection.connection.info.backend_pid])
    with pytest.raises(OperationalError):
        run("SELECT 1", {})
    assert run("SELECT 1", {}) == [(1,)]


@transaction.atomic
def test_postgresql_plans_hand_written_sql_once():
    for number in (1, 2):
        run("SELECT %(number)s AS planned_once", {"number": number})
    kept = run("SELECT statement, generic_plans + custom_plans FROM pg_prepared_statements", {})
    assert [runs for text, runs in kept if "planned_once" in text] == [2]


@transaction.atomic
def test_a_locked_task_is_read_as_the_orm_reads_it():
    made = new_task("Go.", checks=["make"], input={"sizes": [1, None]})
    ours, theirs = lock(made.id), Task.objects.get()
    for read, expected in ((ours, theirs), (ours.role, theirs.role), (ours.project, theirs.project)):
        names = [field.attname for field in expected._meta.concrete_fields]
        assert [getattr(read, name) for name in names] == [getattr(expected, name) for name in names]
