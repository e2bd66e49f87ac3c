import os
import sys

import pytest

from tests.processes import sleeper
from tests.stack import until
from workers.executor.protocol import Refusal


def test_bytes_that_are_not_text_keep_the_rest_and_the_exit_code(driver):
    ending = driver.run(r"printf 'a\360\237z'; echo é >&2; exit 3")
    assert (ending["output"], ending["exit_code"]) == ("a\ufffdzé\n", 3)


def test_fifty_megabytes_keep_their_head_and_tail_and_the_cut_is_marked(driver):
    ending = driver.run("echo first; yes | head -c 50000000; echo last")
    assert ending["output"].startswith("first") and ending["output"].endswith("last\n")
    assert "49,984,011 bytes cut" in ending["output"] and len(ending["output"]) < 17_000
    assert ending["exit_code"] == 0


def test_a_command_that_never_stops_printing_is_killed(driver):
    assert driver.run("yes", timeout=200)["stopped"] == "it printed more than 500 MB"


def test_a_background_child_does_not_hold_the_call_and_lives_on(driver):
    command, copies = sleeper()
    assert driver.output(f"{command} & echo back") == "back"
    until("the child", copies)
    driver.send("stop")
    assert not copies()


def test_a_timeout_kills_all_that_the_command_started_and_nothing_else(driver):
    (bystander, bystanders), (command, copies) = sleeper(), sleeper()
    driver.run(f"{bystander} &")
    stubborn = f"trap '' TERM; (setsid {command} &); (env -i {command} &); setsid env -i {command} & {command}"
    assert driver.run(stubborn, timeout=3, id="stubborn", wait=0) is None
    until("all four", lambda: copies() == 4)
    ending = driver.run(stubborn, id="stubborn")
    assert (ending["exit_code"], ending["stopped"]) == (None, "it ran past its time limit of 3 s")
    until("them to die", lambda: not copies())
    assert bystanders() == 1


@pytest.mark.parametrize(
    "command", ["cat", "read -r answer", "seq 9999 | $PAGER", "git init -q && git commit --allow-empty", "cat /dev/tty"]
)
def test_a_command_that_wants_input_a_pager_or_an_editor_returns(driver, command):
    assert not driver.run(command, timeout=30)["stopped"]


def test_commands_share_tmp_and_loopback_and_cannot_kill_the_runner(driver):
    serve = "python3 -m http.server 8000 --bind 127.0.0.1 --directory /tmp"
    driver.run(f"echo shared > /tmp/note; {serve} &")
    fetch = "import urllib.request as u; print(u.urlopen('http://127.0.0.1:8000/note').read().decode())"
    until("the server", lambda: driver.run(f'python3 -c "{fetch}"')["output"].strip() == "shared")
    driver.run("kill -9 1; kill -INT 1; kill -9 -1")
    assert driver.output("cat /tmp/note") == "shared"


def test_a_sandbox_past_its_memory_is_told_why(make_driver):
    driver = make_driver(memory_mb=100).open()
    ending = driver.run("python3 -c 'import time; held = b\"x\" * 200_000_000; time.sleep(50)'")
    assert ending["stopped"] == "the sandbox passed its limit of 100 MB of memory"
    assert driver.output("echo alive") == "alive"


def test_a_sandbox_past_its_processes_is_told_why(make_driver):
    ending = make_driver(processes=20).open().run("for n in $(seq 40); do sleep 50 & done; wait")
    assert ending["stopped"] == "the sandbox passed its limit of 20 processes"


def test_services_start_before_the_first_command(make_driver):
    service = {"command": "sleep 0.5; echo up > /tmp/service; exec sleep 600", "ready": "test -e /tmp/service"}
    assert make_driver(services=[service]).open().output("cat /tmp/service") == "up"


def test_a_service_that_fails_is_named_with_its_output(make_driver):
    with pytest.raises(Refusal, match="exited with code 7:\nno licence"):
        make_driver(services=[{"command": "echo no licence; exit 7", "ready": ""}]).open().run("true")


def test_a_repeated_id_runs_once_also_across_a_restart(make_driver):
    driver = make_driver().open()
    first = driver.run("echo once >> log; cat log", id="call_1")
    assert driver.run("echo once >> log; cat log", id="call_1") == first
    assert make_driver().run("echo once >> log; cat log", id="call_1") == first


def test_a_command_that_a_dead_executor_began_is_interrupted_and_not_run_again(make_driver):
    assert make_driver().open().run("sleep 600", id="call_1", wait=0) is None
    with pytest.raises(Refusal, match="interrupted"):
        make_driver().run("sleep 600", id="call_1")


def test_an_old_fence_is_refused_also_across_a_restart(make_driver):
    driver = make_driver()
    driver.fence = 2
    driver.open()
    with pytest.raises(Refusal) as refusal:
        make_driver().run("touch late")
    assert refusal.value.code == "old_fence" and not (driver.files / "late").exists()


def test_with_no_sandbox_commands_get_none_of_the_executors_environment_and_end_with_it(make_driver, monkeypatch):
    monkeypatch.setitem(os.environ, "SOME_KEY", "tangerine")
    driver, (command, copies) = make_driver(sandboxed=False).open(), sleeper()
    assert "tangerine" not in driver.output(f"{command} & env")
    until("the child", copies)
    driver.send("stop")
    until("it to die", lambda: not copies())


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere only the process group can be found")
def test_with_no_sandbox_a_timeout_also_kills_what_left_the_process_group(make_driver):
    command, copies = sleeper()
    assert make_driver(sandboxed=False).open().run(f"timeout 900 {command}; true", timeout=2)["stopped"]
    until("it to die", lambda: not copies())
