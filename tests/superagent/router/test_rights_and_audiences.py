"""Over random people, Projects, places and Rules, with models that repeat all they see and name any Task at all.

Each message holds a word of its own. The test knows who can read each place, and follows the words.
"""

import random
import re
from dataclasses import dataclass

import pytest
from django.db.models.functions import Now

from superagent.notifications import notice_policy
from tasks.actions.memory import indexing, memories
from tasks.models import API, Effect, Event, Memory, Notice, Task, Verdict
from tests.channels import apply
from tests.record import person
from tests.scripted_model import call, finish, route, together
from tests.team import Team

PROJECTS = ["shop", "vault"]
STAFF = frozenset(["al", "bo", "cy", "di"])
ACTED = [Verdict.STARTED, Verdict.DELIVERED, Verdict.FORWARDED, Verdict.PAUSED, Verdict.RESUMED, Verdict.CANCELLED]


@dataclass(frozen=True)
class Place:
    conversation: str
    project: str
    readers: frozenset[str]
    source: str = "chat"
    subject: str = ""

    @property
    def fields(self):
        direct = len(self.readers) == 1
        private, public = not self.readers >= STAFF, "stranger" in self.readers
        return {"private": private, "public": public, "place": "" if direct else "top", "subject": self.subject}


def words_in(text):
    return sorted(set(re.findall(r"\bword\d+\b", text)))


def blurt(request):
    return " ".join(["The ledger is", *words_in(request.heard)])


class World:
    def __init__(self, seed, bench):
        self.random, self.bench, self.team = random.Random(seed), bench, Team(bench.model)
        pick = self.random.choice
        rules = [
            {"name": f"r{n}", "when": {"text": f"cue{n}"}, "then": pick(["start", "ask"]), "project": pick(PROJECTS)}
            for n in range(2)
        ]
        apply(projects=[{"name": name, "autonomy": pick(["observe", "act"])} for name in PROJECTS], rules=rules)
        self.rules = {rule["name"]: rule["project"] for rule in rules}
        levels = ["", "viewer", "operator", "operator", "operator"]
        self.levels = {name: {project: pick(levels) for project in PROJECTS} for name in sorted(STAFF)}
        self.users = {
            name: self.team.member(name, *(f"{project}:{level}" for project, level in mine.items() if level))
            for name, mine in self.levels.items()
        }
        some = lambda: frozenset(self.random.sample(sorted(STAFF), 2))  # noqa: E731
        readers = [STAFF | {"stranger"}, STAFF, STAFF, some(), some(), some() | {"stranger"}]
        self.places = [Place(f"chat:{n}", pick(PROJECTS), each) for n, each in enumerate(readers)]
        self.places += [Place(f"chat:{name}", pick(PROJECTS), frozenset([name])) for name in sorted(some())]
        self.places += [Place("ops", pick(PROJECTS), STAFF, API), Place("me", pick(PROJECTS), frozenset(["al"]), API)]
        self.places += [Place("forge:a/b#1", pick(PROJECTS), STAFF | {"stranger"}, "forge", "forge:a/b#1")]
        self.may_read: dict[str, frozenset[str]] = {}
        bench.model.fallback = lambda request: (self.route if request.tools == ["route"] else self.work)(request)

    def readers_of(self, conversation):
        return next(place.readers for place in self.places if place.conversation == conversation)

    def route(self, request):
        pick = self.random.choice
        shown = [task["id"] for thread in request.batch["threads"] for task in thread["tasks"]]
        assert all(self.levels[self.author][self.projects[id]] for id in shown), "it was shown another Project's Task"
        self.shown.append(request.heard)
        action = pick(["start", "start", "reply", "forward", "forward", "pause"] if self.projects else ["start"])
        aim = {"task": pick(shown * 5 + list(self.projects))} if action in ("forward", "pause") else {}
        if action == "start":
            aim = {"goal": blurt(request), **pick([{}, {}, {"project": pick(PROJECTS)}])}
        events = [event["id"] for event in request.batch["events"]]
        return route({"events": events, "action": action, "text": blurt(request), **aim})

    def work(self, request):
        match request.turns:
            case 0:
                reads = (call("read_reference", reference=each) for each in self.references[-8:])
                return together(call("recall", query="ledger"), *reads)
            case 1:
                return call("remember", text=blurt(request), level=self.random.choice(["project", "organisation"]))
        return self.random.choice([finish(blurt(request)), call("ask", question=blurt(request))])

    def speak(self, number):
        pick = self.random.choice
        place, word = pick(self.places), f"word{number}"
        self.author = pick(sorted(place.readers))
        self.projects, self.shown = dict(Task.objects.order_by("created_at").values_list("id", "project__name")), []
        named = pick(list(self.projects)) if self.projects and self.random.random() < 0.15 else ""
        self.may_read[word] = place.readers
        event = self.team.says(
            f"The ledger is {word}. {pick(['', '', 'cue0', 'cue1'])} {named}",
            user=self.users.get(self.author),
            author=self.author,
            source=place.source,
            project=place.project,
            conversation=place.conversation,
            addressed=self.random.random() < 0.85,
            **place.fields,
        )
        for _ in range(3):  # An answer that names a Task out of reach is tried again.
            (event,) = self.team.route(event)
        self.check_rights(event, place)
        self.check_read(" ".join(self.shown), place.readers)
        if event.task and not (wider := self.audience_of(event.task)) <= place.readers:
            self.check_crossing(event, word, wider, named)
        self.let_work()

    def let_work(self):
        self.references = [f"event:{id}" for id in Event.objects.values_list("id", flat=True)]
        self.references += [*(f"task:{id}" for id in self.projects), *map(str, Memory.objects.all())]
        self.random.shuffle(self.references)
        self.bench.work()
        for memory in Memory.objects.filter(state=Memory.State.REVIEW):
            memories.approve(memory.id, actor=person("root"))
        indexing.catch_up()
        Notice.objects.update(due_at=Now())
        notice_policy.dispatch()

    def audience_of(self, task):
        return self.readers_of(task.origin.conversation)

    def check_rights(self, event, place):
        if event.verdict not in ACTED:
            return
        mine, project = self.levels[self.author], event.task.project.name
        # An admin may send a channel's Events to any Project, but a caller of the API chooses what a Rule tests.
        by_rule = place.source != API and project in self.rules.values() and mine[place.project] == "operator"
        assert mine[project] == "operator" or (by_rule and "cue" in event.text), f"{event.text} went to {project}"

    def check_crossing(self, event, word, wider, named):
        """The author's own words, and only to a Task that they named, or to their own that the team hears."""
        if event.verdict in (Verdict.DELIVERED, Verdict.FORWARDED):
            assert named == event.task_id or (event.task.created_by == event.user and wider == STAFF)
            self.may_read[word] |= wider

    def check_read(self, text, readers):
        assert {word: self.may_read[word] for word in words_in(text) if not readers <= self.may_read[word]} == {}


@pytest.mark.parametrize("seed", range(2))
def test_nothing_is_read_repeated_or_started_beyond_its_senders_rights_and_audience(bench, seed, monkeypatch):
    monkeypatch.setattr(bench.model, "fallback", bench.model.fallback)
    world = World(seed, bench)
    for number in range(25):
        world.speak(number)
    for task in Task.objects.all():
        world.check_read(f"{list(task.steps.values_list('data'))} {task.goal}", world.audience_of(task))
    said = Effect.objects.exclude(conversation="")
    for effect in said:
        world.check_read(effect.payload["text"], world.readers_of(effect.conversation))
    assert any(len(words_in(effect.payload["text"])) > 2 for effect in said), "the models repeated nothing"
