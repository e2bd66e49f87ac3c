from tasks.actors import Actor
from tasks.cleaning import clean
from tasks.models import AuditEntry
from tasks.postgres.prepared import insert
from tasks.redaction import redact


def record(action: str, *, actor: Actor, task_id: str | None = None, **detail: object) -> None:
    insert(AuditEntry(task_id=task_id, actor=actor.name, action=action, detail=redact(clean(detail))))
