"""Brings the database up to date, and makes the first admin."""

import json
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace

from superagent.stack.connections import check_database
from superagent.stack.errors import StackError
from superagent.stack.home import Home, write_private
from superagent.stack.status import MADE_ADMIN

LOCK = 0x5355_5045_5241  # any number that no other advisory lock of ours uses
IDLE_SECONDS = 60


@contextmanager
def alone() -> Iterator[None]:
    """Several pods may migrate at once.

    The lock is a transaction's, on a connection of its own: PgBouncer would keep a session's lock after we had left.
    """
    import psycopg
    from django.db import connection

    with connection.wrap_database_errors, psycopg.connect(**connection.get_connection_params()) as own:
        # A wait within PostgreSQL would hold one of PgBouncer's connections, and block a concurrent index build.
        while own.execute("SELECT pg_try_advisory_xact_lock(%s)", [LOCK]).fetchone() != (True,):
            own.rollback()
            time.sleep(0.2)
        own.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        yield


def limit_idle_transactions() -> None:
    """Or a process that froze in a transaction would keep its locks for ever. A limit that is already set stays.

    It is a default of our role, since PgBouncer refuses such an option on a connection.
    """
    from django.db import connection
    from psycopg import sql

    with connection.cursor() as cursor:
        cursor.execute("SELECT current_database(), current_setting('idle_in_transaction_session_timeout')")
        database, limit = cursor.fetchone()
        if limit == "0":
            statement = sql.SQL("ALTER ROLE SESSION_USER IN DATABASE {} SET idle_in_transaction_session_timeout = {}")
            cursor.execute(statement.format(sql.Identifier(database), f"{IDLE_SECONDS}s"))


def _unless_revoked(token: str) -> str:
    """A local stack gets a new token in place of a revoked one, since whoever can read its home owns it anyway."""
    from tasks.actions.people.api_tokens import was_first_admins

    if not was_first_admins(token):
        return token
    home = Home()
    if not (home.secrets_file.exists() and home.secrets().admin_token == token):
        print("The token in SUPERAGENT_ADMIN_TOKEN was revoked, and stays so; a new value there makes a new one.")
        return token
    renewed = replace(home.secrets(), admin_token=secrets.token_hex(16))
    write_private(home.secrets_file, json.dumps(asdict(renewed), indent=2), durable=True)
    return renewed.admin_token


def run() -> None:
    from django.core.management import call_command
    from django.db import DatabaseError, connection

    from superagent.environment import Environment
    from tasks.actions.people.api_tokens import ensure_first_admin

    environment = Environment.load()
    check_database(environment.database_url)
    try:
        with alone():
            call_command("migrate", interactive=False, skip_checks=True)
            limit_idle_transactions()
        login = environment.admin_password, _unless_revoked(environment.admin_token)
        if all(login) and ensure_first_admin(*login):
            print(MADE_ADMIN)
        elif any(login) and not all(login):
            raise StackError("To make the first admin, set both SUPERAGENT_ADMIN_PASSWORD and SUPERAGENT_ADMIN_TOKEN.")
    except DatabaseError as error:
        raise StackError(f"PostgreSQL refused a migration: {str(error).splitlines()[0]}.") from error
    finally:
        connection.close_pool()  # type: ignore[attr-defined]
