import pytest
from django.test import Client


@pytest.fixture
def console(root) -> Client:
    client = Client()
    client.force_login(root)
    return client
