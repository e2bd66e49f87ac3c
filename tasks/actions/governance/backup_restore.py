"""Make a restored database safe to start. It has no record of what happened after its backup was made."""

from datetime import datetime

from django.db.models.functions import Now

from tasks.actions import audit
from tasks.actors import INSTALLER
from tasks.models import Effect, Platform


def pause_after_restore() -> None:
    """Pause everything, and mark pending Effects as possibly sent. The tables may be from an earlier version."""
    Platform.objects.update(paused_by=INSTALLER.name, pause_reason="It was restored from a backup.", paused_at=Now())
    Effect.objects.filter(state=Effect.State.PENDING).update(unclear=True)


def record_restore(made_at: datetime) -> None:
    audit.record("record.restored", actor=INSTALLER, as_of=made_at.isoformat())
