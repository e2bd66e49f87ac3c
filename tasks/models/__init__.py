from tasks.models.approvals import Approval
from tasks.models.artifacts import Artifact, Checkpoint
from tasks.models.audit import AuditEntry
from tasks.models.commands import Command, Executor, Isolation
from tasks.models.events import API, Event, Subscription, Verdict
from tasks.models.inbox import Message
from tasks.models.outbox import SAY, Effect, Notice
from tasks.models.people import ApiToken
from tasks.models.projects import DEFAULT_PROJECT, Autonomy, Project
from tasks.models.roles import DEFAULT_ROLE, Permission, Role
from tasks.models.rules import Rule
from tasks.models.steps import Step
from tasks.models.tasks import Task
from tasks.models.threads import Alias, Thread

__all__ = [
    "API",
    "DEFAULT_PROJECT",
    "DEFAULT_ROLE",
    "SAY",
    "Alias",
    "ApiToken",
    "Approval",
    "Artifact",
    "AuditEntry",
    "Autonomy",
    "Checkpoint",
    "Command",
    "Effect",
    "Event",
    "Executor",
    "Isolation",
    "Message",
    "Notice",
    "Permission",
    "Project",
    "Role",
    "Rule",
    "Step",
    "Subscription",
    "Task",
    "Thread",
    "Verdict",
]
