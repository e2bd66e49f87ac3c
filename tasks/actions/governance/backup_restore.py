"""A record that comes from a backup knows nothing of what happened after it."""

from datetime import datetime

from django.db.models.functions import Now

from tasks.actions import audit
from tasks.actors import INSTALLER
from tasks.models import Effect, Platform


def pause_after_restore() -> None:
    """Pause everything, and make each open Effect look before it acts. The tables may be an earlier version's."""
    Platform.objects.update(paused_by=INSTALLER.name, pause_reason="It was restored from a backup.", paused_at=Now())
    Effect.objects.filter(state=Effect.State.PENDING).update(unclear=True)


def record_restore(made_at: datetime) -> None:
    audit.record("record.restored", actor=INSTALLER, as_of=made_at.isoformat())
