import pytest

from tests.stack import Stack


@pytest.mark.slow
def test_a_revoked_first_token_stays_so_and_a_restart_gives_the_homes_owner_another(tmp_path):
    with Stack(tmp_path).migrated() as stack:
        revoked, [row] = stack.token, stack.list("tokens/")
        assert stack.cli("token", "revoke", row["id"]).returncode == 0
        assert "restart a local stack" in stack.cli("task", "list").stderr
        stack.stop()
        stack.start()
        assert stack.api.get("tasks/", headers={"Authorization": f"Bearer {revoked}"}).status_code == 401
        assert stack.cli("task", "list").returncode == 0
