import json
import os
import pty
import re
import select
import signal
import subprocess
import threading

import pytest

from tasks import limits
from tests.scripted_model import call, finish, in_turn, refuse, say, together
from tests.stack import Stack, git, make_repo, until

FIX = call("edit_file", path="total", old="22", new="42")
CHECK = 'echo "total is $(cat total)"; grep -q 42 total'


@pytest.fixture
def no_stack(tmp_path):
    idle = Stack(tmp_path)
    yield idle
    idle.close()


def task_with(stack, goal):
    return until("the Task", lambda: next((task for task in stack.list("tasks/") if task["goal"] == goal), None))


def test_a_fix_ends_with_its_evidence_branch_and_usage_and_leaves_the_checkout_alone(stack, tmp_path):
    repo = make_repo(tmp_path / "my shop", {"total": "22", "other": ""})
    (repo / "notes").write_text("unsaved")
    os.utime(repo / "other", (1, 1))  # a plain `git status` would now refresh the index
    index = (repo / ".git/index").read_bytes()
    goal = stack.model.goal(in_turn(FIX, finish("Counted them all.")))
    done = stack.cli("run", goal, "--repo", "my shop", "--check", CHECK, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert (repo / ".git/index").read_bytes() == index
    assert git(repo, "rev-parse", "HEAD")[:10] in done.stderr and "uncommitted work (1 path)" in done.stderr
    assert "• Edit total\n    -22\n    +42\n" in done.stderr
    assert re.search(
        r", verified.*Counted them all.*before: failed.*total is 22.*after:  passed.*total is 42.*cost unknown",
        done.stdout,
        re.DOTALL,
    )
    suggested = re.search(r"See it: +(.*)", done.stdout)[1]
    assert "+42" in subprocess.check_output(suggested, shell=True, text=True)


def test_a_projects_repository_gets_the_callers_toolchain(stack, tmp_path):
    repo = make_repo(tmp_path / "repo", {"total": "22", ".gitignore": "node_modules"})
    (repo / "node_modules").mkdir()
    (repo / "node_modules/left-pad").touch()
    stack.apply(projects=[{"name": "lender", "repo": repo, "checks": "test -e node_modules/left-pad"}])
    done = stack.cli("run", stack.model.goal(in_turn(FIX)), "--project", "Lender", "--json")
    assert json.loads(done.stdout)["verified"], done.stderr


def test_a_workflows_usage_counts_its_nodes(stack):
    nodes = [{"id": id, "goal": stack.model.goal(finish())} for id in ("one", "two")]
    stack.apply(workflows=[{"name": "pair", "nodes": nodes}])
    done = stack.cli("run", "Do the pair.", "--workflow", "pair")
    shown = stack.cli("task", "show", task_with(stack, "Do the pair.")["id"])
    for said in (done.stdout, shown.stdout):
        assert re.search(r"2 model calls · [\d,]+ tokens \([\d,]+ in, 40 out\) · cost unknown", said), said


def test_with_no_repository_the_files_are_shown_and_saved(stack, tmp_path):
    goal = stack.model.goal(in_turn(call("write_file", path="a/poem.txt", content="[bold]Roses\x1b[2J\n")))
    done = stack.cli("run", goal, "--json", cwd=tmp_path)
    saved = tmp_path / "superagent-output" / json.loads(done.stdout)["id"]
    assert (saved / "a/poem.txt").read_text() == "[bold]Roses\x1b[2J\n"
    assert "unverified" in done.stderr and "[bold]Roses\n" in done.stderr and "\x1b" not in done.stderr


def test_very_many_files_arrive_unpacked_and_no_link_is_made(stack, tmp_path):
    goal = stack.model.goal(in_turn(call("shell", command="touch $(seq 150); chmod +x 7; ln -s .. link")))
    saved = tmp_path / "superagent-output" / json.loads(stack.cli("run", goal, "--json", cwd=tmp_path).stdout)["id"]
    assert [os.access(saved / name, os.X_OK) for name in ("7", "150")] == [True, False]
    assert {path.name for path in saved.iterdir()} == {str(number) for number in range(1, 151)}


def test_a_failure_ends_with_its_reason_and_what_to_do(stack):
    done = stack.cli("run", stack.model.goal(refuse(401, "Wrong key.")), "--json")
    task = json.loads(done.stdout)
    reason, advice = done.stderr.splitlines()[-2:]
    assert (done.returncode, task["status"], reason) == (1, "needs_human", task["reason"])
    assert f"superagent task resume {task['id']}" in advice


@pytest.mark.parametrize(
    ("arguments", "sentence"),
    [
        (["Go.", "--repo", "missing"], "missing does not exist."),
        (["Go.", "--repo", "."], "is not a git repository"),
        (["Go.", "--repo", "empty"], "has no commits"),
        (["Go.", "--repo", ""], "--repo is empty"),
        (["Go.", "--check", ""], "The check is empty."),
        (["x" * (limits.GOAL_CHARACTERS + 1)], "The goal has 50,001 characters"),
    ],
)
def test_bad_input_is_refused_before_any_stack_starts(no_stack, arguments, sentence):
    git(no_stack.folder, "init", "empty")
    done = no_stack.cli("run", *arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert sentence in done.stderr and not no_stack.home.exists()


def test_ctrl_c_cancels_the_task(stack):
    goal = stack.model.goal(in_turn(call("report", text="Ready for Ctrl-C."), call("wait", seconds=600)))
    run = stack.spawn("run", goal)
    # After a Ctrl-C in the middle of an import, Python ends by the signal whatever the exit code.
    until("the live view", lambda: "Ready for Ctrl-C." in stack.log.read_text())
    task = stack.reaches(task_with(stack, goal), "waiting_input")
    run.send_signal(signal.SIGINT)
    assert (run.wait(60), stack.reaches(task, "cancelled")["reason"]) == (130, "admin cancelled it.")


def test_the_live_view_rides_out_a_restart_of_web(stack):
    restarted = threading.Event()
    goal = stack.model.goal(lambda request: restarted.wait(50) and finish())
    run = stack.spawn("run", goal)
    until("the first call", lambda: stack.model.requests[goal])
    stack.kill("web")
    restarted.set()
    assert run.wait(120) == 0


def test_with_no_terminal_a_question_is_answered_by_task_say(stack):
    goal = stack.model.goal(in_turn(call("ask", question="Which colour?")))
    run = stack.spawn("run", goal)
    task = task_with(stack, goal)
    until("the advice", lambda: f"superagent task say {task['id']}" in stack.log.read_text())
    assert stack.cli("task", "say", task["id"], "Teal.").returncode == 0
    assert (run.wait(60), "Teal." in stack.calls(task)[-1].heard) == (0, True)


def test_on_a_terminal_a_question_is_answered_in_place(stack):
    goal = stack.model.goal(in_turn(together(say("\x1b]0;title\x07Hello"), call("ask", question="Which colour?"))))
    keyboard, terminal = pty.openpty()
    run = subprocess.Popen(
        [*stack.command, "run", goal],
        env=stack.environment | {"TERM": "xterm"},
        cwd=stack.folder,
        preexec_fn=lambda: os.login_tty(terminal),
    )
    shown = bytearray()

    def shows(text):
        while select.select([keyboard], [], [], 0)[0]:
            shown.extend(os.read(keyboard, 65536))
        return text in shown

    try:
        until("the question", lambda: shows(b"Your answer:"))
        os.write(keyboard, "Türkis.\n".encode())
        until("the end", lambda: shows(b"succeeded") and run.poll() is not None)
    finally:
        run.kill()
        os.close(keyboard)
        os.close(terminal)
    assert "Türkis." in stack.model.requests[goal][-1].heard
    assert (run.returncode, b"Which colour?" in shown, b"\x1b]0;" in shown) == (0, True, False)


@pytest.mark.slow
def test_a_question_that_nobody_could_answer_ends_a_run_with_its_own_stack(no_stack):
    done = no_stack.migrated().cli("run", no_stack.model.goal(call("ask", question="Which colour?")))
    assert done.returncode == 1
    assert "Which colour?" in done.stderr and "`superagent up`" in done.stderr.splitlines()[-1]
