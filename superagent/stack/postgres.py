"""The local stack's PostgreSQL server."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil

from superagent.stack import ports, programs
from superagent.stack.child import Child
from superagent.stack.errors import StackError
from superagent.stack.home import Home, cache_folder, write_private
from superagent.stack.ports import HOST
from superagent.stack.supervisor import Supervisor

NAME = "superagent"  # The name of both the user and the database.
NOBODY = 65534
ENVIRONMENT = {"PATH": os.defpath, "LC_ALL": "C"}

# PostgreSQL refuses to run as root, and an ordinary user could not reach a home or programs under /root.
# Each wrapper runs it under another uid with root's access to files. The number is the uid that must own the data.
ROOT_WRAPPERS = [
    ("unshare --user --map-user=1000 --map-group=1000", 0),
    # Most containers forbid user namespaces.
    (
        f"setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups --securebits=+no_setuid_fixup"
        " --inh-caps=+dac_override --ambient-caps=+dac_override",
        NOBODY,
    ),
]


def url(home: Home, port: int) -> str:
    return f"postgresql://{NAME}:{home.secrets().postgres_password}@{HOST}:{port}/{NAME}"


def start(supervisor: Supervisor) -> str:
    """Start only the home's PostgreSQL, wait until it is ready, and return its URL."""
    port = next(ports.free_ports())
    supervisor.start(server(supervisor.home, cache_folder(), port))
    supervisor.wait_for()
    return url(supervisor.home, port)


def server(home: Home, cache: Path, port: int) -> Child:
    """Describe the server, after making its data folder if there is none."""
    folder = programs.postgres(cache, home.postgres_version())
    wrapper, owner = _root_wrapper()
    if not home.postgres.exists():
        _initialise(home, folder, wrapper, owner)
    _chown(home.postgres, owner)
    options = {
        "listen_addresses": HOST,
        "port": port,
        "unix_socket_directories": "",  # A socket's path is limited to about 100 bytes, and the home's may be longer.
        "timezone": "UTC",
        "log_checkpoints": "off",
    }
    return Child(
        "postgres",
        home,
        [*wrapper, folder / "postgres", "-D", home.postgres, *(f"--{name}={to}" for name, to in options.items())],
        ENVIRONMENT,
        probe=lambda: _lock_file(home)[7:8] == ["ready"],
        before_start=lambda: _remove_stale_lock_file(home),
        stop_signal=signal.SIGINT,  # SIGTERM would wait for every client to disconnect.
        stops_last=True,
    )


def _initialise(home: Home, folder: Path, wrapper: list[str], owner: int) -> None:
    # Build it in a temporary folder and rename that, so that an interrupted start leaves no partial database.
    for abandoned in home.run.glob("postgres-*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    draft = home.run / f"postgres-{os.getpid()}"
    draft.mkdir(mode=0o700)
    _chown(draft, owner)
    password_file = home.run / "postgres.password"
    write_private(password_file, home.secrets().postgres_password)

    def run(program: str, *arguments: str, sql: str = "") -> None:
        done = subprocess.run(
            [*wrapper, folder / program, *arguments],
            input=sql.encode(),
            env={**ENVIRONMENT, "PGDATA": str(draft)},
            cwd=home.run,
            capture_output=True,
        )
        if done.returncode:
            reason = " ".join(done.stderr.decode(errors="replace").split())[:300]
            raise StackError(f"Could not make a database in {home.path} ({reason}): fix that, or set DATABASE_URL.")

    locale = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"
    login = (f"--username={NAME}", f"--pwfile={password_file}", "--auth=scram-sha-256")
    run("initdb", *login, "--encoding=UTF8", f"--locale={locale}")
    run("postgres", "--single", "postgres", sql=f"CREATE DATABASE {NAME}\n")
    password_file.unlink()
    draft.rename(home.postgres)


def _root_wrapper() -> tuple[list[str], int]:
    if os.geteuid() != 0:
        return [], os.geteuid()
    for command, owner in ROOT_WRAPPERS:
        name, *options = command.split()
        program = shutil.which(name)
        if program and subprocess.run([program, *options, "true"], capture_output=True).returncode == 0:
            return [program, *options], owner
    raise StackError(
        "PostgreSQL does not run as root, and neither unshare nor setpriv works here: "
        "start the stack as an ordinary user, or set DATABASE_URL."
    )


def _chown(folder: Path, owner: int) -> None:
    if folder.stat().st_uid != owner:
        for path in (*folder.rglob("*"), folder):
            os.chown(path, owner, owner, follow_symlinks=False)


def _lock_file(home: Home) -> list[str]:
    """Read postmaster.pid. As for pg_ctl, the first line is the server's pid and the eighth is its state."""
    try:
        return [line.strip() for line in (home.postgres / "postmaster.pid").read_text(errors="replace").splitlines()]
    except FileNotFoundError:
        return []


def _remove_stale_lock_file(home: Home) -> None:
    """Remove a dead server's postmaster.pid. PostgreSQL would mistake any process with that pid for a server."""
    with contextlib.suppress(IndexError, ValueError, psutil.Error):
        if Path(psutil.Process(int(_lock_file(home)[0])).cwd()) == home.postgres:
            return
    (home.postgres / "postmaster.pid").unlink(missing_ok=True)
