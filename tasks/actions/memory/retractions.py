"""When a Memory is corrected or deleted, mark the messages and summaries that repeat it, so it does not return."""

from django.db import connection
from django.db.models import Q, TextField
from django.db.models.functions import Cast

from tasks.actions.memory import indexing
from tasks.audiences import may_read
from tasks.models import Event, Memory, Passage, Retraction, Step, Task
from tasks.recall.words import searchable

# A text other than a known source repeats a Memory if it has this fraction of its words, and at least three.
_SIMILAR, _FEWEST_WORDS = 0.7, 3
_COMPARED = 2000

_SHARING = """
SELECT reference, private_to, tsvector_to_array(words) FROM tasks_passage
WHERE words @@ %s::tsquery AND reference ~ '^(event|task|artifact):' AND (%s OR project_id = %s)
ORDER BY reference = ANY(%s) DESC, time DESC LIMIT %s
"""


def retract(old: Memory, correction: Memory | None) -> None:
    """Mark the texts that repeat `old`. With no correction, the Memory is being deleted, and they leave the index."""
    if old.level == Memory.Level.TASK:
        return
    Retraction.objects.filter(correction=old).update(correction=correction)
    marks = [Retraction(reference=each, correction=correction) for each in _repeating(old, correction)]
    Retraction.objects.bulk_create(marks, ignore_conflicts=True)
    if correction is None:  # Include sources that another Memory's correction has already marked.
        Retraction.objects.filter(reference__in=[mark.reference for mark in marks]).update(correction=None)
    indexing.remove(Retraction.objects.filter(correction=None).values_list("reference", flat=True))


def _repeating(old: Memory, correction: Memory | None) -> set[str]:
    """Return the references of the Events, Tasks and artifacts that repeat `old`."""
    words = _stems(old.text)
    newer = _stems(correction.text) if correction else set()
    # With a correction, only the words that it removes count: "Tuesday", but not "deploy".
    wrong, added = (words - newer) or words, newer - words
    sources = _sources(old)
    # A source that is not indexed yet, such as a running Task's summary, cannot be compared, so it is marked.
    found = sources - set(Passage.objects.filter(reference__in=sources).values_list("reference", flat=True))
    if not wrong:
        return found
    everywhere = old.level == Memory.Level.ORGANISATION
    with connection.cursor() as cursor:
        query = " | ".join(f"'{word}'" for word in wrong)
        cursor.execute(_SHARING, [query, everywhere, old.project_id, list(sources), _COMPARED])
        # A private Memory says nothing about what a wider audience was told.
        rows = {ref: set(stems) for ref, said_to, stems in cursor.fetchall() if may_read(said_to, old.audience)}
    if old.state == Memory.State.REVIEW:  # No Task was shown it, and it may be an outsider's copy of a true text.
        return found | (sources & rows.keys())
    if correction and added:
        # A text that also has the new words is most likely the source of the correction.
        rows = {reference: stems for reference, stems in rows.items() if reference in sources or not added <= stems}
    # With no correction to say which word was wrong, a text that lacks one of them may be the truth.
    enough = max((_SIMILAR if correction else 1) * len(words), _FEWEST_WORDS)
    alike = {reference for reference, stems in rows.items() if len(stems & words) >= enough}
    return found | (sources & rows.keys()) | alike | _tasks_shown(old, list(rows.keys() - alike - sources))


def _sources(memory: Memory) -> set[str]:
    """Return the Task that wrote the Memory, its parent and root, and the Events that they received."""
    if not (task := memory.task):
        return set()
    tasks = {task.id, task.parent_id or task.id, task.root_id or task.id}
    events = Event.objects.filter(Q(task__in=tasks) | Q(id=task.origin_id or 0)).values_list("id", flat=True)
    return {*(f"task:{id}" for id in tasks), *(f"event:{id}" for id in events)}


def _tasks_shown(memory: Memory, references: list[str]) -> set[str]:
    """Return the Tasks, among these and all unfinished ones, that were shown the Memory and so may paraphrase it."""
    ids = [reference.removeprefix("task:") for reference in references if reference.startswith("task:")]
    later = Task.objects.filter(Q(id__in=ids) | Q(ended_at=None), updated_at__gte=memory.created_at)
    steps = Step.objects.filter(Q(kind=Step.Kind.BRIEF) | Q(data__tool="recall"), task__in=later)
    told = steps.alias(text=Cast("data", TextField()))
    return {f"task:{id}" for id in told.filter(text__contains=f"{memory},").values_list("task", flat=True)}


def _stems(text: str) -> set[str]:
    with connection.cursor() as cursor:
        cursor.execute("SELECT tsvector_to_array(to_tsvector('english', %s))", [searchable(text)])
        return set(cursor.fetchone()[0])
