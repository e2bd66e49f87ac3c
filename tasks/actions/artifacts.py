"""Files in Django's storage. Each is written before its row, so a row never points at nothing."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass

from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import transaction

from tasks.actions.leases import Lease, lock_leased
from tasks.cleaning import clean
from tasks.models import Artifact, Checkpoint


@dataclass(frozen=True)
class Content:
    kind: Artifact.Kind
    name: str
    data: bytes
    executable: bool = False


def _store(lease: Lease, data: bytes) -> str:
    # The name in storage is ours alone: a Task's own file names never reach a path.
    return default_storage.save(f"tasks/{lease.task_id}/{secrets.token_hex(12)}", ContentFile(data))


def replace(lease: Lease, contents: Iterable[Content]) -> None:
    """Make these the Task's artifacts, in place of those from an earlier try at finishing."""
    rows = [
        Artifact(
            task_id=lease.task_id,
            kind=content.kind,
            name=clean(content.name),
            file=_store(lease, content.data),
            size=len(content.data),
            executable=content.executable,
        )
        for content in contents
    ]
    with transaction.atomic():
        earlier = lock_leased(lease).artifacts.all()
        outdated = list(earlier.values_list("file", flat=True))
        earlier.delete()
        Artifact.objects.bulk_create(rows)
    for name in outdated:
        default_storage.delete(name)


def add_checkpoint(lease: Lease, step: int, tree: str, pack: bytes) -> Checkpoint:
    name = _store(lease, pack)
    with transaction.atomic():
        return Checkpoint.objects.create(task=lock_leased(lease), step=step, tree=tree, pack=name, size=len(pack))
