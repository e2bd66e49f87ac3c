"""Restores a backup into an empty database."""

import zlib
from typing import IO
from zipfile import BadZipFile, ZipFile

from django.core.files import File
from django.core.files.storage import default_storage
from django.core.management import call_command
from django.db import connection, transaction
from django.db.migrations.loader import MigrationLoader
from psycopg import sql
from pydantic import ValidationError

from superagent.backups.archive import FILES, MANIFEST, TABLES, Manifest
from superagent.processes.migrate import migration_lock
from superagent.stack.errors import StackError
from tasks import vault
from tasks.actions.governance import backup_restore
from tasks.actions.governance.watches import SCAN
from tasks.actions.people.api_tokens import FIRST_ADMIN
from tasks.actors import INSTALLER
from tasks.errors import Invalid

# Rows that mean that the database is in use, excluding what `migrate`, a login and an idle stack write.
# This is SQL because the tables may be from another version.
_DATA = {
    "tasks_task": sql.SQL("true"),
    "tasks_event": sql.SQL("true"),
    "auth_user": sql.SQL("username <> {}").format(FIRST_ADMIN),
    "tasks_auditentry": sql.SQL("actor NOT IN ({}, {}) AND action !~ '^login'").format(INSTALLER.name, SCAN.name),
}
_SEQUENCES = "SELECT name, pg_get_serial_sequence(quote_ident(%s), name) FROM unnest(%s::text[]) name"


def restore(source: IO[bytes], *, needs_key: bool) -> Manifest:
    """Restore the files, then the rows in one transaction, so that an interrupted restore can be run again."""
    archive, manifest = _read(source)
    if needs_key:
        _require_key(manifest)
    with migration_lock():
        _require_no_data()
        for app, migration in manifest.migrations.items():
            call_command("migrate", app, migration, interactive=False, skip_checks=True, verbosity=0)
        _put_files(archive)
        with transaction.atomic(), connection.wrap_database_errors:
            _put_rows(archive, manifest)
            backup_restore.pause_after_restore()
        call_command("migrate", interactive=False, skip_checks=True, verbosity=0)
    backup_restore.record_restore(manifest.made_at)
    return manifest


def _read(source: IO[bytes]) -> tuple[ZipFile, Manifest]:
    try:
        archive = ZipFile(source)
        manifest = Manifest.model_validate_json(archive.read(MANIFEST))
        if archive.testzip() or {TABLES + table.name for table in manifest.tables} - set(archive.namelist()):
            raise BadZipFile
    except (BadZipFile, KeyError, EOFError, ValidationError, zlib.error):
        raise StackError("That file is damaged, or was not made by `superagent backup`.") from None
    if manifest.migrations.items() - MigrationLoader(None).graph.nodes.keys():
        raise StackError("That backup was made by a later version of superagent: restore it with that version.")
    return archive, manifest


def _require_key(manifest: Manifest) -> None:
    try:
        vault.unseal(manifest.key_check)
    except Invalid:
        raise StackError(
            "Restoring needs the secret key of the install that made this backup: set SUPERAGENT_SECRET_KEY to it "
            "(a local stack has it in its secrets.json), or if it is lost, add --without-key."
        ) from None


def _require_no_data() -> None:
    present = connection.introspection.table_names()
    for table, condition in _DATA.items():
        query = sql.SQL("SELECT FROM {} WHERE {} LIMIT 1").format(sql.Identifier(table), condition)
        with connection.cursor() as cursor:
            if table in present and cursor.execute(query).rowcount:
                raise StackError(
                    "This database already has data, and a restore overwrites none: "
                    "use a new database, or for the local stack a new SUPERAGENT_HOME."
                )


def _put_files(archive: ZipFile) -> None:
    for member in archive.infolist():
        if not member.filename.startswith(FILES) or member.is_dir():
            continue
        name = member.filename.removeprefix(FILES)
        # Names are never reused, so an existing file of full size is the same file.
        if default_storage.exists(name):
            if default_storage.size(name) >= member.file_size:
                continue
            default_storage.delete(name)
        with archive.open(member) as content:
            file = File(content)
            file.size = member.file_size
            default_storage.save(name, file)


def _put_rows(archive: ZipFile, manifest: Manifest) -> None:
    cursor = connection.connection.cursor()

    def on_each(statement: str) -> None:
        for table in manifest.tables:
            cursor.execute(sql.SQL(statement).format(sql.Identifier(table.name)))

    cursor.execute("SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0")
    on_each("LOCK TABLE {}")
    _require_no_data()
    # The triggers would refuse to delete history, and would overwrite fields of the restored audit entries.
    on_each("ALTER TABLE {} DISABLE TRIGGER USER")
    on_each("DELETE FROM {}")
    for table in manifest.tables:
        with archive.open(TABLES + table.name) as member, cursor.copy(table.copy_statement("FROM STDIN")) as rows:
            while block := member.read(1 << 20):
                rows.write(block)
        for column, sequence in cursor.execute(_SEQUENCES, [table.name, table.columns]).fetchall():
            if sequence:
                names = sql.Identifier(column), sql.Identifier(table.name)
                cursor.execute(sql.SQL("SELECT setval({}, max({})) FROM {}").format(sequence, *names))
    cursor.execute("SET CONSTRAINTS ALL IMMEDIATE")
    on_each("ALTER TABLE {} ENABLE TRIGGER USER")
    on_each("ANALYZE {}")
