"""All that a Worker knows while it holds one Task. None of it outlives the lease, as all of it is in the record."""

from collections.abc import Sequence

from django.db import OperationalError, connection

from tasks.actions import inbox, steps
from tasks.actions.steps import Entry, Spend, Stored
from tasks.models import Project, Role
from workers.context.history import History
from workers.leases import Hold
from workers.workspace import Workspace


class Worker:
    def __init__(self, hold: Hold) -> None:
        self.hold, self.lease, self.task = hold, hold.lease, hold.task
        self.history = History(steps.history(self.task.id) if self.task.last_step else [])
        self.workspace = Workspace(hold, self.history)
        self._has_mail = True

    def store(self, entries: Sequence[Entry], spend: Spend = steps.NOTHING) -> None:
        try:
            stored = steps.append(self.lease, self.history.length, entries, spend)
        except OperationalError:
            if connection.in_atomic_block:
                raise
            # A reply has been paid for, so it is worth a new connection. Step numbers make a repeat harmless.
            connection.close()
            stored = steps.append(self.lease, self.history.length, entries, spend)
        if spend.model_calls:
            self.hold.acquit()
        self.task.model_calls += spend.model_calls
        self.task.prompt_tokens += spend.prompt_tokens
        self.task.completion_tokens += spend.completion_tokens
        self._absorb(stored)

    def read_inbox(self) -> None:
        if self._has_mail and (stored := inbox.take(self.lease)):
            self._absorb(stored)

    def expect_mail(self) -> None:
        self._has_mail = True

    def _absorb(self, stored: Stored) -> None:
        self.history.extend(stored.entries)
        self._has_mail = stored.has_mail
        if stored.configured_at != (self.task.role.updated_at, self.task.project.updated_at):
            self.task.role = Role.objects.get(id=self.task.role_id)
            self.task.project = Project.objects.get(id=self.task.project_id)
