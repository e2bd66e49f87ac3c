"""`superagent backup` and `restore`."""

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import click

from superagent.processes import set_up
from superagent.stack import connections, postgres
from superagent.stack.errors import AlreadyRunning, StackError
from superagent.stack.home import Home
from superagent.stack.status import running
from superagent.stack.supervisor import supervising
from superagent.step_display import count


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True))
def backup(file: str) -> None:
    """Back up the database and the stored files to FILE, a new zip file, or to stdout with `-`.

    Tasks may run meanwhile. It backs up DATABASE_URL if that is set, and otherwise the local stack, running or not.
    """
    home = Home()
    is_served = bool(os.environ.get("DATABASE_URL") or running(home))
    if not is_served and home.postgres_version() is None:
        raise StackError(f"There is no local stack in {home.path}; for a deployment, set DATABASE_URL.")
    with _new_file(file) as target, _database(home, start_server=not is_served):
        from superagent.backups.saving import save

        manifest, missing = save(target)
    if missing:
        click.echo(f"Warning: the storage lacks {count(len(missing), 'file')}, such as {missing[0]}.", err=True)
    click.echo(f"Saved {manifest}.", err=True)
    where = "SUPERAGENT_SECRET_KEY" if _has_other_key(home) else f"`secret_key` in {home.secrets_file}"
    click.echo(f"Restoring needs the secret key, which is not in the backup: keep {where} safe too.", err=True)


@click.command()
@click.argument("file", type=click.File("rb"))
@click.option("--without-key", is_flag=True, help="Restore without the secret key. Stored credentials are lost.")
def restore(file: IO[bytes], without_key: bool) -> None:
    """Restore a backup from FILE, or from stdin with `-`, into an empty database, and leave everything paused.

    It needs the SUPERAGENT_SECRET_KEY with which the backup was made. It fills DATABASE_URL if that is set, and
    otherwise the local stack, which must be stopped.
    """
    home, is_local = Home(), not os.environ.get("DATABASE_URL")
    with _seekable(file) as source, _database(home, start_server=is_local):
        from superagent.backups import restoring

        manifest = restoring.restore(source, needs_key=not without_key)
        if is_local:
            _prepare_home(home)
    click.echo(f"Restored {manifest}.")
    if without_key:
        click.echo("Apply the channels' and models' credentials again, as they need the old secret key.")
    click.echo("Everything is paused. Start the stack, and once the old one has stopped, run `superagent resume`.")


def _has_other_key(home: Home) -> bool:
    given = os.environ.get("SUPERAGENT_SECRET_KEY")
    return bool(given) and not (home.secrets_file.exists() and home.secrets().secret_key == given)


def _prepare_home(home: Home) -> None:
    if _has_other_key(home):
        home.update_secrets(secret_key=os.environ["SUPERAGENT_SECRET_KEY"])
        click.echo(f"The secret key is now in {home.secrets_file}.")
    # Existing workspaces may be newer than the restored Steps, so they must not be reused.
    if any(home.executor.iterdir()):
        click.echo(f"Earlier workspaces are now in {home.executor.rename(f'{home.executor}-{time.time():.0f}')}.")


@contextmanager
def _database(home: Home, *, start_server: bool) -> Iterator[None]:
    """Set up Django. With `start_server`, first start the stopped local stack's PostgreSQL."""
    with ExitStack() as stack:
        if start_server:
            try:
                supervisor = stack.enter_context(supervising(home))
            except AlreadyRunning:
                raise StackError(f"The local stack in {home.path} is in use: stop it first.") from None
            os.environ["DATABASE_URL"] = postgres.start(supervisor)
        if not os.environ.get("SUPERAGENT_SECRET_KEY") and home.secrets_file.exists():
            os.environ["SUPERAGENT_SECRET_KEY"] = home.secrets().secret_key
        set_up("database_url", "secret_key")
        from django.db import DatabaseError, connection

        from superagent.environment import Environment
        from tasks.errors import StorageAway

        connections.check_database(Environment.load().database_url)
        stack.callback(connection.close_pool)  # type: ignore[attr-defined]
        stack.callback(connection.close)
        try:
            yield
        except StorageAway as error:
            raise StackError(str(error)) from error
        except DatabaseError as error:
            raise StackError(f"PostgreSQL refused: {str(error).splitlines()[0]}.") from error


@contextmanager
def _new_file(name: str) -> Iterator[IO[bytes]]:
    """Open a temporary file that only its owner can read, and rename it to `name` once it is complete."""
    if name == "-":
        if sys.stdout.isatty():
            raise StackError("A backup is a binary file: send stdout to a file or a pipe.")
        yield sys.stdout.buffer
        return
    path = Path(name).absolute()
    if path.exists():
        raise StackError(f"{path} exists, and a backup overwrites nothing: choose another name.")
    if not path.parent.is_dir():
        raise StackError(f"There is no folder {path.parent}.")
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", delete=False) as draft:
        try:
            yield draft
            draft.flush()
            os.fsync(draft.fileno())
            Path(draft.name).rename(path)
        finally:
            Path(draft.name).unlink(missing_ok=True)


@contextmanager
def _seekable(file: IO[bytes]) -> Iterator[IO[bytes]]:
    if file.seekable():
        yield file
        return
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(file, copy)
        yield copy
