"""A migrated PostgreSQL cluster that tests copy, because migrating costs over ten seconds each time."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from dataclasses import asdict, replace
from pathlib import Path

import psycopg

from superagent.stack import ports, postgres
from superagent.stack.home import Home, cache_folder, write_private
from superagent.stack.locks import locked
from superagent.stack.supervisor import supervising

ROOT = Path(__file__).resolve().parents[1]
TEMPLATES = ROOT / ".pytest_cache" / "databases"
# The cluster has two equal databases: a stack's, and this one for tests that run in pytest's own process.
TEST_DATABASE = "test_superagent"
# Their rows follow from the migrations alone, and no test changes them.
_FIXED_TABLES = {"django_migrations", "django_content_type", "auth_permission"}


def copy_into(home: Home) -> None:
    """Give a new home the cluster. It has no default rows yet: each `migrate` adds those."""
    template = _template()
    home.create()
    secrets = replace(home.secrets(), postgres_password=template.secrets().postgres_password)
    write_private(home.secrets_file, json.dumps(asdict(secrets)))
    shutil.copytree(template.postgres, home.postgres)


def delete_rows(cursor) -> None:
    """Empty the tables in one transaction, with triggers off, since they protect the audit log.

    On tables this small, DELETE is many times faster than TRUNCATE, which makes each table's files anew.
    """
    cursor.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    deletes = [f'DELETE FROM "{table}"' for (table,) in cursor.fetchall() if table not in _FIXED_TABLES]
    cursor.execute("; ".join(["SET LOCAL session_replication_role = replica", *deletes]))


def _template() -> Home:
    sources = [Path(__file__), Path(postgres.__file__), ROOT / "uv.lock", *sorted(ROOT.glob("tasks/migrations/*.py"))]
    folder = TEMPLATES / hashlib.sha256(b"".join(file.read_bytes() for file in sources)).hexdigest()[:16]
    TEMPLATES.mkdir(parents=True, exist_ok=True)
    with locked(TEMPLATES / "lock"):
        if not (folder / "complete").exists():
            for outdated in filter(Path.is_dir, list(TEMPLATES.iterdir())):
                shutil.rmtree(outdated)
            _migrate(Home(folder))
            (folder / "complete").touch()
    return Home(folder)


def _migrate(home: Home) -> None:
    with supervising(home) as supervisor:
        port = next(ports.free_ports())
        supervisor.start(postgres.server(home, cache_folder(), port))
        supervisor.wait_for()
        url = postgres.url(home, port)
        command = [sys.executable, "-E", "-P", "-m", "superagent", "migrate"]
        subprocess.run(command, env=os.environ | {"DATABASE_URL": url}, check=True)
        with psycopg.connect(url, autocommit=True) as connection:
            delete_rows(connection.cursor())
            connection.execute(f"CREATE DATABASE {TEST_DATABASE} TEMPLATE {postgres.NAME}")
