"""A Task's Steps, folded into the messages for its model and into what the Worker must do next."""

from collections.abc import Iterable
from typing import Any

from tasks.actions.steps import Entry
from tasks.models import Message, Step
from tasks.texts import render_macro
from workers import llm
from workers.executor.inside.git import EMPTY_TREE
from workers.llm.usage import most_tokens

NOTES = "prompts/worker_notes.j2"


class History:
    def __init__(self, entries: Iterable[Entry]) -> None:
        self.length = 0
        self.messages: list[dict[str, Any]] = []
        # For each message, its Step, and whether a person or the platform said it, so that it must never be dropped.
        self._origins: list[tuple[int, bool]] = []
        # The tokens of the latest call and its reply, and how many messages that was.
        self._measured = 0, 0
        self.base_tree = EMPTY_TREE
        self.base_step = 1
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
        # Bounded tries. A person who resumes the Task grants them anew.
        self.bad_replies = 0
        self.failed_finishes = 0
        self.seconds_without_model = 0.0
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
    def most_tokens(self) -> int:
        """The most that the next request is likely to count as, or 0 if no call has been measured."""
        tokens, count = self._measured
        return tokens and tokens + most_tokens(self.messages[count:], []) * 3 // 2

    def extend(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self.length += 1
            self._add(entry.kind, entry.data)

    def _add(self, kind: str, data: dict[str, Any]) -> None:
        match kind:
            case Step.Kind.BRIEF:
                self.base_tree = data["base_tree"]
                self.last_write = self.length if data["inherits_files"] else 0
                self._tell(data["text"], lasting=True)
            case Step.Kind.BASE:
                self.base_tree, self.checks_on_base = data["base_tree"], {}
                self.base_step = self.last_write = self.length
            case Step.Kind.ROLL_BACK:
                self._roll_back(data["step"])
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
            case Step.Kind.WAIT if data.get("outage"):
                self.seconds_without_model += data["outage"]

    def _add_reply(self, data: dict[str, Any]) -> None:
        self.seconds_without_model, self.reply_has_failure = 0, False
        self.bad_replies = self.bad_replies + 1 if data["flaw"] else 0
        if data["flaw"]:
            return  # A model that is shown its own bad reply tends to give it again.
        self.last_reply, self.last_said = self.length, data["text"] or self.last_said
        self.unanswered = [llm.Call(**call) for call in data["calls"]]
        self.words = "" if self.unanswered else data["text"]
        self._append(llm.assistant_message(data["text"], data["reasoning"], self.unanswered))
        self._measured = data["usage"]["prompt_tokens"] + data["usage"]["completion_tokens"], len(self.messages)

    def _add_result(self, data: dict[str, Any]) -> None:
        if data["call_id"]:
            self.unanswered = self.unanswered[1:]
            self._append(llm.tool_message(data["call_id"], data["text"]))
        else:
            self.words = ""
            self._tell(data["text"])
        self.reply_has_failure |= bool(data["error"])
        self.failed_finishes += data["data"].get("checks") == "failed"
        if data["risk"] == "write":
            self.last_write = self.length

    def _add_message(self, data: dict[str, Any]) -> None:
        text = render_macro(NOTES, f"{data['kind']}_message", message={**data, "number": self.length})
        self._tell(text, lasting=data["kind"] in Message.SPOKEN)
        self.files_sent += len(data.get("files", ()))
        self.merged |= data["kind"] == Message.Kind.MERGED
        if data["kind"] == Message.Kind.COMMAND:
            self.last_write = self.length
        elif data["kind"] == Message.Kind.RESUMED:
            self.bad_replies, self.failed_finishes, self.seconds_without_model = 0, 0, 0

    def _roll_back(self, step: int) -> None:
        cut = sum(origin <= step for origin, _ in self._origins)
        # A reply goes or stays with all of its results.
        while 0 < cut < len(self.messages) and self.messages[cut]["role"] == "tool":
            cut -= 1
        if self.awaits_results:
            cut = min(cut, max(n for n, message in enumerate(self.messages) if message["role"] == "assistant"))
        kept = [n for n, (_, lasting) in enumerate(self._origins) if n < cut or lasting]
        self.messages, self._origins = [self.messages[n] for n in kept], [self._origins[n] for n in kept]
        self.unanswered, self.words, self.reply_has_failure, self._measured = [], "", False, (0, 0)
        self.bad_replies = self.failed_finishes = 0

    def _tell(self, text: str, *, lasting: bool = False) -> None:
        self._append({"role": "user", "content": text}, lasting=lasting)

    def _append(self, message: dict[str, Any], *, lasting: bool = False) -> None:
        self.messages.append(message)
        self._origins.append((self.length, lasting))
