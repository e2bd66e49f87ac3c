import json

import pytest
from click.testing import CliRunner

from superagent.cli.main import superagent
from superagent.stack import ports
from tasks.actions.people import api_tokens
from tasks.actions.tasks import creation
from tasks.actors import INSTALLER
from tests.scripted_model import call, in_turn
from tests.stack import Stack, git, make_repo, until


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


def test_a_detached_task_shows_its_diff_and_is_continued_and_taken_over_after_a_cancel(stack, tmp_path):
    repo = make_repo(tmp_path / "repo", {"total": "22\n"})
    stack.apply(projects=[{"name": "detached", "repo": repo}])
    goal = stack.model.goal(in_turn(call("write_file", path="total", content="42\x1b\n"), call("ask", question="So?")))
    id = stack.cli("run", goal, "--detach", cwd=repo).stdout.strip()
    stack.reaches({"id": id}, "waiting_input")
    _, row = stack.cli("task", "list", "--project", "detached").stdout.splitlines()
    assert id in row and "needs you: question" in row
    assert "no Project named 'detach'" in stack.cli("task", "list", "--project", "detach").stderr
    assert "-22\n+42\x1b\n" in stack.cli("task", "diff", id[:8].upper()).stdout
    stack.cli("task", "cancel", id[:8])
    assert "1 file changed" in stack.cli("task", "diff", id, "--stat").stdout
    branch = stack.cli("task", "take-over", id).stdout.split()[-1].rstrip(".")
    assert git(repo, "show", f"{branch}:total") == "42\x1b"
    more = stack.model.goal(in_turn(call("write_file", path="more", content="")))
    new = stack.reaches(json.loads(stack.cli("task", "follow-up", id, more, "--json").stdout), "succeeded")
    assert "2 files changed" in stack.cli("task", "diff", new["id"], "--stat").stdout


def test_setup_and_a_running_command_are_shown_and_need_nobody(stack, tmp_path):
    repo = make_repo(tmp_path / "repo", {"total": "22"})
    goal = stack.model.goal(in_turn(call("shell", command="true")))
    run = stack.spawn("run", goal, "--repo", repo, "--setup", "echo Fetching $((6 * 7)) packages; sleep 600")
    until("setup's output", lambda: "Fetching 42 packages" in stack.log.read_text())
    (task,) = (each for each in stack.list("tasks/") if each["goal"] == goal)
    assert "Fetching 42 packages" in stack.cli("task", "show", task["id"]).stdout.partition("Setup is running")[2]
    assert "setup is running" in next(row for row in stack.cli("task", "list").stdout.splitlines() if task["id"] in row)
    run.terminate()
    assert run.wait(60) == 130


def test_an_ambiguous_prefix_is_refused_with_the_choices(live_server, transactional_db, root):
    for id in ("bcd222222222", "bcd333333333"):
        creation.create(creation.NewTask(goal=f"Goal {id[-1]}"), INSTALLER, creation.DIRECT, id=id)
    env = {"SUPERAGENT_URL": live_server.url, "SUPERAGENT_TOKEN": api_tokens.issue_token(root, "t", actor=INSTALLER)}
    refused = CliRunner().invoke(superagent, ["task", "cancel", "bcd"], env=env)
    assert refused.exit_code == 1 and "  bcd222222222  Goal 2\n" in refused.stderr and "bcd333" in refused.stderr
    assert (
        CliRunner().invoke(superagent, ["task", "cancel", "bcd3"], env=env).stdout
        == "Task bcd333333333 is cancelled.\n"
    )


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
        (["run", "Go.", "--detach"], {}, "start one with `superagent up`"),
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
