"""Scores thread matching on labelled logs, one message at a time, with no look ahead."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from superagent.evaluation import clusters
from superagent.ingest.threads import matching
from superagent.ingest.threads.matching import WINDOW, Line

Match = Callable[[Line, Sequence[Line]], str | None]
Candidates = Callable[[Line, Sequence[Line]], list[str]]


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

    def add(self, log: Sequence[Line], match: Match, candidates: Candidates) -> None:
        self.logs += 1
        seen: set[str] = set()
        found: list[Line] = []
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
    logs: Iterable[Sequence[Line]], match: Match = matching.match, candidates: Candidates = matching.candidates
) -> Scores:
    tally = Tally()
    for log in logs:
        tally.add(log, match, candidates)
    return tally.scores()
