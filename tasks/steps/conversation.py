"""The Steps that make up the conversation with the model."""

import json
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Any

from tasks.steps.base import Image, StepData


@dataclass(frozen=True)
class BriefStep(StepData):
    """The first message: the goal, and what is known of the workspace. `files` are the paths of attachments.

    A Task that `inherits_files` starts from `start_tree`, or from its checkpoints, and not from `base_tree`.
    """

    KIND = "brief"
    text: str = ""
    files: Sequence[str] = ()
    base_commit: str = ""
    base_tree: str = ""
    start_tree: str = ""
    inherits_files: bool = False


@dataclass(frozen=True)
class Call:
    """A tool call. `id` is unique in the Task. With a `flaw`, the tool does not run, and the model is told that."""

    id: str
    name: str
    arguments: dict[str, Any]
    flaw: str = ""
    provider_id: str = ""  # The model's own id for it, if that is usable.

    @cached_property
    def json(self) -> str:
        return json.dumps(self.arguments, sort_keys=True, ensure_ascii=False)  # jsonb reorders keys.


@dataclass(frozen=True)
class Usage:
    """What a model call used. `cost` is in US dollars, and null if the price is unknown."""

    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_tokens: int = 0  # The part of prompt_tokens that was read from the provider's cache.
    cache_write_tokens: int = 0  # The part that was written to it.
    cost: Decimal | None = None

    @classmethod
    def reported(cls, *counts: Any) -> "Usage":
        """From a server's own counts, any of which may be null."""
        prompt, completion, cached, written = (max(0, int(count or 0)) for count in counts)
        return cls(prompt, completion, cached, written)

    def plain(self) -> dict[str, Any]:
        return vars(self) | {"cost": None if self.cost is None else float(self.cost)}


@dataclass(frozen=True)
class ReplyStep(StepData):
    """A model's reply. With a `flaw` (empty, markup, cut, paused or refused), the text is not an answer.

    `reasoning` and `warning` are for people. `author` names the model with its server.
    """

    KIND = "reply"
    text: str = ""
    reasoning: str = ""
    calls: list[Call] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    flaw: str = ""
    warning: str = ""
    author: str = ""
    # The whole turn as its provider sent it, which only that model gets back. JSON text, as jsonb would reorder keys.
    turn: str = ""
    model: str = ""

    def stored(self) -> dict[str, Any]:
        """In a rolling upgrade the last release reads it too, and fails on a call with a key that it does not know."""
        data = super().stored()
        ids = [call.pop("provider_id") for call in data["calls"]]
        return data | ({"provider_ids": ids} if any(ids) else {})

    @property
    def words(self) -> str:
        return "\n".join([self.text, *(json.dumps(call.arguments, ensure_ascii=False) for call in self.calls)])


@dataclass(frozen=True)
class ResultStep(StepData):
    """A tool's result. `call_id` is null if the reply had no call, and `risk` is null if the gate refused the call.

    `error` is null, input, tool, environment or permission. `text` is for the model, and `data` for programs.
    """

    KIND = "result"
    call_id: str | None = None
    tool: str = ""
    risk: str | None = None
    error: str | None = None
    text: str = ""
    # A plug-in may put anything here. The properties read the keys that the platform acts on.
    data: dict[str, Any] = field(default_factory=dict)

    def stored(self) -> dict[str, Any]:
        return vars(self) | {"data": json.loads(json.dumps(self.data, default=str))}

    @property
    def images(self) -> list[Image]:
        return [Image(**image) for image in self.data.get("images", ())]

    @property
    def lasting_note(self) -> str:
        """Text that no fold may drop, such as a plan."""
        return self.data.get("keep", "")

    @property
    def instructions(self) -> list[tuple[str, str]]:
        """The path and text of each AGENTS.md or CLAUDE.md that applies to its file, outermost first."""
        return self.data.get("instructions", [])

    @property
    def untrusted(self) -> bool:
        """Whether it holds what someone outside the team wrote."""
        return bool(self.data.get("untrusted"))

    @property
    def restored(self) -> bool:
        """Whether it tells the model that the workspace was restored from a checkpoint."""
        return bool(self.data.get("restored"))

    @property
    def may_change_files(self) -> bool:
        return self.risk == "write" and bool(self.data.get("files", True))

    @property
    def ignored_paths(self) -> list[str]:
        """The files and folders that the model was told git ignores."""
        return self.data.get("ignored", [])

    @property
    def failed_checks(self) -> bool:
        return self.data.get("checks") == "failed"

    @property
    def failed(self) -> bool:
        return bool(self.error or self.data.get("exit_code") or self.failed_checks)

    @property
    def ran_command(self) -> bool:
        return "exit_code" in self.data

    @property
    def started_command(self) -> bool:
        """Whether its command still runs. A message then tells how it ended."""
        return bool(self.data.get("started"))

    @property
    def source(self) -> str:
        return self.data.get("url") or self.data.get("path") or self.tool


@dataclass(frozen=True)
class EndedChild:
    id: str
    state: str
    summary: str = ""
    task: str | None = None


@dataclass(frozen=True)
class MessageStep(StepData):
    """A message from the Task's inbox. `kind` is person, bot, command, children, nudge, resumed, promoted or merged."""

    KIND = "message"
    kind: str = ""
    sender: str = ""
    text: str = ""
    _: KW_ONLY
    # From a person or a bot.
    subject: str | None = None
    files: Sequence[str] | None = None
    # The tool whose call the person approved with these words.
    approved: str | None = None
    # When a Command has ended.
    call_id: str | None = None
    command: str | None = None
    exit_code: int | None = None
    output: str | None = None
    stopped: str | None = None
    seconds: float | None = None
    # When children have ended. `held_up` wait for one that `failed`, and `over` says that none is still at work.
    ended: Sequence[EndedChild] | None = None
    failed: Sequence[str] | None = None
    held_up: Sequence[str] | None = None
    over: bool | None = None

    def stored(self) -> dict[str, Any]:
        return super().stored() | ({"exit_code": self.exit_code} if self.call_id else {})

    @property
    def words(self) -> str:
        return self.text or self.output or "\n".join(child.summary for child in self.ended or ())


@dataclass(frozen=True)
class NoteStep(StepData):
    """The platform tells the model `text`, or records something about it, for a `cause`.

    window: a refusal showed the `window` of a `model`. refused_reasoning, refused_images: the server refused those for
    a `reason`, and they were dropped. attached_images: the `images` that people sent. merged: the children's files were
    merged into `tree`, with any `conflicts`, and their `checks` now apply. red_base: checks fail on the base.
    externals: its base has submodules or LFS files, and `reason` names any that are missing.
    refused_tools: the server refused a tool's schema for a `reason`, so added tools are now found by search.
    restored: the workspace was restored, and no result has said so.
    Others: a reply could not be used.
    """

    KIND = "note"
    cause: str = ""
    text: str = ""
    _: KW_ONLY
    model: str = ""
    window: int = 0
    reason: str = ""
    images: Sequence[Image] | None = None
    tree: str = ""
    conflicts: Sequence[str] | None = None
    checks: Sequence[str] | None = None
