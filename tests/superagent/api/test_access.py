import pytest
from django.core.management import call_command

from tasks.actions import artifacts
from tasks.models import ApiToken, Artifact, Task


@pytest.mark.parametrize("route", ["tasks/", "tasks/x/steps/", "threads/", "audit/", "configuration/", "schema/"])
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


def test_someone_elses_task_does_not_exist_for_a_non_admin(api, anas_api, leased):
    lease = leased()
    artifacts.replace(lease, [artifacts.Content(Artifact.Kind.FILE, "a", b"private")])
    task = f"tasks/{lease.task_id}/"
    artifact = api.rows(f"{task}artifacts/")[0]
    reads = [task, f"{task}steps/", f"{task}messages/", f"{task}artifacts/", f"audit/?task={lease.task_id}"]
    assert {anas_api.read(route).status_code for route in [*reads, artifact["url"]]} == {404}
    for verb in ("cancel", "pause", "resume", "retry", "messages"):
        assert anas_api.send(f"{task}{verb}/", {"text": "Stop."}).status_code == 404
    assert [anas_api.rows(route) for route in ("tasks/", "threads/", "audit/")] == [[], [], []]
    assert anas_api.read(f"tasks/{anas_api.start()['id']}/artifacts/{artifact['id']}/download/").status_code == 404
    assert Task.objects.get(id=lease.task_id).status == "running"


def test_the_schema_is_valid_and_names_the_routes(api, tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", "--file", tmp_path / "schema.yaml")
    paths = api.read("schema/").json()["paths"]
    assert {"201", "200", "4XX"} == set(paths["/api/v1/tasks/"]["post"]["responses"])
    assert "/api/v1/tasks/{id}/messages/" in paths
