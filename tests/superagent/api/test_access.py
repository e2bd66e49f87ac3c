import pytest
from django.core.management import call_command

from tasks.actions.execution import artifacts
from tasks.models import ApiToken, Artifact, Task


@pytest.mark.parametrize("route", ["tasks/", "tasks/x/steps/", "events/", "replies/", "approvals/", "me/", "schema/"])
@pytest.mark.parametrize("header", ["", "Bearer", "Bearer wrong", "Bearer \0\xff", "Basic YTpi"])
def test_every_route_needs_a_token(db, client, route, header):
    response = client.get(f"/api/v1/{route}", headers={"Authorization": header})
    assert (response.status_code, response["WWW-Authenticate"]) == (401, "Bearer")


def test_a_console_login_is_no_token(client, root):
    client.force_login(root)
    assert client.get("/api/v1/tasks/").status_code == 401


def test_a_revoked_token_stops_working(api):
    ApiToken.objects.all().delete()
    assert api.read("tasks/").status_code == 401


def test_a_task_of_another_project_does_not_exist(api, anas_api, leased, shop):
    lease = leased(project="shop")
    artifacts.replace(lease, [artifacts.Content(Artifact.Kind.FILE, "a", b"private")])
    task = f"tasks/{lease.task_id}/"
    artifact = api.rows(f"{task}artifacts/")[0]
    reads = [task, f"{task}steps/", f"{task}messages/", f"{task}artifacts/", f"audit/?task={lease.task_id}"]
    assert {anas_api.read(route).status_code for route in [*reads, artifact["url"]]} == {404}
    for verb in ("cancel", "pause", "resume", "retry", "promote", "messages"):
        assert anas_api.send(f"{task}{verb}/", {"text": "Stop."}).status_code == 404
    assert [anas_api.rows(route) for route in ("tasks/", "threads/", "audit/", "subscriptions/")] == [[]] * 4
    assert anas_api.read(f"tasks/{anas_api.start()['id']}/artifacts/{artifact['id']}/download/").status_code == 404
    assert Task.objects.get(id=lease.task_id).status == "running"


def test_a_viewer_sees_a_task_and_may_not_steer_it(api, api_of):
    viewer, route = api_of("vic", "default:viewer"), f"tasks/{api.start()['id']}/"
    assert viewer.read(route).status_code == 200
    for verb in ("cancel", "pause", "resume", "retry", "promote", "messages"):
        assert viewer.send(f"{route}{verb}/", {"text": "Stop."}).status_code == 403
    assert viewer.send("tasks/", {"goal": "Go."}).status_code == 403


def test_what_began_in_private_is_seen_only_by_its_author_and_admins(api, anas_api, api_of, starting, deliver):
    event = anas_api.tell(kind="job", conversation="chat:ana", addressed=True, private=True)
    deliver()
    colleague = api_of("bo", "default:admin")
    for route in ("events/", "threads/", "tasks/", "subscriptions/", "replies/"):
        assert [len(each.rows(route)) for each in (api, anas_api, colleague)] == [1, 1, 0], route
    for route in (f"events/{event['id']}/", f"threads/{event['thread']}/", f"tasks/{event['task']}/"):
        assert [each.read(route).status_code for each in (api, anas_api, colleague)] == [200, 200, 404], route
    assert colleague.read("activity/?conversation=chat:ana").json() == {"undecided": 0, "tasks": [], "replies_due": 0}


def test_a_caller_can_ask_who_they_are(anas_api):
    assert anas_api.read("me/").json() == {"name": "ana", "is_admin": False, "levels": {"default": "operator"}}


def test_the_schema_is_valid_and_names_the_routes(api, tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", "--file", tmp_path / "schema.yaml")
    paths = api.read("schema/").json()["paths"]
    assert {"201", "200", "4XX"} == set(paths["/api/v1/tasks/"]["post"]["responses"])
    assert "/api/v1/tasks/{id}/messages/" in paths
