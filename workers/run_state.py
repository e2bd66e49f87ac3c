"""Work out the state of a Task's run from its Steps. It tells the Worker what to do next, also after a crash."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from tasks import steps
from tasks.models import Message
from tasks.states import WaitingFor
from workers.executor.inside.git import EMPTY_TREE


@dataclass
class Turn:
    """The model's latest usable reply."""

    step: int = 0
    # Its calls that have no result yet, or its text if it had no calls and that has not been acted on.
    unanswered: list[steps.Call] = field(default_factory=list)
    words: str = ""
    has_failure: bool = False
    # One of its results says that the workspace was restored.
    has_restore: bool = False
    # Its next call may have reached an executor that did not answer.
    was_sent: bool = False
    # The latest text in any reply.
    last_said: str = ""

    @property
    def is_open(self) -> bool:
        return bool(self.unanswered or self.words)

    @property
    def next_call_key(self) -> str:
        """A name for the next call. A reply with no calls has one too."""
        return self.unanswered[0].id if self.unanswered else f"words_{self.step}"


@dataclass
class Files:
    base_tree: str = EMPTY_TREE
    base_step: int = 1
    # The base with the files that a child inherited, which are not its own change.
    start_tree: str = EMPTY_TREE
    before_pushing: dict[str, list[str] | None] = field(default_factory=dict)
    # If the base is an update from the target branch, the base before that; and the number of updates so far.
    updated_from: str = ""
    updates: int = 0
    # The latest Step after which the files may have changed.
    last_write: int = 0
    attachments: int = 0
    # The ignored paths that the model has been told are left out of its result.
    known_ignored: set[str] = field(default_factory=set)


@dataclass
class Children:
    exist: bool = False
    # All have ended, and their files are not merged yet.
    to_merge: bool = False
    # A child failed, a merge conflicted or a person spoke, so a workflow cannot go on without a model.
    need_model: bool = False
    # The Step and the tree of the latest merge, and the checks that came with the children's files.
    last_merge: tuple[int, str] = 0, ""
    checks: list[str] = field(default_factory=list)


@dataclass
class Tries:
    """Counts that have a limit. They start again when a person resumes the Task."""

    bad_replies: int = 0
    failed_finishes: int = 0
    seconds_without_model: float = 0


class RunState:
    def __init__(self, history: Iterable[steps.StepData] = ()) -> None:
        self.last_step = 0
        self.turn, self.files, self.children, self.tries = Turn(), Files(), Children(), Tries()
        # The latest runs of checks: by phase and tree, then by command.
        self._checks: dict[tuple[steps.Phase, str], dict[str, steps.CheckStep]] = {}
        # The tree of each result that was sent back for its checks, once the model has read that.
        self.sent_back: list[str] = []
        self._unread: list[str] = []
        self.reviews: dict[str, steps.CheckStep] = {}
        self.pull_request_merged = False
        # The model has read what someone outside the team wrote.
        self.read_untrusted = False
        self.extend(history)
        # An earlier lease may have sent this call to the executor before it died.
        self.inherited_call = self.turn.next_call_key if self.turn.is_open else None

    def checks(self, phase: steps.Phase, tree: str) -> dict[str, steps.CheckStep]:
        return self._checks.setdefault((phase, tree), {})

    def extend(self, history: Iterable[steps.StepData]) -> None:
        files = self.files
        for step in history:
            self.last_step += 1
            match step:
                case steps.BriefStep():
                    files.base_tree, files.start_tree = step.base_tree, step.start_tree or step.base_tree
                    files.last_write = self.last_step if step.inherits_files else 0
                    files.attachments += len(step.files or ())
                case steps.BaseStep():
                    files.base_tree = files.start_tree = step.base_tree
                    files.base_step = files.last_write = self.last_step
                    files.before_pushing = step.before_pushing or {}
                    files.updated_from = step.updated_from
                    files.updates += bool(step.updated_from)
                    self.checks(steps.Phase.BEFORE, step.base_tree).clear()
                case steps.ReplyStep():
                    self._add_reply(step)
                case steps.ResultStep():
                    self._add_result(step)
                case steps.MessageStep():
                    self._add_message(step)
                case steps.NoteStep(cause="merged"):
                    self._add_merge(step)
                case steps.CheckStep(phase=steps.Phase.REVIEW):
                    self.reviews[step.of] = step
                case steps.CheckStep():
                    self.checks(step.phase, step.tree)[step.command] = step
                case steps.WaitStep():
                    self.tries.seconds_without_model += step.outage
                    if step.waiting_for == WaitingFor.COMMAND:
                        files.last_write = self.last_step
                    self.turn.was_sent |= step.waiting_for == WaitingFor.MACHINE
                case steps.RollBackStep():
                    self.turn = Turn(self.turn.step, last_said=self.turn.last_said)
                    self.tries.bad_replies = self.tries.failed_finishes = 0
                    files.known_ignored = set()

    def _add_reply(self, step: steps.ReplyStep) -> None:
        self.tries.seconds_without_model, self.turn.has_failure = 0, False
        self.tries.bad_replies = self.tries.bad_replies + 1 if step.flaw else 0
        if not step.flaw:
            self.sent_back, self._unread = self.sent_back + self._unread, []
            words = "" if step.calls else step.text
            self.turn = Turn(self.last_step, step.calls, words, last_said=step.text or self.turn.last_said)

    def _add_result(self, step: steps.ResultStep) -> None:
        self.turn.unanswered, self.turn.words = self.turn.unanswered[1:], ""
        self.turn.was_sent = False
        self.turn.has_failure |= bool(step.error)
        self.turn.has_restore |= step.restored
        self.children.exist |= step.tool == "plan"
        self.read_untrusted |= step.untrusted
        self.tries.failed_finishes += step.failed_checks
        if step.failed_checks and "tree" in step.data:
            self._unread.append(step.data["tree"])
        self.files.known_ignored.update(step.ignored_paths)
        if step.may_change_files:
            self.files.last_write = self.last_step

    def _add_message(self, step: steps.MessageStep) -> None:
        self.read_untrusted |= step.kind in (Message.Kind.BOT, Message.Kind.CHILDREN)
        self.children.need_model |= step.kind == Message.Kind.PERSON or bool(step.failed)
        self.files.attachments += len(step.files or ())
        match step.kind:
            case Message.Kind.CHILDREN:
                self.children.exist, self.children.to_merge = True, bool(step.over)
            case Message.Kind.MERGED:
                self.pull_request_merged = True
            case Message.Kind.COMMAND:
                self.files.last_write = self.last_step
            case Message.Kind.RESUMED:
                self.tries = Tries()

    def _add_merge(self, step: steps.NoteStep) -> None:
        self.children.to_merge = False
        self.children.need_model |= bool(step.conflicts)
        if step.text:
            self.files.last_write, self.children.last_merge = self.last_step, (self.last_step, step.tree)
            self.children.checks += step.checks or ()
