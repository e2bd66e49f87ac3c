import json

import pytest

from superagent.stack import ports
from tests.scripted_model import call, in_turn
from tests.stack import Stack


def test_a_task_is_listed_shown_and_steered(stack):
    task = stack.reaches(stack.task(lambda request: call("ask", question="Which colour?")), "waiting_input")
    assert task["id"] in stack.cli("task", "list", "--status", "Waiting_Input").stdout
    assert "? Which colour?" in stack.cli("task", "show", task["id"]).stdout
    assert json.loads(stack.cli("task", "pause", task["id"], "--json").stdout)["status"] == "needs_human"
    assert "task resume" in stack.cli("task", "say", task["id"], "Teal,", "please.").stdout
    assert stack.cli("task", "cancel", task["id"]).returncode == 0
    assert "before it read this message from admin: Teal, please." in stack.cli("task", "show", task["id"]).stdout
    refused = stack.cli("task", "resume", task["id"])
    assert (refused.returncode, "is cancelled" in refused.stderr) == (1, True)
    retry = json.loads(stack.cli("task", "retry", task["id"], "--json").stdout)
    assert json.loads(stack.cli("task", "list", "--limit", 1, "--json").stdout)[0]["id"] == retry["id"]
    stack.api.post(f"tasks/{retry['id']}/cancel/")


def test_watch_tells_a_history_of_many_pages_and_saves_the_files(stack, tmp_path):
    reports = [call("report", text=f"Step {number} done.") for number in range(60)]
    task = stack.reaches(stack.task(in_turn(*reports, call("write_file", path="a", content="b"))), "succeeded")
    done = stack.cli("task", "watch", task["id"], cwd=tmp_path)
    assert done.stderr.count(" done.\n") == 60
    assert (tmp_path / "superagent-output" / task["id"] / "a").read_text() == "b"


def test_a_named_stack_on_loopback_is_reached_past_a_proxy(stack, tmp_path):
    elsewhere = {"SUPERAGENT_HOME": str(tmp_path), "SUPERAGENT_URL": f"{stack.url}/"}
    proxy = {"http_proxy": f"http://127.0.0.1:{next(ports.free_ports())}", "no_proxy": "", "NO_PROXY": ""}
    assert stack.cli("task", "list", **elsewhere, **proxy, SUPERAGENT_TOKEN=stack.token).returncode == 0
    assert "token is wrong" in stack.cli("task", "list", **elsewhere, SUPERAGENT_TOKEN="wrong").stderr


@pytest.mark.parametrize("typed", ["nothing", "../audit", "a?b", "é"])
def test_a_wrong_id_gives_one_sentence(stack, typed):
    done = stack.cli("task", "show", typed)
    assert (done.returncode, done.stderr.count("\n"), typed in done.stderr) == (1, 1, True)


@pytest.mark.parametrize(
    ("arguments", "environment", "sentence"),
    [
        (["task", "list"], {}, "start one with `superagent up`"),
        (["export"], {}, "start one with `superagent up`"),
        (["apply", "-"], {}, "start one with `superagent up`"),
        (["apply", "missing.yaml"], {}, "missing.yaml"),
        (["export"], {"SUPERAGENT_URL": "URL"}, "set SUPERAGENT_TOKEN"),
        (["export"], {"SUPERAGENT_URL": "no address", "SUPERAGENT_TOKEN": "t"}, "SUPERAGENT_URL must look like"),
        (["run", "Go."], {"SUPERAGENT_URL": "URL", "SUPERAGENT_TOKEN": "t"}, "does not answer"),
    ],
)
def test_with_no_stack_a_command_says_so_in_one_sentence(tmp_path, arguments, environment, sentence):
    idle = Stack(tmp_path)
    environment = {name: idle.url if value == "URL" else value for name, value in environment.items()}
    done = idle.cli(*arguments, input="roles: []", **environment)
    idle.close()
    assert (done.returncode, done.stderr.count("\n"), sentence in done.stderr) == (1, 1, True)
