"""Render the Worker's system prompt, its first message, and the platform's notes to the model."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

from tasks.models import Artifact, Task
from tasks.models.roles import Network
from tasks.recall.visibility import RecallAccess
from tasks.steps import BriefStep
from tasks.text.redaction import hide_credentials
from tasks.text.templates import render, render_macro
from workers.context import background, instructions
from workers.context.window import NOTES
from workers.executor.inside.instructions import CHARACTERS
from workers.git import pull_templates
from workers.git.mirrors import Mirror
from workers.git.starts import Start
from workers.leases import ActiveLease

LISTED_FILES = 60


def say(macro: str, /, **arguments: object) -> str:
    return render_macro(NOTES, macro, **arguments)


def result_text(text: str, error: str | None, *, restored: bool) -> str:
    text = say("error", kind=error, text=text) if error else text
    return f"{say('restored')}\n\n{text}" if restored else text


@lru_cache(maxsize=64)
def system_prompt(instructions: str, network: Network, team: str = "") -> str:
    return render("prompts/worker.j2", instructions=instructions, network=network, team=team)


def system_text(task: Task, team: str) -> str:
    return system_prompt(hide_credentials(task.role.instructions), task.network, team)


def brief(
    active: ActiveLease,
    mirror: Mirror,
    access: RecallAccess,
    *,
    tree: str,
    conflicts: Sequence[str],
    forge_readers: Literal["none", "same", "wider"],
    compact: bool,
) -> BriefStep:
    """Build the first Step: the goal in the asker's own words, then what is known of the workspace.

    `access` limits what it may recall. `forge_readers` compares who reads its pull request with its audience.
    `tree` and `conflicts` describe the files that a child inherits.
    """
    task = active.task
    start = Start()
    if task.repo:
        start = mirror.start(task.base_commit or mirror.resolve(task.base))
        active.update(base_commit=start.commit)
    inherits_files = bool(tree) or (task.follows_id is not None and task.checkpoints.exists())
    templates = pull_templates.find(start.files) if forge_readers != "none" else []
    text = render(
        "prompts/brief_compact.j2" if compact else "prompts/brief.j2",
        goal=task.goal,
        background=task.background,
        asked=task.asked or bool(task.parent_id),
        input=task.input,
        schemas=[schema for schema in (task.role.output, task.output_schema) if schema],
        conflicts=conflicts,
        on_forge=forge_readers != "none",
        templates=templates,
        template=pull_templates.read(mirror, start.commit, templates[0]) if templates else "",
        private=forge_readers == "wider",
        speculative=task.speculative,
        inherits_files=inherits_files,
        commit=start.commit,
        base="" if task.follows_id else task.base,
        is_patched=bool(tree) and not task.parent_id,
        files=start.files if len(start.files) <= LISTED_FILES else _top_level(start.files)[:LISTED_FILES],
        repositories=task.project.all_repositories if task.project.repositories and not task.parent_id else [],
        own_repository=task.repository.name,
        checks=task.all_checks,
        setup=hide_credentials(task.setup_command),
        services=[service["command"] for service in task.project.services],
        known=None if compact else background.collect(task, access),
        skills=start.skills,
        instructions=instructions.at_root(mirror, start.commit) if start.commit else {},
        most_characters=CHARACTERS,
        nested_instructions=instructions.in_folders(start.files),
    )
    attached = task.artifacts.filter(kind=Artifact.Kind.ATTACHMENT).values_list("name", flat=True)
    files = [path for path in attached if path in task.background] if ".attachments/" in task.background else []
    return BriefStep(text, files, start.commit, start.tree, start_tree=tree, inherits_files=inherits_files)


def _top_level(files: list[str]) -> list[str]:
    return list(dict.fromkeys("".join(path.partition("/")[:2]) for path in files))
