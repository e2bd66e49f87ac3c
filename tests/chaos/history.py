"""What must be true when a run is over. Each check yields a sentence for each thing that is not."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

from tasks.states import Status, may_move
from tests.chaos.errands import (
    API,
    CHAT,
    DROPPED,
    EDIT,
    GRAPH,
    IN_THE_CHAT,
    ISSUE,
    NOTICE_BOARDS,
    PARTS,
    People,
    goal_in,
)
from tests.chaos.world import CHECK, REPO, World

RESTORED = "restored from its last checkpoint"
_MOVES = [f"task.{status}" for status in Status]
_UNDER_WAY = {
    "Task": "SELECT id, status, reason FROM tasks_task WHERE ended_at IS NULL",
    "Event": "SELECT id, key, reason FROM tasks_event WHERE verdict IS NULL",
    "Effect": "SELECT id, key, error FROM tasks_effect WHERE state = 'pending'",
    "Notice": "SELECT id, kind, state FROM tasks_notice WHERE state IN ('new', 'waiting')",
    "Command": "SELECT id, command FROM tasks_command WHERE ended_at IS NULL",
    "Approval": "SELECT id, tool FROM tasks_approval WHERE status = 'pending'",
    # One with no Task, as of a Router that was killed in a call, ends by the clock and after the run.
    "Reservation": "SELECT id, task_id, fence FROM quota_reservation WHERE task_id <> ''",
    "Meter": """
        SELECT id, name, held FROM quota_meter meter WHERE 1e-6 < abs(held - (
            SELECT coalesce(sum(amounts[array_position(meters, meter.id)]), 0) FROM quota_reservation
        ))
    """,
}


def left_open(world: World) -> list[str]:
    """One statement, or something could pass from one table to the next between two looks."""
    parts = (f"SELECT '{what}' AS what, found::text FROM ({sql}) found" for what, sql in _UNDER_WAY.items())
    return [f"The {row.what} {row.found} is still open." for row in world.rows(" UNION ALL ".join(parts))]


_COUNTS = f"""
SELECT 'Tasks', count(*) FROM tasks_task
UNION ALL SELECT 'Steps', count(*) FROM tasks_step
UNION ALL SELECT 'Events', count(*) FROM tasks_event
UNION ALL SELECT 'Approvals', count(*) FROM tasks_approval
UNION ALL SELECT 'graphs', count(DISTINCT parent_id) FROM tasks_task
UNION ALL SELECT 'children that were merged', count(*) FROM tasks_node WHERE merged
UNION ALL SELECT 'pull requests', count(*) FROM tasks_pullrequest
UNION ALL SELECT 'Tasks with a workspace', count(*) FROM tasks_task WHERE opened
UNION ALL SELECT 'checkpoints', count(*) FROM tasks_checkpoint
UNION ALL SELECT 'checks', count(*) FROM tasks_step WHERE kind = 'check'
UNION ALL SELECT unnest(array['prepared environments', 'Tasks in a prepared environment']),
    unnest(array[count(DISTINCT name), count(DISTINCT task_id)])
    FROM tasks_step, substring(data ->> 'text' FROM 'environment-[0-9]+') name WHERE kind = 'result' AND name <> ''
