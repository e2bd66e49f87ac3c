from django.db import connection


def serialize(name: str) -> None:
    """Wait for any other transaction that gave this name. It is for what has no row to lock yet."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", [name])


def is_alone(name: str) -> bool:
    """Like `serialize`, but it never waits: it says False if another transaction has the name."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_try_advisory_xact_lock(hashtextextended(%s, 0))", [name])
        return bool(cursor.fetchone()[0])
