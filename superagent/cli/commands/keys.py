"""`superagent rotate-key`: re-encrypts the stored credentials under a new SUPERAGENT_SECRET_KEY."""

import os
import secrets

import click

from superagent.processes import set_up
from superagent.stack import connections, postgres
from superagent.stack.errors import AlreadyRunning, StackError
from superagent.stack.home import Home, write_private
from superagent.stack.supervisor import supervising
from superagent.step_display import count


@click.command("rotate-key")
def rotate_key() -> None:
    """Encrypt the stored credentials under a new key.

    If SUPERAGENT_SECRET_KEY is set, it is the new key, and SUPERAGENT_OLD_SECRET_KEYS lists the earlier ones.
    Otherwise a key is generated for the local stack, which must be stopped.
    """
    if os.environ.get("SUPERAGENT_SECRET_KEY"):
        click.echo(f"{_reseal()} SUPERAGENT_OLD_SECRET_KEYS is no longer needed.")
        return
    home = Home()
    if not home.secrets_file.exists():
        raise StackError(f"There is no local stack in {home.path}; for a deployment, set SUPERAGENT_SECRET_KEY.")
    try:
        _rotate_local(home)
    except AlreadyRunning:
        raise StackError("Stop the local stack first, because its processes use the current key.") from None


def _rotate_local(home: Home) -> None:
    with supervising(home) as supervisor:
        if not os.environ.get("DATABASE_URL"):
            if home.postgres_version() is None:
                raise StackError(
                    "This home has no database of its own: set DATABASE_URL as you do for `superagent up`."
                )
            os.environ["DATABASE_URL"] = postgres.start(supervisor)
        # Save the key before any row uses it, so that the next run can finish an interrupted one.
        next_key = home.path / "next-secret-key"
        if not next_key.exists():
            write_private(next_key, secrets.token_hex(32), durable=True)
        old_keys = f"{home.secrets().secret_key},{os.environ.get('SUPERAGENT_OLD_SECRET_KEYS', '')}"
        os.environ.update(SUPERAGENT_SECRET_KEY=next_key.read_text(), SUPERAGENT_OLD_SECRET_KEYS=old_keys)
        done = _reseal()
        home.update_secrets(secret_key=next_key.read_text())
        next_key.unlink()
    click.echo(f"{done} The new key is in {home.secrets_file}.")


def _reseal() -> str:
    set_up("database_url")
    from django.db import connection

    from superagent.environment import Environment
    from tasks.actions.governance import key_rotation
    from tasks.actors import INSTALLER
    from tasks.errors import Refused

    connections.check_database(Environment.load().database_url)
    try:
        return f"Encrypted {count(key_rotation.reseal(actor=INSTALLER), 'credential')} under the new key."
    except Refused as refusal:
        raise StackError(str(refusal)) from None
    finally:
        connection.close_pool()  # type: ignore[attr-defined]
