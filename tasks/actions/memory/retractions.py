"""When a Memory is corrected or deleted, keep the messages and summaries that said it from bringing it back."""

from django.db import connection
from django.db.models import Q, TextField
from django.db.models.functions import Cast

from tasks.actions.memory import indexing
from tasks.audiences import may_read
from tasks.models import Event, Memory, Passage, Retraction, Step, Task
from tasks.recall.words import searchable

# A text that is no known source says the same if it has this share of the Memory's words, and at least three.
_SIMILAR, _FEWEST_WORDS = 0.7, 3
_COMPARED = 2000

_SHARING = """
SELECT reference, private_to, tsvector_to_array(words) FROM tasks_passage
WHERE words @@ %s::tsquery AND reference ~ '^(event|task|artifact):' AND (%s OR project_id = %s)
ORDER BY reference = ANY(%s) DESC, time DESC LIMIT %s
"""


def retract(old: Memory, correction: Memory | None) -> None:
    """With no correction, the Memory is being deleted, and its sources are no longer recalled."""
    if old.level == Memory.Level.TASK:
        return
    Retraction.objects.filter(correction=old).update(correction=correction)
    marks = [Retraction(reference=each, correction=correction) for each in _repeating(old, correction)]
    Retraction.objects.bulk_create(marks, ignore_conflicts=True)
    if correction is None:  # Also a source that another Memory's correction has marked.
        Retraction.objects.filter(reference__in=[mark.reference for mark in marks]).update(correction=None)
    indexing.remove(Retraction.objects.filter(correction=None).values_list("reference", flat=True))


def _repeating(old: Memory, correction: Memory | None) -> set[str]:
    words = _stems(old.text)
    newer = _stems(correction.text) if correction else set()
    # Of a correction, only what it takes back counts: "Tuesday", and not "deploy".
    wrong, added = (words - newer) or words, newer - words
    sources = _sources(old)
    # One that is not indexed yet, such as the summary of a Task that still runs, cannot be looked at.
    found = sources - set(Passage.objects.filter(reference__in=sources).values_list("reference", flat=True))
    if not wrong:
        return found
    everywhere = old.level == Memory.Level.ORGANISATION
    with connection.cursor() as cursor:
        query = " | ".join(f"'{word}'" for word in wrong)
        cursor.execute(_SHARING, [query, everywhere, old.project_id, list(sources), _COMPARED])
        # A private Memory says nothing about what a wider audience was told.
        rows = {ref: set(stems) for ref, said_to, stems in cursor.fetchall() if may_read(said_to, old.audience)}
    if old.state == Memory.State.REVIEW:  # Nobody was told it, and it may be a stranger's copy of something true.
        return found | (sources & rows.keys())
    if correction and added:
        # One that has the new word too is most likely where the correction came from.
        rows = {reference: stems for reference, stems in rows.items() if reference in sources or not added <= stems}
    # With no correction to say which word was wrong, a text that lacks one of them may be the truth.
    enough = max((_SIMILAR if correction else 1) * len(words), _FEWEST_WORDS)
    alike = {reference for reference, stems in rows.items() if len(stems & words) >= enough}
    return found | (sources & rows.keys()) | alike | _tasks_shown(old, list(rows.keys() - alike - sources))


def _sources(memory: Memory) -> set[str]:
    """The Task that wrote it, with its parents, and the Events that it heard."""
    if not (task := memory.task):
        return set()
    tasks = {task.id, task.parent_id or task.id, task.root_id or task.id}
    events = Event.objects.filter(Q(task__in=tasks) | Q(id=task.origin_id or 0)).values_list("id", flat=True)
    return {*(f"task:{id}" for id in tasks), *(f"event:{id}" for id in events)}


def _tasks_shown(memory: Memory, references: list[str]) -> set[str]:
    """Among these and the unfinished, the Tasks that were given the Memory, and so may repeat it in other words."""
    ids = [reference.removeprefix("task:") for reference in references if reference.startswith("task:")]
    later = Task.objects.filter(Q(id__in=ids) | Q(ended_at=None), updated_at__gte=memory.created_at)
    steps = Step.objects.filter(Q(kind=Step.Kind.BRIEF) | Q(data__tool="recall"), task__in=later)
    told = steps.alias(text=Cast("data", TextField()))
    return {f"task:{id}" for id in told.filter(text__contains=f"{memory},").values_list("task", flat=True)}


def _stems(text: str) -> set[str]:
    with connection.cursor() as cursor:
        cursor.execute("SELECT tsvector_to_array(to_tsvector('english', %s))", [searchable(text)])
        return set(cursor.fetchone()[0])
