"""People, and Tasks in a given state, for the tests of the API and the console."""

import pytest
from django.contrib.auth.models import User

from tasks.actions import leases, lifecycle
from tasks.actors import Actor


@pytest.fixture
def root(db) -> User:
    return User.objects.create_superuser("root")


@pytest.fixture
def ana(db) -> User:
    """She may log in to the console, and is no admin."""
    return User.objects.create_user("ana", is_staff=True)


@pytest.fixture
def leased(root):
    """Start a Task and claim it, as a Worker would."""

    def start(goal="Fix it.", owner=root) -> leases.Lease:
        lifecycle.start(lifecycle.NewTask(goal=goal, priority=100), actor=Actor.of(owner))
        task = leases.claim("code")
        return leases.Lease(task.id, task.fence)

    return start
