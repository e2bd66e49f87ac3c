"""The servers that other tests rely on are real, and each test starts from the same rows."""

import pytest
from django.db import connection

from tasks.models import Project


@pytest.mark.parametrize("attempt", [1, 2])
def test_a_transactional_test_starts_from_the_default_rows(transactional_db, attempt):
    assert Project.objects.count() == 1
    Project.objects.create(name="left behind")


def test_the_database_is_durable_and_listens_only_on_loopback(db):
    with connection.cursor() as cursor:
        cursor.execute("SELECT current_setting('fsync'), current_setting('listen_addresses'), lower('É')")
        assert cursor.fetchone() == ("on", "127.0.0.1", "é")
