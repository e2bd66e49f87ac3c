"""What the Router is handed of the record, and what it never is."""

import pytest

from tasks.actions.governance import configuration
from tasks.actions.memory import indexing
from tests.record import person

QUESTION = "What did we say of the salary review?"


@pytest.fixture
def record(team):
    documents = [{"name": "pay", "text": "Each salary review is in May."}]
    configuration.apply({"projects": [{"name": "hr"}], "documents": documents}, tools={}, actor=person())
    team.says("Salary review: in the open.", conversation="old")
    team.says("Salary review: for hr.", conversation="old", project="hr")
    team.says("Salary review: in private.", conversation="chat:ana", private=True)
    team.route()
    indexing.catch_up()


def handed(team):
    return {hit["text"].split()[-1] for hit in team.calls[-1].batch.get("recalled", [])}


def test_a_group_gets_its_own_project_and_nothing_private_even_if_an_admin_asks(team, record):
    team.route(team.asks(QUESTION))
    assert handed(team) == {"open.", "May."}
    assert all(hit["source"] and hit["date"] and hit["by"] for hit in team.calls[-1].batch["recalled"])


def test_in_private_a_person_gets_their_projects_and_only_their_own_words(team, record):
    team.route(team.asks(QUESTION, conversation="chat:ana", private=True))
    assert handed(team) == {"open.", "hr.", "private.", "May."}
    team.route(team.asks(QUESTION, conversation="chat:ana", private=True, user=team.member("bo", "default:viewer")))
    assert handed(team) == {"open.", "May."}


def test_a_token_reaches_no_further_than_its_scope(team, record):
    team.route(team.asks(QUESTION, conversation="chat:ana", private=True, project="hr", scope="viewer:hr"))
    assert handed(team) == {"hr.", "May."}


def test_talk_that_was_not_said_to_the_agent_brings_nothing(team, record):
    team.route(team.says(QUESTION))
    assert QUESTION in team.calls[-1].heard and not handed(team)


def test_a_private_question_and_a_public_one_that_wait_together_are_not_answered_from_one_record(team, record):
    team.calls.clear()
    team.route(team.asks(QUESTION, conversation="chat:ana", private=True), team.asks("And the salary review?"))
    public = next(call for call in team.calls if "And the salary" in call.heard)
    assert "in the open" in public.heard and "in private." not in public.heard and "for hr" not in public.heard
