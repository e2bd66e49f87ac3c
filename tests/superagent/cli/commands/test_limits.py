"""`pause`, `resume` and `quota`, and their routes."""

import json

from click.testing import CliRunner

from superagent.cli.main import superagent
from tasks.actions.governance import platform
from tasks.actions.people import api_tokens
from tasks.actors import INSTALLER
from tasks.models import Quota
from tests import channels


def cli_of(user, live_server):
    token = api_tokens.issue_token(user, "test", actor=INSTALLER)
    runner = CliRunner(env={"SUPERAGENT_URL": live_server.url, "SUPERAGENT_TOKEN": token})
    return lambda *arguments: runner.invoke(superagent, arguments, catch_exceptions=False)


def test_only_an_admin_pauses_and_resumes_everything(live_server, root, ana):
    cli, hers = cli_of(root, live_server), cli_of(ana, live_server)
    assert (hers("pause").exit_code, platform.current().paused_at) == (1, None)
    assert "paused by root (A bad release.)" in cli("pause", "--reason", "A bad release.").stdout
    assert (hers("resume").exit_code, platform.current().pause_reason) == (1, "A bad release.")
    assert json.loads(cli("resume", "--json").stdout) == {"paused": False, "by": "", "reason": "", "since": None}


def test_quotas_are_listed_with_their_use_for_admins(live_server, root, member, leased):
    leased()
    Quota.objects.all().delete()
    channels.apply(quotas=[{"scope": "project", "period": "day", "cost": 2.5, "concurrent": 4}])
    cli = cli_of(root, live_server)
    assert [line.split() for line in cli("quota").stdout.splitlines()[1:]] == [
        ["each", "project", "day", "concurrent", "1", "4", "default"],
        ["each", "project", "day", "cost", "$0.00", "$2.50"],
    ]
    assert json.loads(cli("quota", "--json").stdout)[0]["cost"] == 2.5
    assert "Only an admin" in cli_of(member("bo"), live_server)("quota").stderr