UNION ALL SELECT format('Effects on the %s, %s', channel, state), count(*) FROM tasks_effect GROUP BY channel, state
UNION ALL SELECT 'leases taken back', count(*) FROM tasks_auditentry WHERE detail ->> 'reason' LIKE '%renewing%'
UNION ALL SELECT 'waits for room on a disk', count(*) FROM tasks_auditentry WHERE detail ->> 'reason' LIKE '%make room%'
UNION ALL SELECT 'workspaces restored', count(*) FROM tasks_step WHERE data ->> 'text' LIKE '%{RESTORED}%'
UNION ALL SELECT 'audit entries by the Watchdog', count(*) FROM tasks_auditentry WHERE actor = 'watchdog'
"""
_REPLIES = "SELECT data ->> 'model' AS model, count(*) FROM tasks_step WHERE kind = 'reply' GROUP BY 1"


def counts(world: World, people: People) -> dict[str, int]:
    """What was in play, by the record."""
    replies = {model.partition("-")[2] or "chat": count for model, count in world.rows(_REPLIES)}
    by_api = {f"replies by the API {api}": replies.get(api, 0) for api in world.apis}
    seen = {"commands seen from outside": len(world.witness.heard)} if world.witness else {}
    return dict(world.rows(_COUNTS)) | by_api | seen | {"Tasks set aside, and resumed": people.resumed}


def write_out(world: World) -> None:
    """Keep the record for whoever looks into a flaw, as the database may be on a disk that goes with the stack."""
    for table in ("task", "step", "auditentry", "event", "effect"):
        rows = world.rows(f"SELECT to_jsonb(each)::text AS line FROM tasks_{table} each ORDER BY created_at, id")
        (world.folder / f"{table}.jsonl").write_text("".join(f"{row.line}\n" for row in rows))


def flaws(world: World, people: People) -> list[str]:
    checks = (_events, _tasks, _effects, _outside, _graphs, _commands, _witnessed, _checks, _leases, _audit)
    services = [*world.models.values(), world.github]
    refused = [f"A service refused a request: {flaw}" for service in services for flaw in service.flaws]
    return [*left_open(world), *(flaw for check in checks for flaw in check(world, people)), *refused]


def _events(world: World, people: People) -> Iterator[str]:
    events = world.rows("SELECT source, key, verdict, reason FROM tasks_event")
    stored = Counter(event.key for event in events if event.source == "chat")
    for key in people.accepted_events:
        if stored[key] != 1:
            yield f"The accepted Event {key} is on record {stored[key]} times."
    hooks = sum(headers["X-GitHub-Event"] == "issue_comment" for headers, _ in world.github.hooks)
    if (echoes := sum(event.verdict == "echo" for event in events)) < hooks:
        yield f"The forge told of {hooks} comments, all the agent's own, and {echoes} Events are echoes."
    for event in events:
        if event.verdict in ("unjudged", "not_allowed"):
            yield f"The Event {event.key} is {event.verdict}: {event.reason}"


def _tasks(world: World, people: People) -> Iterator[str]:
    tasks, by_goal = world.rows("SELECT id, goal, status, reason, result, verified FROM tasks_task"), defaultdict(list)
    for task in tasks:
        by_goal[goal_in(task.goal)].append(task)
    heard = Counter(
        row.text for row in world.rows("SELECT data ->> 'text' AS text FROM tasks_step WHERE kind = 'message'")
    )
    for lost in people.accepted_tasks - {task.id for task in tasks}:
        yield f"The accepted Task {lost} is not on record."
    for errand in people.errands:
        for goal, what in {errand.goal: "result", **errand.parts}.items():
            its = by_goal[goal]
            if errand.kind == DROPPED:
                if [task.status for task in its] != ["cancelled"]:
                    yield f"{errand.name} should be one Task that was cancelled, and is {its}."
            elif [(task.status, task.result) for task in its] != [("succeeded", errand.words(what))]:
                yield f"{errand.name} should have one Task that succeeded with its {what}, and has {its}."
            elif errand.kind in (ISSUE, GRAPH, EDIT) and not its[0].verified:
                yield f"{errand.name} has a Task that is not verified: {its}."
        if errand.kind == CHAT and (times := heard[errand.words("answer")]) != 1:
            yield f"{errand.name} heard its answer {times} times."


def _on_the_forge(world: World, people: People) -> list[str]:
    numbers = [*range(1, NOTICE_BOARDS + 1), *(errand.issue for errand in people.errands if errand.issue)]
    pulls = world.github.pulls(REPO)
    comments = (
        each for n in [*numbers, *(pull["number"] for pull in pulls)] for each in world.github.comments(REPO, n)
    )
    return [*(comment["body"] for comment in comments), *(f"{pull['title']}\n{pull['body']}" for pull in pulls)]


def _effects(world: World, people: People) -> Iterator[str]:
    """The record against the services: once where one can be asked, and elsewhere at most once, and then unknown."""
    happened = Counter(message["key"] for message in world.chat)
    happened.update(re.findall(r"<!-- superagent:(\w+) -->", "\n".join(_on_the_forge(world, people))))
    for effect in world.rows("SELECT id, marker, kind, channel, state, error FROM tasks_effect"):
        times = happened.pop(effect.marker, 0)
        if times > 1:
            yield f"Effect {effect.id} ({effect.kind} on the {effect.channel}) happened {times} times."
        elif (effect.state, times) != ("done", 1) and (effect.state, effect.channel) != ("unknown", "chat"):
            yield f"Effect {effect.id} is {effect.state}, and the {effect.channel} has {times} of it. {effect.error}"
    for marker in happened:
        yield f"A service has the message {marker}, which is no Effect."


def _outside(world: World, people: People) -> Iterator[str]:
    """The errands against the services, which also finds one thing that became two Effects, or none."""
    forge, chat = _words_in(_on_the_forge(world, people)), _words_in(message["text"] for message in world.chat)
    unknown = _words_in(str(row) for row in world.rows("SELECT payload FROM tasks_effect WHERE state = 'unknown'"))
    commits = _words_in([world.github.git(REPO, "log", "--all", "--no-merges", "--format=%s")])
    # Not in the forge's text, where a request for approval quotes the title too.
    titles = _words_in(pull["title"] for pull in world.github.pulls(REPO))
    on_the_forge = {API: ["first comment", "second comment"], ISSUE: ["result"]}
    for errand in people.errands:
        for words in map(errand.words, on_the_forge.get(errand.kind, ())):
            if forge[words] != 1:
                yield f"The forge has {words} {forge[words]} times."
        if errand.kind in (ISSUE, GRAPH):
            if (times := titles[errand.words("pull request")]) != 1:
                yield f"{errand.name} opened {times} pull requests."
            if (times := commits[errand.words("pull request")]) != 1:
                yield f"{errand.name} pushed {times} commits."
        # A question that is answered before it is told is never told.
        for words, least in [(errand.words("result"), 1), (errand.words("question"), 0)] * (errand.kind in IN_THE_CHAT):
            if not (0 if words in unknown else least) <= chat[words] <= 1:
                yield f"The chat has {words} {chat[words]} times."


def _words_in(texts: Iterable[str]) -> Counter[str]:
    return Counter(re.findall(r"\[[a-z ]+ of errand-\d+\]", "\n".join(texts)))


def _graphs(world: World, people: People) -> Iterator[str]:
    """The parent's file and each part's have reached the main branch, through the merges and the pull request."""
    lines = set(world.github.git(REPO, "grep", "", "main").splitlines())
    for errand in people.errands:
        for part in ["start", *PARTS] * (errand.kind == GRAPH):
            if f"main:{errand.file(part)}:{errand.words(part)}" not in lines:
                yield f"The main branch lacks {errand.words(part)}."


def _commands(world: World, people: People) -> Iterator[str]:
    """Each command adds a line of its own to a file, and prints the file and the name of its environment."""
    seen = defaultdict(list)
    printed = "SELECT task_id, coalesce(data ->> 'output', data ->> 'text', '') AS text FROM tasks_step"
    for step in world.rows(f"{printed} WHERE kind IN ('result', 'note') OR data ->> 'kind' = 'command' ORDER BY id"):
        if RESTORED in step.text:  # It has left its executor, and its model is told that the latest work may be gone.
            seen[step.task_id] = []
        if "deps/prepared: No such file" in step.text:
            yield f"A command of Task {step.task_id} ran without its environment."
        if lines := re.findall(r"^turn-\d+$", step.text, re.MULTILINE):
            if len(set(lines)) < len(lines):
                yield f"A command of Task {step.task_id} ran twice: {lines}."
            if lines[: len(seen[step.task_id])] != seen[step.task_id]:
                yield f"Task {step.task_id} lost work: its file held {seen[step.task_id]}, then {lines}."
            seen[step.task_id] = lines
    if not seen:
        yield "No command printed anything."


def _witnessed(world: World, people: People) -> Iterator[str]:
    if not world.witness:
        return
    if not world.witness.heard:
        yield "No command reached the witness."
    for command, times in Counter(world.witness.heard).items():
        if times > 1:
            yield f"The command of {command} started {times} times."


def _checks(world: World, people: People) -> Iterator[str]:
    failed = "SELECT task_id, data FROM tasks_step WHERE data ->> 'command' = %s AND data ->> 'exit_code' <> '0'"
    for step in world.rows(f"{failed} AND kind = 'check'", CHECK):
        yield f"Task {step.task_id} has on record that a check failed which passes on every tree: {step.data}."


# The audit log's own account of each lease: the nth move to `running`, and the move that came next.
_LEASES = """
WITH move AS (
    SELECT task_id, action, created_at AS began,
        lead(created_at) OVER later AS ended, lead(actor) OVER later AS ended_by,
        count(*) FILTER (WHERE action = 'task.running') OVER later AS fence
    FROM tasks_auditentry WHERE action = ANY(%s) WINDOW later AS (PARTITION BY task_id ORDER BY id)
), lease AS (SELECT * FROM move WHERE action = 'task.running')
"""


def _leases(world: World, people: People) -> Iterator[str]:
    stale = """
        SELECT task_id, number, fence FROM tasks_step LEFT JOIN lease USING (task_id, fence)
        WHERE began IS NULL OR created_at < began OR created_at > ended
    """
    for step in world.rows(_LEASES + stale, _MOVES):
        yield f"Step {step.number} of Task {step.task_id} came from a stale lease, number {step.fence}."
    gaps = """
        SELECT task.id FROM tasks_task task LEFT JOIN tasks_step step ON step.task_id = task.id
        GROUP BY task.id HAVING count(step.id) <> last_step OR coalesce(max(number), 0) <> last_step
    """
    for task in world.rows(gaps):
        yield f"The Steps of Task {task.id} have a gap."


def _audit(world: World, people: People) -> Iterator[str]:
    entries = world.rows("SELECT task_id, action, detail FROM tasks_auditentry ORDER BY id")
    moves = defaultdict(list)
    for entry in entries:
        if entry.action in _MOVES:
            moves[entry.task_id].append((entry.detail["was"], entry.action.partition(".")[2], entry.detail["version"]))
    for task in world.rows("SELECT id, status, version, fence FROM tasks_task"):
        status, version = "pending", 1
        for was, became, number in moves[task.id]:
            if (was, number) != (status, version + 1) or not may_move(Status(was), Status(became)):
                yield f"The audit log takes Task {task.id} from {status} ({version}) by {was} to {became} ({number})."
            status, version = became, number
        leases = sum(became == "running" for _, became, _ in moves[task.id])
        if task.status == "cancelled":  # It is leased again to save its last edits, with no change of status.
            leases = max(leases, task.fence)
        if (status, version, leases) != (task.status, task.version, task.fence):
            yield f"The audit log leaves {task} as {status}, at version {version}, after {leases} leases."

    told = Counter(
        (e.action, str(e.detail.get("approval") or e.detail.get("effect") or f"{e.task_id}{e.detail.get('step', '')}"))
        for e in entries
    )
    facts = """
        SELECT 'task.created', id FROM tasks_task
        UNION ALL SELECT 'approval.requested', id FROM tasks_approval
        UNION ALL SELECT 'approval.' || status, id FROM tasks_approval WHERE status = 'approved'
        UNION ALL SELECT 'effect.' || state, id::text FROM tasks_effect WHERE state <> 'pending'
        UNION ALL SELECT 'tool.called', task_id || number FROM tasks_step WHERE kind = 'result'
    """
    for action, thing in world.rows(f"SELECT * FROM ({facts}) AS fact (action, thing)"):
        if told[action, thing] != 1:
            yield f"The audit log has {action} for {thing} {told[action, thing]} times."
    unapproved = """
        SELECT task_id, number FROM tasks_step step
        WHERE data ->> 'tool' IN ('write_file', 'open_pull_request') AND data ->> 'error' IS NULL AND (
            SELECT count(*) FROM tasks_approval
            WHERE task_id = step.task_id AND status = 'approved' AND decided_at < step.created_at
        ) = 0
    """
    for step in world.rows(unapproved):
        yield f"Step {step.number} of Task {step.task_id} ran before it was approved."


@dataclass(frozen=True)
class Death:
    at: datetime
    # Leases, as two columns.
    tasks: list[str]
    fences: list[int]


def about_to_die(world: World) -> Death:
    ((at, tasks, fences),) = world.rows(
        "SELECT now() AS at, array_agg(id) AS tasks, array_agg(fence) AS fences FROM tasks_task "
        "WHERE lease_until > now() + interval '3 s'"
    )
    return Death(at, tasks or [], fences or [])


_THEN = "unnest(%s::varchar[], %s::integer[]) AS held (task_id, fence)"


def still_leased(world: World, death: Death) -> bool:
    """Whether a lease that has not been renewed since the death is yet to be taken back."""
    unrenewed = f"""
        SELECT FROM tasks_task task JOIN {_THEN} ON (id, task.fence) = (task_id, held.fence)
        WHERE lease_until < %s + interval '6.5 s'
    """
    return bool(world.rows(unrenewed, death.tasks, death.fences, death.at))


def taken_back(world: World, death: Death) -> Death:
    """Narrow it to the dead Worker's own leases, before another fault takes the rest."""
    swept = f"SELECT task_id, fence FROM lease JOIN {_THEN} USING (task_id, fence) WHERE ended_by = 'sweep'"
    rows = world.rows(_LEASES + swept, _MOVES, death.tasks, death.fences)
    return Death(death.at, [row.task_id for row in rows], [row.fence for row in rows])


def recoveries(world: World, death: Death) -> list[float | None]:
    """For each Task, the seconds until a later lease stored a Step, if one has."""
    next_step = "SELECT min(created_at) FROM tasks_step WHERE task_id = held.task_id AND fence > held.fence"
    rows = world.rows(f"SELECT ({next_step}) AS at FROM {_THEN}", death.tasks, death.fences)
    return [row.at and (row.at - death.at).total_seconds() for row in rows]
