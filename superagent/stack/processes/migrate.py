"""Brings the database up to date, and makes the first admin."""

from superagent.stack.connections import check_database
from superagent.stack.errors import StackError

MADE_ADMIN = "Made the first admin, named admin."
LOCK = 0x5355_5045_5241  # any number that no other advisory lock of ours uses


def run() -> None:
    from django.core.management import call_command
    from django.db import DatabaseError, connection

    from superagent.environment import Environment
    from tasks.actions.people import ensure_first_admin

    environment = Environment.load()
    check_database(environment.database_url)
    try:
        with connection.cursor() as cursor:
            # Several pods may migrate at once. The lock ends with this process's connection.
            cursor.execute("SELECT pg_advisory_lock(%s)", [LOCK])
        call_command("migrate", interactive=False, skip_checks=True)
        login = environment.admin_password, environment.admin_token
        if all(login) and ensure_first_admin(*login):
            print(MADE_ADMIN)
        elif any(login) and not all(login):
            raise StackError("To make the first admin, set both SUPERAGENT_ADMIN_PASSWORD and SUPERAGENT_ADMIN_TOKEN.")
    except DatabaseError as error:
        raise StackError(f"PostgreSQL refused a migration: {str(error).splitlines()[0]}.") from error
    finally:
        connection.close()
        connection.close_pool()  # type: ignore[attr-defined]
