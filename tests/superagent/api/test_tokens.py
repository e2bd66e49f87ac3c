from datetime import timedelta

import pytest
from django.utils import timezone

from superagent.ingest.authorization import Authority
from tasks.access import Level
from tasks.actions.governance import schedules
from tasks.actions.routing import subscriptions
from tasks.actions.tasks import inbox
from tasks.models import ApiToken, Event, Message, Schedule, Task
from tests.record import take_lease
from tests.statements import statements


@pytest.fixture
def minted(api, root, shop):
    """A client with a new token of the admin's."""

    def mint(**fields):
        issued = api.send("tokens/", {"name": "script", **fields})
        assert issued.status_code == 201, issued.content
        client = type(api)(root)
        client.defaults["HTTP_AUTHORIZATION"] = f"Bearer {issued.json()['token']}"
        return client

    return mint


def test_a_scoped_token_of_an_admin_is_no_admin_and_sees_only_its_projects(api, minted):
    elsewhere, scoped = api.start()["id"], minted(projects=["Shop"], level="operator")
    assert scoped.read("me/").json() == {"name": "root", "is_admin": False, "levels": {"shop": "operator"}}
    own = scoped.start(project="shop")["id"]
    assert [task["id"] for task in scoped.rows("tasks/")] == [own]
    assert scoped.read(f"tasks/{elsewhere}/").status_code == 404
    assert scoped.read("configuration/").status_code == 403
    assert scoped.send("tasks/", {"goal": "Go.", "project": "shop", "no_sandbox": True}).status_code == 403


def test_a_token_cannot_do_more_than_its_level(minted, held):
    refused = minted(level="operator").send(f"approvals/{held().id}/decision/", {"decision": "approve"})
    assert (refused.status_code, "beyond this token's scope" in refused.json()["detail"]) == (403, True)


def test_a_viewers_token_only_reads(api, minted):
    task, reader = api.start()["id"], minted(level="viewer")
    assert reader.read(f"tasks/{task}/").status_code == 200
    for route in ("events/", "tasks/", f"tasks/{task}/cancel/"):
        assert reader.send(route, {"key": "k", "text": "Hello."}).json() == {"detail": "This token may only read."}


def test_a_scope_never_adds_to_its_owners_rights(anas_api, shop):
    assert anas_api.send("tokens/", {"name": "a", "projects": ["shop"]}).status_code == 400
    assert anas_api.send("tokens/", {"name": "a", "user": "root"}).status_code == 403
    token = anas_api.send("tokens/", {"name": "a", "level": "admin"}).json()["token"]
    me = anas_api.read("me/", headers={"Authorization": f"Bearer {token}"})
    assert me.json()["levels"] == {"default": "operator"}


@pytest.mark.parametrize("bounds", [{"level": "admin"}, {"projects": ["shop"]}, {"days": 1}])
def test_a_bounded_token_gets_no_other_token_and_no_link_code(minted, bounds):
    bounded = minted(**bounds)
    revoking = f"tokens/{ApiToken.objects.earliest('id').id}/revoke/"
    assert {bounded.send(route, {"name": "wider"}).status_code for route in ("tokens/", "me/link-code/", revoking)} == {
        403
    }


def test_an_event_keeps_the_scope_that_it_came_with(api, minted, held):
    approval, scoped = held(), minted(projects=["shop"], level="operator")
    event = Event.objects.get(id=scoped.tell("Look at it.", addressed=True)["id"])
    assert (event.project.name, Authority.of(event, event.actor()).projects) == ("shop", {("shop", True)})
    scoped.tell(f"/approve {approval.id}", addressed=True)
    scoped.tell(f"/stop {approval.task_id}", addressed=True)
    assert Task.objects.get().status == "waiting_approval"
    api.tell(f"/approve {approval.id}", addressed=True)
    assert Task.objects.get().status == "pending"


def test_a_scoped_token_does_not_see_what_its_owner_said_elsewhere(api, minted, starting, deliver):
    api.tell("For my eyes.", key="same", kind="job", conversation="chat:me", addressed=True, private=True)
    deliver()
    scoped = minted(projects=["shop"])
    assert [(len(api.rows(route)), len(scoped.rows(route))) for route in ("events/", "replies/")] == [(1, 0)] * 2
    assert scoped.send("events/", {"key": "same", "text": "Again."}).status_code == 409


def test_the_scope_follows_a_message_that_is_handed_back_and_a_schedule_that_a_task_makes(minted):
    scoped = minted(projects=["shop"], level="operator")
    scoped.send(f"tasks/{scoped.start(project='shop')['id']}/messages/", {"text": "Something else."})
    lease = take_lease()
    inbox.take(lease)
    subscriptions.hand_back(lease, Message.objects.get(), "Not mine.")
    assert Event.objects.get().actor().levels == {"shop": Level.OPERATOR}
    schedules.make(lease, "c1", expression="0 9 * * *", goal="Look.", zone=None)
    assert Schedule.objects.get().scope == "operator:shop"


def test_a_token_expires(minted):
    brief = minted(days=1)
    assert brief.read("me/").status_code == 200
    ApiToken.objects.filter(name="script").update(expires_at=timezone.now())
    refused = brief.read("me/")
    assert (refused.status_code, "has expired" in refused.json()["detail"]) == (401, True)


def test_use_is_noted_once_a_minute(api):
    def writes():
        with statements() as queries:
            api.read("me/")
        return sum(sql.startswith("UPDATE") for sql in queries)

    assert [writes(), writes()] == [1, 0]
    ApiToken.objects.update(used_at=timezone.now() - timedelta(minutes=2))
    assert writes() == 1


def test_people_list_and_revoke_their_own_tokens_and_admins_anyones(api, anas_api):
    (hers,), (_, roots) = anas_api.rows("tokens/"), api.rows("tokens/")
    assert (hers["user"], "token" in hers) == ("ana", False)
    assert anas_api.send(f"tokens/{roots['id']}/revoke/").status_code == 404
    assert api.send(f"tokens/{hers['id']}/revoke/").status_code == 200
    assert anas_api.read("me/").status_code == 401
    assert api.rows("audit/?action=token.revoked")[0]["detail"]["user"] == "ana"
