from datetime import timedelta
from uuid import uuid4

import pytest
from django.test import Client
from django.utils import timezone

from superagent import delivery
from superagent.notifications import notice_policy
from tasks.actions.people import api_tokens
from tasks.actors import INSTALLER
from tasks.models import Effect, Notice, Rule


class Api(Client):
    """Calls the API with one person's token."""

    def __init__(self, user):
        super().__init__(headers={"Authorization": f"Bearer {api_tokens.issue_token(user, 'test', actor=INSTALLER)}"})

    def read(self, route, **options):
        return self.get(route if "://" in route else f"/api/v1/{route}", **options)

    def send(self, route, body=""):
        return self.post(f"/api/v1/{route}", body, content_type="application/json")

    def rows(self, route):
        return self.read(route).json()["results"]

    def start(self, **fields):
        response = self.send("tasks/", {"goal": "Fix it.", **fields})
        assert response.status_code == 201, response.content
        return response.json()

    def tell(self, text="Hello.", **fields):
        response = self.send("events/", {"key": uuid4().hex, "text": text, **fields})
        assert response.status_code == 202, response.content
        return response.json()


@pytest.fixture
def api(root) -> Api:
    return Api(root)


@pytest.fixture
def anas_api(ana) -> Api:
    return Api(ana)


@pytest.fixture
def api_of(member):
    return lambda name, *groups: Api(member(name, *groups))


@pytest.fixture
def starting(api):
    """With this Rule, an Event of the kind `job` starts a Task, and no model is asked."""
    return Rule.objects.create(name="jobs", when={"kind": ["job"]}, then="start")


@pytest.fixture
def deliver(db):
    """Tell all news now, as the `deliver` queue would once it is due."""

    def run():
        notice_policy.dispatch()
        Notice.objects.update(due_at=timezone.now())
        notice_policy.dispatch()
        Effect.objects.filter(state="pending").update(due_at=timezone.now() - timedelta(hours=1))
        delivery.deliver_due()

    return run
