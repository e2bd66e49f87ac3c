"""Record the tools that MCP servers list, and the calls that must not be sent twice."""

from typing import Any

from django.db import transaction
from django.db.models.functions import Now

from tasks.actions import audit
from tasks.actions.execution.task_leases import Lease, lock_leased
from tasks.actions.governance import platform
from tasks.actors import WORKER, Actor
from tasks.models import AuditEntry, ToolServer
from tasks.text.cleaning import clean
from tasks.text.redaction import hide_credentials, redact

_SENT = "tool.sent"


@transaction.atomic
def store_listing(server: ToolServer, listing: list[dict[str, Any]], *, actor: Actor) -> None:
    _store(server, "toolserver.listed", actor, listing=hide_credentials(clean(listing)), error="")


@transaction.atomic
def store_failure(server: ToolServer, error: str, *, actor: Actor) -> None:
    """Record why the server listed no tools. An earlier listing is kept."""
    _store(server, "toolserver.failed", actor, error=redact(clean(error)))


def _store(server: ToolServer, action: str, actor: Actor, **fields: Any) -> None:
    # If its settings changed meanwhile, this answer came from another server.
    if ToolServer.objects.filter(id=server.id, updated_at=server.updated_at).update(asked_at=Now(), **fields):
        tools = [tool["name"] for tool in fields.get("listing", ())]
        audit.record(action, actor=actor, name=server.name, tools=tools, error=fields["error"])
        platform.restamp()


@transaction.atomic
def note_sending(lease: Lease, tool: str, call: str) -> None:
    lock_leased(lease)
    audit.record(_SENT, actor=WORKER, task_id=lease.task_id, tool=tool, call_id=call)


def was_sent(task_id: str, call: str) -> bool:
    return AuditEntry.objects.filter(task_id=task_id, action=_SENT, detail__call_id=call).exists()
