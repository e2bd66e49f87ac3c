"""Detect from a Task's last actions that it is stuck. These are pure functions that ignore tools' names.

docs/evaluation.md gives the scores.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, takewhile

WINDOW = 40
REPEATS = 4
ROUNDS = 3
LONGEST_CYCLE = 6
# Three edits are normal for proving a fix: make it, take it out to see the test fail, and put it back.
UNDOING_EDITS = 4
ERRORS = 8
RECURRENCES = 5
STRETCH = 20
STALE_IN_STRETCH = 10
STALE_TOKENS = 50_000
# A shorter result may be a mere "done", which is the same for every new piece of work.
DISTINCTIVE_CHARACTERS = 100

# A bare number is never noise: it may be the counter that shows progress.
NOISE = re.compile(
    r"""\b(?:
        (?:\d{4}-\d\d-\d\d[T ])? \d\d?:\d\d:\d\d (?:[.,]\d+)? Z?     # a time
      | 1[7-9]\d{8} (?:\.\d+|\d{3}|\d{9})?                           # the same, since 1970
      | \d+ (?:\.\d+)? [ ]? (?:[mµn]?s|secs?|seconds?)               # a duration
      | [0-9a-fA-F]{8} (?:-[0-9a-fA-F]{4}){3} -[0-9a-fA-F]{12}       # a UUID
      | 0x[0-9a-fA-F]{6,} | (?=\d*[a-f]) (?=[a-f]*\d) [0-9a-f]{7,}   # an address, a hash
      | (?:req|call|trace)[_-] (?=[A-Za-z]*\d) [A-Za-z0-9]{6,}       # a request's id
      | (?:pid|PID) [ =:]{1,2} \d+
      | tmp/tmp[\w.]{6,}
    )\b""",
    re.VERBOSE,
)
EDGE_LINES = 8
EDGE_CHARACTERS = 1000
EXAMPLE_CHARACTERS = 100


@dataclass(frozen=True)
class Action:
    """One tool call and its result."""

    tool: str
    arguments: object
    result: str
    # None where unknown, as in recorded runs. A command that exits with an error has failed.
    failed: bool | None = None
    # The tokens that the reply with this call added.
    tokens: int = 0
    # The Task waited here for a person, an Event, a Command or a time.
    waited: bool = False

    @cached_property
    def call(self) -> str:
        return f"{self.tool} {json.dumps(self.arguments, sort_keys=True, ensure_ascii=False, default=str)}"

    @cached_property
    def gist(self) -> tuple[str, str]:
        """The call and its result, without noise such as times and ids."""
        # Keep ids and times in a call that worked: they may select its input, as in a batch job.
        call = _without_noise(self.call.replace("\\n", "\n"), only_spacing=self.failed is False)
        return call, _without_noise(self.result)


@dataclass(frozen=True)
class Finding:
    """A detector's report on the latest actions."""

    detector: str
    # Identical calls with identical results. The judge is not asked about these.
    exact: bool
    # The index of the action at which the trouble began, looking back no further than WINDOW.
    first: int
    # Times for `repeat`, `near_repeat` and `recurring`, rounds for `cycle`, and otherwise actions.
    count: int
    example: str


def detect(actions: Sequence[Action]) -> Finding | None:
    """Return the surest sign that the last action is part of a loop. Actions before a wait do not count."""
    recent = list(takewhile(lambda action: not action.waited, reversed(actions[-WINDOW:])))[::-1]
    if not recent:
        return None
    # A poll that shows progress excuses the sleeps, failures and unchanged answers before it.
    unexcused = recent[_latest_advance(recent) :]
    for detector, seen in (
        (_exact_loop, recent),
        (_undo, recent),
        (_near_loop, recent),
        (_errors, unexcused),
        (_recurring, unexcused),
        (_no_progress, unexcused),
    ):
        if finding := detector(seen):
            return replace(finding, first=finding.first + len(actions) - len(seen))
    return None


def _latest_advance(actions: list[Action]) -> int:
    """Return the last index at which a repeated call gave a new answer with no new call in between, or 0."""
    asked: dict[str, int] = {}
    answers: set[tuple[str, str]] = set()
    latest_new_call = advance = 0
    for n, action in enumerate(actions):
        call, _ = action.gist
        if call not in asked:
            latest_new_call = n
        elif asked[call] >= latest_new_call and action.gist not in answers:
            advance = n
        asked[call] = n
        answers.add(action.gist)
    return advance


