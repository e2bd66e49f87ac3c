from tasks.models.approvals import Approval
from tasks.models.artifacts import Artifact, Checkpoint
from tasks.models.audit import AuditEntry
from tasks.models.channels import Account, Channel, LinkCode
from tasks.models.commands import Command, Executor, Isolation
from tasks.models.events import API, Attachment, Event, Subscription, Verdict
from tasks.models.inbox import Message
from tasks.models.outbox import PUSH, SAY, Effect, Notice
from tasks.models.people import ApiToken
from tasks.models.projects import DEFAULT_PROJECT, Autonomy, Project
from tasks.models.pulls import PullRequest
from tasks.models.roles import DEFAULT_ROLE, Permission, Role
from tasks.models.rules import Rule
from tasks.models.schedules import Schedule
from tasks.models.steps import Step
from tasks.models.tasks import Task
from tasks.models.threads import Alias, Thread

__all__ = [
    "API",
    "DEFAULT_PROJECT",
    "DEFAULT_ROLE",
    "PUSH",
    "SAY",
    "Account",
    "Alias",
    "ApiToken",
    "Approval",
    "Artifact",
    "Attachment",
    "AuditEntry",
    "Autonomy",
    "Channel",
    "Checkpoint",
    "Command",
    "Effect",
    "Event",
    "Executor",
    "Isolation",
    "LinkCode",
    "Message",
    "Notice",
    "Permission",
    "Project",
    "PullRequest",
    "Role",
    "Rule",
    "Schedule",
    "Step",
    "Subscription",
    "Task",
    "Thread",
    "Verdict",
]
