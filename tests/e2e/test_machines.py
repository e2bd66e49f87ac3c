import os
import signal
import subprocess
import sys
import uuid

import httpx2
import pytest

from tests.scripted_model import call, finish, in_turn
from tests.stack import until


@pytest.fixture
def lend(stack, tmp_path, bwrap):
    """Connect a Machine from the one file, with a Python that has no packages."""
    program, started = tmp_path / "executor.pyz", []
    program.write_bytes(httpx2.get(f"{stack.url}/executor.pyz", trust_env=False).content)
    name = f"laptop-{uuid.uuid4().hex[:6]}"
    token = stack.api.post("machines/", json={"name": name}).json()["token"]

    def connect(*options):
        argv = [sys._base_executable, "-I", "-S", program, "connect", stack.url, "--name", name, "--bwrap", bwrap]
        environment = {"PATH": os.environ["PATH"], "SUPERAGENT_MACHINE_TOKEN": token}
        daemon = subprocess.Popen([*argv, "--root", connect.root, *options], env=environment, stderr=subprocess.PIPE)
        started.append(daemon)
        return daemon

    connect.name, connect.root = name, tmp_path / "my root"
    yield connect
    for daemon in started:
        daemon.send_signal(signal.SIGCONT)
        daemon.terminate()
        daemon.communicate()


def files(lend, task):
    return lend.root / "superagent-tasks" / task["id"] / "work/files"


def test_a_task_waits_for_its_machine_and_leaves_its_files_there(stack, lend, tmp_path):
    (tmp_path / "diary").write_text("private")
    script = in_turn(call("shell", command=f"echo once >> log; ln -s {tmp_path} out; cat out/diary; rm out"))
    lent = {"lend": [str(tmp_path)]}
    task = stack.task(script, machine=lend.name, checks=["grep once log"], no_sandbox=True, toolchain=lent)
    assert lend.name in stack.reaches(task, "waiting_input")["reason"]
    stack.reaches(stack.task(in_turn(call("shell", command="true"))), "succeeded")

    lend()
    assert stack.reaches(task, "succeeded")["verified"]
    assert "No such file" in stack.calls(task)[-1].results
    until(
        "the Task's own folders to go", lambda: [*files(lend, task).parents[1].iterdir()] == [files(lend, task).parent]
    )
    assert (files(lend, task) / "log").read_text() == "once\n"


@pytest.mark.slow
def test_a_command_runs_once_through_a_sleep_of_its_machine(stack, lend):
    daemon = lend()

    def fall_asleep(request):
        daemon.send_signal(signal.SIGSTOP)
        return call("shell", command="echo run >> log")

    task = stack.task(in_turn(call("shell", command="true"), fall_asleep), machine=lend.name)
    until("the Machine to sleep", lambda: len(stack.calls(task)) == 2)
    assert stack.reaches(task, "waiting_input", 90)["waiting_for"] == "machine"
    daemon.send_signal(signal.SIGCONT)
    stack.reaches(task, "succeeded")
    assert (files(lend, task) / "log").read_text() == "run\n"


def test_with_no_sandbox_a_command_needs_approval_and_file_tools_stay_in_the_root(stack, lend, tmp_path):
    daemon = lend("--no-sandbox")
    assert b"limits only the file tools" in daemon.stderr.readline()
    refused = stack.task(in_turn(call("shell", command="true")), machine=lend.name)
    assert "isolation" in stack.reaches(refused, "needs_human")["reason"]

    stack.apply(projects=[{"name": "bare", "isolation": "none"}])
    script = in_turn(call("shell", command=f"ln -s {tmp_path} out"), call("write_file", path="out/x", content=""))
    task = stack.task(script, machine=lend.name, project="bare")
    stack.reaches(task, "waiting_approval")
    (approval,) = stack.list(f"approvals/?task={task['id']}")
    stack.api.post(f"approvals/{approval['id']}/decision/", json={"decision": "approve"}).raise_for_status()
    stack.reaches(task, "succeeded")
    assert "outside the workspace" in stack.calls(task)[-1].last
    assert not (tmp_path / "x").exists()


def test_a_role_finds_a_machine_by_label_until_its_token_is_revoked(stack, lend):
    stack.apply(roles=[{"name": "trainer", "labels": [lend.name]}])
    task = stack.task(in_turn(call("shell", command="sleep 300"), call("wait"), finish()), role="trainer")
    assert f"the label {lend.name}" in stack.reaches(task, "waiting_input")["reason"]
    daemon = lend("--label", lend.name)
    until("its command", lambda: stack.api.get(f"tasks/{task['id']}/").json()["waiting_for"] == "command")

    assert stack.cli("machine", "revoke", lend.name).returncode == 0
    stopped = stack.reaches(task, "needs_human")
    assert (stopped["machine"], "revoked" in stopped["reason"]) == (lend.name, True)
    assert b"revoked" in daemon.communicate(timeout=60)[1]
    stack.api.post(f"tasks/{task['id']}/cancel/")
