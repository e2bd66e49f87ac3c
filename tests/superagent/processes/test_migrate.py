import psycopg
import pytest
from django.db import connection

from superagent.processes import migrate
from tasks.actions.tasks import cancel_retry
from tests.record import new_task, person


@pytest.fixture
def connect(transactional_db):
    yield lambda: psycopg.connect(**connection.get_connection_params())
    connection.cursor().execute("ALTER ROLE CURRENT_USER IN DATABASE test_superagent RESET ALL")


def test_a_process_that_freezes_in_a_transaction_loses_its_locks(connect, monkeypatch):
    monkeypatch.setattr(migrate, "IDLE_SECONDS", 1)
    task = new_task()
    migrate.limit_idle_transactions()
    frozen = connect()
    frozen.execute("SELECT FROM tasks_task FOR UPDATE")
    assert cancel_retry.cancel(task.id, actor=person()).status == "cancelled"
    with pytest.raises(psycopg.Error), frozen:
        frozen.execute("SELECT 1")


def test_a_limit_that_the_server_already_has_is_kept(connect):
    with connection.cursor() as cursor:
        cursor.execute("SET idle_in_transaction_session_timeout = '1h'")
        migrate.limit_idle_transactions()
        cursor.execute("RESET idle_in_transaction_session_timeout")
    with connect() as later:
        assert later.execute("SHOW idle_in_transaction_session_timeout").fetchone() == ("0",)
