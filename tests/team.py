import uuid

import pytest
from django.contrib.auth.models import Group
from django.db.models.functions import Now

from superagent import delivery
from superagent.ingest import intake
from superagent.notifications import notice_policy
from superagent.router import routing
from tasks.actions.events import NewEvent
from tasks.models import API, Effect, Event, Notice, Project
from tests.record import person
from tests.scripted_model import ScriptedModel, route, route_all


class Team:
    """People who talk, and the Router's queues, run by hand in this process."""

    def __init__(self, model):
        self.model, self._read = model, set()
        self.router = route_all("ignore")
        model.fallback = lambda request: self.router(request)

    @property
    def calls(self):
        return self.model.requests[""]

    def member(self, name, *groups):
        user = person(name, admin=False).user
        user.groups.set(Group.objects.filter(name__in=groups))
        return user

    def says(self, text, *, user=None, project="default", source=API, **fields) -> Event:
        fields = {"key": uuid.uuid4().hex, "author": user.username if user else "ana", "conversation": "ops"} | fields
        user = user or (person().user if source == API else None)
        return intake.receive(
            NewEvent(text=text, **fields), source=source, project=Project.objects.get(name=project), user=user
        )

    def asks(self, text, **fields) -> Event:
        return self.says(text, addressed=True, **fields)

    def route(self, *events: Event) -> list[Event]:
        """Let each pause pass once, and return these Events as they then are."""
        Event.objects.undecided().update(due_at=Now())
        for project in Project.objects.all():
            routing.route(project.id)
        return [Event.objects.get(id=event.id) for event in events]

    def starts(self, text="Fix the timeout.", **fields):
        """Ask for work, and return its Task."""
        self.router = route_all("start")
        (event,) = self.route(self.asks(text, **fields))
        return event.task

    def decides(self, event, action, **fields) -> Event:
        self.router = route({"events": [str(event.id)], "action": action, **fields})
        return self.route(event)[0]

    def hears(self, conversation="ops") -> list[str]:
        """Let the short delays pass, and return what has been said there since the last look."""
        for _ in range(2):
            Notice.objects.filter(due_at__lt=Now() + notice_policy.BATCH_DELAY * 5).update(due_at=Now())
            notice_policy.dispatch()
        delivery.deliver_due()
        said = Effect.objects.filter(conversation=conversation, state="done").exclude(id__in=self._read).order_by("id")
        self._read |= {effect.id for effect in said}
        return [effect.payload["text"] for effect in said]


@pytest.fixture(scope="session")
def router_model():
    model = ScriptedModel()
    yield model
    model.close()


@pytest.fixture
def team(db, router_model, monkeypatch):
    for name, value in router_model.env.items():
        monkeypatch.setenv(name, value)
    # The test's one transaction must outlive the calls before which the Router gives its connection back.
    monkeypatch.setattr("django.db.connection.close", lambda: None)
    monkeypatch.setattr("workers.llm.client.PAUSES", ())
    router_model.requests.clear()
    return Team(router_model)