def _exact_loop(actions: list[Action]) -> Finding | None:
    if not (loop := _loop([(action.call, action.result) for action in actions])):
        return None
    period, length = loop
    name = "repeat" if period == 1 else "cycle"
    return Finding(name, True, len(actions) - length, length // period, _example(actions[-length:][:period]))


def _near_loop(actions: list[Action]) -> Finding | None:
    if not (loop := _loop([action.gist for action in actions])):
        return None
    period, length = loop
    return Finding("near_repeat", False, len(actions) - length, length // period, _example(actions[-length:][:period]))


def _loop(keys: list[tuple[str, str]]) -> tuple[int, int] | None:
    """Return the period and length of the shortest loop at the end of `keys`."""
    for period in range(1, LONGEST_CYCLE + 1):
        length = period
        while length < len(keys) and keys[-1 - length] == keys[period - 1 - length]:
            length += 1
        if length >= period * (REPEATS if period == 1 else ROUNDS):
            return period, length
    return None


def _undo(actions: list[Action]) -> Finding | None:
    """Find two edits that keep undoing each other, whatever runs between them."""
    last = actions[-1]
    other = next((action for action in reversed(actions) if _undoes(last, action)), None)
    if last.failed or other is None:
        return None
    edits = [n for n, action in enumerate(actions) if action.call in (last.call, other.call) and not action.failed]
    turns = len(list(groupby(edits, lambda n: actions[n].call)))
    return Finding("undo", False, edits[0], turns, _example([other, last])) if turns >= UNDOING_EDITS else None


def _undoes(one: Action, other: Action) -> bool:
    """Say whether two calls swap an old and a new text, or put different lines in one place."""
    ours, theirs = one.arguments, other.arguments
    if not (one.tool == other.tool and isinstance(ours, dict) and isinstance(theirs, dict)):
        return False
    texts = [(value, theirs.get(name)) for name, value in ours.items() if isinstance(value, str)]
    match [(mine, its) for mine, its in texts if mine != its]:
        case [old, new]:
            return old == new[::-1]
        case [(mine, str(its))]:
            return len(texts) > 1 and "\n" in mine + its
    return False


def _errors(actions: list[Action]) -> Finding | None:
    streak = list(takewhile(lambda action: action.failed, reversed(actions)))
    if len(streak) < ERRORS:
        return None
    return Finding("errors", False, len(actions) - len(streak), len(streak), _example(actions[-1:]))


def _recurring(actions: list[Action]) -> Finding | None:
    """Find a call that keeps giving the same result whatever is tried in between, unless it succeeds."""
    last = actions[-1]
    times = [n for n, action in enumerate(actions) if action.gist == last.gist]
    if last.failed is False or len(times) < RECURRENCES:
        return None
    return Finding("recurring", False, times[0], len(times), _example([last]))


def _no_progress(actions: list[Action]) -> Finding | None:
    """Find many actions, or a few costly ones, that brought no new information."""
    stale = _stale(actions)
    if not stale[-1]:
        return None
    found = [n for n in range(len(actions))[-STRETCH:] if stale[n]]
    if len(found) < STALE_IN_STRETCH:
        found = list(takewhile(stale.__getitem__, reversed(range(len(actions)))))[::-1]
        # One long reply before a repeated read is not a pattern.
        if len(found) < REPEATS or sum(actions[n].tokens for n in found) < STALE_TOKENS:
            return None
    return Finding("no_progress", False, found[0], len(found), _example(actions[-1:]))


def _stale(actions: list[Action]) -> list[bool]:
    """Say for each action whether its result was already known."""
    seen: dict[tuple[str, str], int] = {}
    results: set[str] = set()
    latest_news = -1
    stale: list[bool] = []
    for n, action in enumerate(actions):
        if action.gist in seen:
            # A check that passes again after new work is new information.
            known = action.failed is not False or seen[action.gist] >= latest_news
        elif not (known := len(action.result) >= DISTINCTIVE_CHARACTERS and action.gist[1] in results):
            latest_news = n
        stale.append(known)
        seen[action.gist] = n
        results.add(action.gist[1])
    return stale


def _without_noise(text: str, *, only_spacing: bool = False) -> str:
    """Remove noise from a text. To limit the cost, the middle of a long text is kept unchanged."""

    def clean(part: str) -> str:
        return "".join((part if only_spacing else NOISE.sub("#", part)).split())

    if len(text) <= 2 * EDGE_CHARACTERS:
        return clean(text)
    *head, rest = text.split("\n", EDGE_LINES)
    middle, *tail = rest.rsplit("\n", EDGE_LINES)
    start, end = (clean(edge) if len(edge) <= EDGE_CHARACTERS else edge for edge in map("\n".join, (head, tail)))
    return start + middle + end


def _example(actions: Sequence[Action]) -> str:
    return ", then ".join(
        call if len(call := action.call) <= EXAMPLE_CHARACTERS else call[: EXAMPLE_CHARACTERS - 1] + "…"
        for action in actions
    )
