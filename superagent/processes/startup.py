"""Checks that a process runs before it starts to serve."""

import logging
import secrets
import time

from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import OperationalError, connection
from django.db.migrations.executor import MigrationExecutor

from superagent.environment import Environment
from superagent.stack.errors import StackError
from tasks.errors import StorageAway

logger = logging.getLogger(__name__)


def wait_for_migrations() -> None:
    """Wait for `migrate`. A rollout starts it together with the new processes, and the old ones serve meanwhile."""
    said = ""
    while reason := _waiting_for():
        if reason != said:
            logger.warning("Waiting for %s", reason)
        said = reason
        time.sleep(1)
    connection.close_pool()  # type: ignore[attr-defined]  # gunicorn is about to fork


def _waiting_for() -> str:
    from tasks.models import Platform

    try:
        executor = MigrationExecutor(connection)
        # On a new database, the built-in rows come a moment after the last migration.
        is_ready = not executor.migration_plan(executor.loader.graph.leaf_nodes()) and Platform.objects.exists()
        return "" if is_ready else "`superagent migrate`"
    except OperationalError as error:
        return f"the database in DATABASE_URL: {error}"


def require_model() -> None:
    from tasks import policy
    from workers import llm
    from workers.llm import model_calls

    try:
        model_calls.model_for(policy.current(), "worker")
    except llm.ModelError as error:
        raise StackError(str(error)) from None


def require_bucket() -> None:
    """If a bucket is configured, check that a file can be saved, read and deleted there."""
    if not Environment().storage_url:
        return
    try:
        name = default_storage.save(f"trials/{secrets.token_hex(12)}", ContentFile(b"trial"))
        default_storage.open(name).close()
        default_storage.delete(name)
    except StorageAway as error:
        raise StackError(str(error)) from None
