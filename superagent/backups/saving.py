"""Makes a backup. Tasks may keep running meanwhile."""

import shutil
from collections.abc import Iterator
from typing import IO
from zipfile import ZIP_DEFLATED, ZipFile

from django.apps import apps
from django.core.files.storage import default_storage
from django.db import connection, models, transaction
from django.db.migrations.executor import MigrationExecutor
from django.utils import timezone

from superagent.backups.archive import FILES, MANIFEST, TABLES, Manifest, Table
from superagent.stack.errors import StackError
from tasks import vault
from tasks.models import Artifact


def save(target: IO[bytes]) -> tuple[Manifest, list[str]]:
    """Write a backup. Return its manifest, and the names of files that rows refer to but the storage lacks.

    The tables are one snapshot. A file is written before its row, so every file that the snapshot names is complete.
    """
    with ZipFile(target, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        with transaction.atomic():
            with connection.cursor() as cursor:
                cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
                cursor.execute("SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0")
            made_at, migrations = timezone.now(), _migrations()
            # Save unfinished Tasks' files first, because those Tasks may replace them at any moment.
            unfinished = set(Artifact.objects.filter(task__ended_at=None).values_list("file", flat=True))
            saved = {name for name in unfinished if _add_file(archive, name)}
            tables = [_add_table(archive, model) for model in apps.get_models(include_auto_created=True)]
            named = set(_named_files())
        saved |= {name for name in _stored_files("") if name not in saved and _add_file(archive, name)}
        manifest = Manifest(
            made_at=made_at, migrations=migrations, tables=tables, files=len(saved), key_check=vault.seal(MANIFEST)
        )
        archive.writestr(MANIFEST, manifest.model_dump_json(indent=1))
    if named and not named & saved:
        raise StackError("The storage has none of the database's files: run this with web's storage settings.")
    return manifest, sorted(named - saved)


def _migrations() -> dict[str, str]:
    executor = MigrationExecutor(connection)
    latest = executor.loader.graph.leaf_nodes()
    if (
        executor.migration_plan(latest)
        or executor.loader.applied_migrations.keys() - executor.loader.graph.nodes.keys()
    ):
        raise StackError("This database was migrated by another version of superagent: back it up with that version.")
    return dict(latest)


def _add_table(archive: ZipFile, model: type[models.Model]) -> Table:
    fields = [field for field in model._meta.local_concrete_fields if not field.generated]
    table = Table(name=model._meta.db_table, columns=[field.column for field in fields])
    with (
        archive.open(TABLES + table.name, "w", force_zip64=True) as member,
        connection.wrap_database_errors,
        connection.connection.cursor().copy(table.copy_statement("TO STDOUT")) as rows,
    ):
        for row in rows:
            member.write(row)
            table.rows += 1
    return table


def _add_file(archive: ZipFile, name: str) -> bool:
    try:
        stored = default_storage.open(name)
    except FileNotFoundError:
        return False
    with stored, archive.open(FILES + name, "w", force_zip64=True) as member:
        shutil.copyfileobj(stored, member)
    return True


def _named_files() -> Iterator[str]:
    for model in apps.get_models():
        for field in model._meta.fields:
            if isinstance(field, models.FileField):
                yield from filter(None, model._default_manager.values_list(field.name, flat=True))


def _stored_files(folder: str) -> Iterator[str]:
    """List every stored file, not only those in FileFields, because Steps and Effects also refer to files."""
    try:
        folders, files = default_storage.listdir(folder)
    except FileNotFoundError:
        return
    yield from (folder + name for name in files)
    for name in folders:
        yield from _stored_files(f"{folder}{name}/")
