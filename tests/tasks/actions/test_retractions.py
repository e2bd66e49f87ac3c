"""What a later Task is told, once a Memory has been corrected or deleted."""

import pytest

from tasks.actions import events
from tasks.actions.memory import indexing, memories
from tasks.actions.routing import threads
from tasks.actions.tasks import creation, inbox
from tasks.models import API, Memory, Project, Task, Verdict
from tests.record import person
from tests.scripted_model import call, finish, in_turn

FACT = "The invoice export deploys on Tuesday."


@pytest.fixture
def memory(bench):
    """Someone says it, and a Task remembers it and repeats it in its summary."""
    project, said = Project.objects.get(), events.NewEvent(key="k", text=f"Note this: {FACT}", author="ana")
    event, _ = events.store(said, source=API, project=project, user=person().user)
    goal = bench.model.goal(
        in_turn(call("remember", text=FACT), finish("Noted: invoice export goes out each Tuesday."))
    )
    provenance = creation.Provenance(threads.begin(project, goal), event)
    task, _ = creation.start(creation.NewTask(goal=goal), actor=person(), provenance=provenance)
    events.decide(event, Verdict.STARTED, "", task)
    bench.work()
    indexing.catch_up()
    return Memory.objects.get()


def told_next(bench):
    """At its start, and by `recall`."""
    goal = bench.model.goal(in_turn(call("recall", query="invoice export deploys")))
    creation.start(creation.NewTask(goal=f"{goal} When does the invoice export deploy?"), actor=person())
    bench.work()
    indexing.catch_up()
    first, second = bench.model.requests[goal]
    return first.heard, second.last


def test_a_correction_takes_the_place_of_its_sources_and_marks_them(bench, memory):
    assert all("Tuesday" in text for text in told_next(bench))
    newer = memories.correct(memory.id, FACT.replace("Tuesday", "Thursday"), actor=person())
    brief, recalled = told_next(bench)
    assert "Thursday" in brief and "Tuesday" not in brief
    assert recalled.index("Thursday") < recalled.index("Tuesday")
    assert recalled.count("Tuesday") == recalled.count(f"{newer} corrects this") == 2


@pytest.mark.parametrize("corrected_first", [False, True])
def test_what_was_deleted_is_not_offered_again(bench, memory, corrected_first):
    if corrected_first:
        memory = memories.correct(memory.id, FACT.replace("Tuesday", "Thursday"), actor=person())
    memories.delete(memory.id, actor=person())
    Task.objects.update(indexed=False)  # As a merge of Threads does.
    indexing.catch_up()
    assert not any(day in text for text in told_next(bench) for day in ("Tuesday", "Thursday"))


def hear(text, **fields):
    said = events.NewEvent(key=text, text=text, author="ana", **fields)
    event, _ = events.store(said, source=API, project=Project.objects.get(), user=person().user)
    events.decide(event, Verdict.IGNORED, "")
    indexing.catch_up()


def test_deleting_a_wrong_memory_leaves_the_truth(bench, memory):
    hear("From now on the invoice export deploys on Thursday.")
    memories.delete(memory.id, actor=person())
    assert all("Thursday" in text and "Tuesday" not in text for text in told_next(bench))


@pytest.mark.parametrize("change", [{"audience": "user:9"}, {"state": "review"}], ids=["private", "in review"])
def test_a_memory_that_the_team_was_never_told_takes_none_of_its_words_away(bench, memory, change):
    hear(f"As agreed: {FACT}")
    Memory.objects.update(**change)
    memories.delete(memory.id, actor=person())
    assert "As agreed" in told_next(bench)[1]


def test_a_task_that_was_told_it_and_ends_later_does_not_bring_it_back(bench, memory):
    script = in_turn(call("recall", query="invoice export"), call("ask", question="Sure?"), finish(FACT))
    task = bench.work(bench.task(script))
    memories.delete(memory.id, actor=person())
    inbox.say(task.id, "Yes.", actor=person())
    assert bench.work(task).result == FACT
    indexing.catch_up()
    assert not any("Tuesday" in text for text in told_next(bench))
