"""`superagent rotate-key`: a new SUPERAGENT_SECRET_KEY, with nothing to enter again."""

import json
import os
import secrets
from dataclasses import asdict, replace

import click

from superagent.processes import set_up
from superagent.stack import connections, ports, postgres
from superagent.stack.errors import AlreadyRunning, StackError
from superagent.stack.home import Home, cache_folder, write_private
from superagent.stack.supervisor import supervising
from superagent.step_display import count


@click.command("rotate-key")
def rotate_key() -> None:
    """Encrypt the stored credentials under a new key.

    With SUPERAGENT_SECRET_KEY set, that is the new key, and SUPERAGENT_OLD_SECRET_KEYS holds the earlier ones.
    Otherwise the local stack, which must be stopped, gets a generated one.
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
        raise StackError("Stop the local stack first, as its processes hold the present key.") from None


def _rotate_local(home: Home) -> None:
    with supervising(home) as supervisor:
        if not os.environ.get("DATABASE_URL"):
            if home.postgres_version() is None:
                raise StackError(
                    "This home has no database of its own: set DATABASE_URL as you do for `superagent up`."
                )
            port = next(ports.free_ports())
            supervisor.start(postgres.server(home, cache_folder(), port))
            supervisor.wait_for()
            os.environ["DATABASE_URL"] = postgres.url(home, port)
        # On disk before any row uses it, so that a run which is cut short is finished by the next.
        next_key = home.path / "next-secret-key"
        if not next_key.exists():
            write_private(next_key, secrets.token_hex(32), durable=True)
        old = home.secrets()
        new = replace(old, secret_key=next_key.read_text())
        os.environ["SUPERAGENT_SECRET_KEY"] = new.secret_key
        os.environ["SUPERAGENT_OLD_SECRET_KEYS"] = (
            f"{old.secret_key},{os.environ.get('SUPERAGENT_OLD_SECRET_KEYS', '')}"
        )
        done = _reseal()
        write_private(home.secrets_file, json.dumps(asdict(new), indent=2), durable=True)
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
