import pytest
from django.test import Client

from tasks.actions import people
from tasks.actors import INSTALLER


class Api(Client):
    """Calls the API with one person's token."""

    def __init__(self, user):
        super().__init__(headers={"Authorization": f"Bearer {people.issue_token(user, 'test', actor=INSTALLER)}"})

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


@pytest.fixture
def api(root) -> Api:
    return Api(root)


@pytest.fixture
def anas_api(ana) -> Api:
    return Api(ana)
