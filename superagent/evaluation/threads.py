"""Score thread matching on labelled logs, one message at a time, with no look ahead."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel, Field, StrictInt, StrictStr

from superagent.evaluation import clusters
from superagent.evaluation.datasets import read_rows
from superagent.ingest.threads import matching
from superagent.ingest.threads.matching import WINDOW, Message

Match = Callable[[Message, Sequence[Message]], str | None]
Candidates = Callable[[Message, Sequence[Message]], list[str]]


class Entry(BaseModel):
    """One line of a chat log, labelled with its true Thread. The descriptions appear in error messages."""

    time: datetime = Field(description="a time such as 2026-01-31T09:30:00Z")
    author: StrictStr | None = Field(description="a string, or null for a system line")
    text: StrictStr = Field(description="a string")
    thread: StrictInt | StrictStr = Field(description="a whole number or a string")


def read_logs(path: Path) -> dict[Path, list[Message]]:
    """Read the log in a file, or the logs in a folder's `.jsonl` files."""
    logs = read_rows(path, Entry, plural="messages")
    return {file: [_line(entry) for entry in entries] for file, entries in logs.items()}


def _line(entry: Entry) -> Message:
    time = entry.time if entry.time.tzinfo else entry.time.replace(tzinfo=UTC)
    # The prefix keeps an empty label from meaning "in no Thread".
    return Message(entry.author, entry.text, time.timestamp(), f"true-{entry.thread}")


@dataclass(frozen=True)
class Scores:
    logs: int
    messages: int
    candidate_recall: float | None  # None if no message continues a Thread
    one_to_one: float
    vi: float


@dataclass
class Tally:
    """Counts over many logs, so that each message weighs the same."""

    logs: int = 0
    offered: list[bool] = field(default_factory=list)
    overlaps: Counter[tuple[Hashable, Hashable]] = field(default_factory=Counter)

    def add(self, log: Sequence[Message], match: Match, candidates: Candidates) -> None:
        self.logs += 1
        seen: set[str] = set()
        found: list[Message] = []
        for number, line in enumerate(log):
            unlabelled = replace(line, thread="")
            if line.author is not None and line.thread in seen:
                self.offered.append(line.thread in candidates(unlabelled, log[max(0, number - WINDOW) : number]))
            seen.add(line.thread)
            thread = match(unlabelled, found[-WINDOW:]) or f"found-{number}"
            found.append(replace(line, thread=thread))
            self.overlaps[(self.logs, thread), (self.logs, line.thread)] += 1

    def scores(self) -> Scores:
        return Scores(
            logs=self.logs,
            messages=self.overlaps.total(),
            candidate_recall=sum(self.offered) / len(self.offered) if self.offered else None,
            one_to_one=clusters.one_to_one(self.overlaps),
            vi=clusters.vi(self.overlaps),
        )


def score(
    logs: Iterable[Sequence[Message]], match: Match = matching.match, candidates: Candidates = matching.candidates
) -> Scores:
    tally = Tally()
    for log in logs:
        tally.add(log, match, candidates)
    return tally.scores()
