from tasks.models.artifacts import Artifact, Checkpoint
from tasks.models.audit import AuditEntry
from tasks.models.commands import Command, Executor, Isolation
from tasks.models.inbox import Message
from tasks.models.people import ApiToken
from tasks.models.projects import DEFAULT_PROJECT, Project
from tasks.models.roles import DEFAULT_ROLE, Permission, Role
from tasks.models.steps import Step
from tasks.models.tasks import Task
from tasks.models.threads import Thread

__all__ = [
    "DEFAULT_PROJECT",
    "DEFAULT_ROLE",
    "ApiToken",
    "Artifact",
    "AuditEntry",
    "Checkpoint",
    "Command",
    "Executor",
    "Isolation",
    "Message",
    "Permission",
    "Project",
    "Role",
    "Step",
    "Task",
    "Thread",
]
