import pytest


def test_an_approval_shows_what_would_run_and_is_decided_once(api, held):
    approval = held()
    (row,) = api.rows("approvals/?status=pending")
    assert (row["task"], row["arguments"], row["diff"]) == (approval.task_id, {"command": "make deploy"}, "+new")
    route = f"approvals/{row['id']}/"
    decided = api.send(f"{route}decision/", {"decision": "approve"}).json()
    assert (decided["status"], decided["decided_by"]) == ("approved", "root")
    assert api.send(f"{route}decision/", {"decision": "reject", "reason": "Too late."}).status_code == 409
    assert (api.read(route).json(), api.rows("approvals/?status=pending")) == (decided, [])


@pytest.mark.parametrize(
    ("group", "status"), [("shop:admin", 404), ("default:operator", 403), ("default:approver", 200)]
)
def test_it_takes_an_approver_of_the_project_to_decide(api_of, held, group, status):
    assert api_of("bo", group).send(f"approvals/{held().id}/decision/", {"decision": "reject"}).status_code == status


@pytest.mark.parametrize(
    ("decision", "sentence"),
    [
        ("approved", "decision: There is no such decision; did you mean 'approve'?"),
        ("request_info", "Say in the reason what you want to know."),
    ],
)
def test_a_wrong_decision_is_refused_in_a_sentence(api, held, decision, sentence):
    response = api.send(f"approvals/{held().id}/decision/", {"decision": decision})
    assert (response.status_code, response.json()) == (400, {"detail": sentence})
