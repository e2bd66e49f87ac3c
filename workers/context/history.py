"""A Task's Steps, folded into the messages for its model and into what the Worker must do next."""

import mimetypes
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from tasks.actions.execution.steps import Entry
from tasks.models import Message, Step
from tasks.text.templates import render_macro
from workers import llm
from workers.context.window import NOTES, Fold, Item, size
from workers.executor.inside.git import EMPTY_TREE


class History:
    def __init__(self, entries: Iterable[Entry]) -> None:
        self.length = 0
        self.items: list[Item] = []
        # By model, the windows that their providers' refusals have shown them to have.
        self.windows: dict[str, int] = {}
        # The paths of attached images that the model has yet to be shown.
        self.unshown_images: list[str] = []
        # It has read what someone outside the team wrote.
        self.read_untrusted = False
        # The tokens of the latest call and its reply, and how many messages that was.
        self._measured = 0, 0
        self.base_tree = EMPTY_TREE
        self.base_step = 1
        # The files that a child inherited, which are not its change.
        self.start_tree = EMPTY_TREE
        # Once its base holds its own pushed commits: the mode and blob that each file had before those, or None.
        self.before_pushing: dict[str, list[str] | None] = {}
        # It has had children; they have all ended, and their files are yet to be merged; a model must look at that.
        self.has_graph = self.graph_ended = self.needs_thought = False
        # The Step and the tree of the latest merge of their files, and the checks that came with those.
        self.merge = 0, ""
        self.childrens_checks: list[str] = []
        self._news_of_children: set[int] = set()
        self.reviews: dict[str, dict[str, Any]] = {}
        # The latest reply's calls that have no result yet, or its words if it had no calls.
        self.unanswered: list[llm.Call] = []
        self.words = ""
        self.reply_has_failure = False
        self.merged = False
        self.files_sent = 0
        self.last_reply = 0
        self.last_said = ""
        # The latest Step after which the files may have changed.
        self.last_write = 0
        self.checks_on_base: dict[str, dict[str, Any]] = {}
        self.passed_checks: dict[tuple[str, str], dict[str, Any]] = {}
        self.new_tests_on_base: dict[tuple[str, str], dict[str, Any]] = {}
        self.old_tests: dict[tuple[str, str], dict[str, Any]] = {}
        # The ignored files and folders that the model has been told are left out of its result.
        self.known_ignored: set[str] = set()
        # Bounded tries. A person who resumes the Task grants them anew.
        self.bad_replies = 0
        self.failed_finishes = 0
        self.seconds_without_model = 0.0
        self._to_keep: list[str] = []
        # The Steps of messages. A bot's may be folded away, or a long watch would fill the window, but not rolled back.
        self._spoken: set[int] = set()
        self.extend(entries)
        # An earlier lease may have sent this call to the executor before it died.
        self.inherited_call = self.next_call_key if self.awaits_results else None

    @property
    def awaits_results(self) -> bool:
        return bool(self.unanswered or self.words)

    @property
    def next_call_key(self) -> str:
        """A name for the call that is next, which plain words have too."""
        return self.unanswered[0].id if self.unanswered else f"words_{self.last_reply}"

    @property
    def messages(self) -> list[llm.Message]:
        return [item.message for item in self.items]

    @property
    def likely_tokens(self) -> int:
        """What the next request will count as, by the provider's last count; or 0 if there is none."""
        tokens, count = self._measured
        return tokens and tokens + size(self.items[count:])

    @property
    def most_tokens(self) -> int:
        return self.likely_tokens and self.likely_tokens + size(self.items[self._measured[1] :]) // 2

    def extend(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self.length += 1
            self._add(entry.kind, entry.data)

    def _add(self, kind: str, data: dict[str, Any]) -> None:
        match kind:
            case Step.Kind.BRIEF:
                self.base_tree, self.start_tree = data["base_tree"], data.get("start_tree") or data["base_tree"]
                self.last_write = self.length if data["inherits_files"] else 0
                self._tell(data["text"], lasting=True)
                self._note_attached(data)
            case Step.Kind.BASE:
                self.base_tree, self.checks_on_base = data["base_tree"], {}
                self.start_tree, self.before_pushing = self.base_tree, data.get("before_pushing", {})
                self.base_step = self.last_write = self.length
            case Step.Kind.ROLL_BACK:
                self._roll_back(data["step"])
                self._tell(data["text"])
            case Step.Kind.FOLD:
                self.items, self._measured = Fold.from_step(data).of(self.items), (0, 0)
            case Step.Kind.NOTE if data["cause"] == "window":
                self.windows[data["model"]] = data["window"]
            case Step.Kind.NOTE if data["cause"] == "refused_reasoning":
                self.items = [replace(item, message=item.message.without_reasoning()) for item in self.items]
            case Step.Kind.NOTE if data["cause"] == "refused_images":
                self.items = [replace(item, message=item.message.without_images("refused")) for item in self.items]
            case Step.Kind.NOTE if data["cause"] == "attached_images":
                self.unshown_images = []
                self._append(llm.Message.user(data["text"], _images(data)))
            case Step.Kind.NOTE if data["cause"] == "merged":
                self.graph_ended, self.needs_thought = False, self.needs_thought or bool(data.get("conflicts"))
                if data["text"]:
                    self.last_write, self.merge = self.length, (self.length, data["tree"])
                    self.childrens_checks += data["checks"]
                    self._tell(data["text"])
            case Step.Kind.NOTE:
                self._tell(data["text"])
            case Step.Kind.REPLY:
                self._add_reply(data)
            case Step.Kind.RESULT:
                self._add_result(data)
            case Step.Kind.MESSAGE:
                self._add_message(data)
            case Step.Kind.CHECK if data["phase"] == "before":
                self.checks_on_base[data["command"]] = data
            case Step.Kind.CHECK if data["phase"] == "after" and data["exit_code"] == 0:
                self.passed_checks[data["tree"], data["command"]] = data
            case Step.Kind.CHECK if data["phase"] == "new tests":
                self.new_tests_on_base[data["tree"], data["command"]] = data
            case Step.Kind.CHECK if data["phase"] == "old tests":
                self.old_tests[data["tree"], data["command"]] = data
            case Step.Kind.CHECK if data["phase"] == "review":
                self.reviews[data["of"]] = data
            case Step.Kind.WAIT if data.get("outage"):
                self.seconds_without_model += data["outage"]

    def _add_reply(self, data: dict[str, Any]) -> None:
        self.seconds_without_model, self.reply_has_failure = 0, False
        reply = llm.Reply.from_step(data)
        self.bad_replies = self.bad_replies + 1 if reply.flaw else 0
        if reply.flaw == "paused" and (reply.turn or reply.text.strip()):
            self._append(reply.as_message())  # The provider goes on from it.
        if reply.flaw:
            return  # A model that is shown its own bad reply tends to give it again.
        self.last_reply, self.last_said = self.length, reply.text or self.last_said
        self.unanswered, self.words = reply.calls, "" if reply.calls else reply.text
        self._append(reply.as_message())
        self._measured = reply.usage.prompt_tokens + reply.usage.completion_tokens, len(self.items)

    def _add_result(self, data: dict[str, Any]) -> None:
        if data["call_id"]:
            self.unanswered = self.unanswered[1:]
            result = llm.Result(data["call_id"], data["text"], failed=bool(data["error"]))
            self._append(llm.Message.tool(result, _images(data["data"])))
            # Nothing may come between a reply's results, so a note that must last waits for the last of them.
            self._to_keep += [data["data"]["keep"]] if "keep" in data["data"] else []
            while self._to_keep and not self.unanswered:
                self._tell(self._to_keep.pop(0), lasting=True)
        else:
            self.words = ""
            self._tell(data["text"])
        self.has_graph |= data["tool"] == "plan"
        self.read_untrusted |= bool(data["data"].get("untrusted"))
        self.known_ignored.update(data["data"].get("ignored", ()))
        self.reply_has_failure |= bool(data["error"])
        self.failed_finishes += data["data"].get("checks") == "failed"
        if data["risk"] == "write" and data["data"].get("files", True):
            self.last_write = self.length

    def _add_message(self, data: dict[str, Any]) -> None:
        text = render_macro(NOTES, f"{data['kind']}_message", message={**data, "number": self.length})
        self._tell(text, lasting=data["kind"] == Message.Kind.PERSON)
        if data["kind"] in Message.SPOKEN:
            self._spoken.add(self.length)
        self.read_untrusted |= data["kind"] in (Message.Kind.BOT, Message.Kind.CHILDREN)
        self.needs_thought |= data["kind"] == Message.Kind.PERSON or bool(data.get("failed"))
        if data["kind"] == Message.Kind.CHILDREN:
            self.has_graph, self.graph_ended = True, data["over"]
            self._news_of_children.add(self.length)
        self.files_sent += len(data.get("files", ()))
        self._note_attached(data)
        self.merged |= data["kind"] == Message.Kind.MERGED
        if data["kind"] == Message.Kind.COMMAND:
            self.last_write = self.length
        elif data["kind"] == Message.Kind.RESUMED:
            self.bad_replies, self.failed_finishes, self.seconds_without_model, self.windows = 0, 0, 0, {}

    def _note_attached(self, data: dict[str, Any]) -> None:
        kinds = {path: mimetypes.guess_type(path)[0] or "" for path in data.get("files", ())}
        self.unshown_images += [path for path, kind in kinds.items() if kind.startswith("image/")]

    def _roll_back(self, step: int) -> None:
        roles = [item.message.role for item in self.items]
        cut = sum(item.step <= step for item in self.items)
        # A reply goes or stays with all of its results.
        while 0 < cut < len(roles) and roles[cut] == "tool":
            cut -= 1
        if self.awaits_results:
            cut = min(cut, max(n for n, role in enumerate(roles) if role == "assistant"))
        told_once = self._spoken | self._news_of_children
        kept = [item for item in self.items[cut:] if item.lasting or (item.step in told_once and not item.summary)]
        self.items = [*self.items[:cut], *kept]
        self.unanswered, self.words, self.reply_has_failure, self._measured = [], "", False, (0, 0)
        self.bad_replies = self.failed_finishes = 0
        self.known_ignored = set()

    def _tell(self, text: str, *, lasting: bool = False) -> None:
        self._append(llm.Message.user(text), lasting=lasting)

    def _append(self, message: llm.Message, *, lasting: bool = False) -> None:
        self.items.append(Item(message, self.length, lasting))


def _images(data: dict[str, Any]) -> Sequence[llm.Image]:
    return [llm.Image(**image) for image in data.get("images", ())]
