from tasks.actions.people import accounts
from tasks.models import LinkCode
from tests.channels import apply


def test_a_code_links_one_proved_account_once_and_only_in_time(team):
    apply(channels=[{"name": "chat", "kind": "alertmanager", "token": "some-token"}])
    bo = team.member("bo", "default:operator")

    def says(code, account):
        return team.asks(f"/link {code}", source="chat", account=account).verdict

    code = accounts.issue_code(bo)
    assert [says("wrong", "U1"), says(code, ""), says(code.upper(), "U1"), says(code, "U2")] == [
        "ignored",
        "ignored",
        "obeyed",
        "ignored",
    ]
    late = accounts.issue_code(bo)
    LinkCode.objects.update(expires_at="2000-01-01T00:00Z")
    assert says(late, "U3") == "ignored"
    assert [accounts.owner_of("chat", account) for account in ("U1", "U2", "U3")] == [bo, None, None]
