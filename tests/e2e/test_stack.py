"""The promises of `up`, `status` and `doctor`. Tests that kill processes have a stack of their own, `awkward`."""

import json
import os
import signal
import socket
import stat
import subprocess
import sys
from urllib.parse import urlsplit

import httpx2
import psutil
import psycopg
import pytest
import redis

from superagent.stack import ports
from superagent.stack.home import Home
from superagent.stack.status import Status, supervised
from tests.scripted_model import call, finish, in_turn, silence
from tests.stack import ROOT, Stack, until

NAMES = {"postgres", "redis", "web", "beat", "flower", "executor", "worker-code", "worker-control"}
USE_A_STACK = """
import sys
from superagent.stack import temporary

with temporary(require_sandbox=False) as status:
    print(status.supervisor.pid, status.started_here, flush=True)
    sys.stdin.read()
"""


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """A stack with an awkward home, started in the folder and the shell of someone's own Django project."""
    folder = tmp_path_factory.mktemp("awkward")
    (folder / "workers").mkdir()
    trap = f"open({str(folder / 'sprung')!r}, 'a').write(__file__)\nraise SystemExit(1)\n"
    for name in ("tasks", "workers/__init__", "superagent", "celeryconfig", "flowerconfig", "gunicorn.conf", "shop"):
        (folder / f"{name}.py").write_text(trap)
    (folder / ".env").write_text("DATABASE_URL=nonsense\nSUPERAGENT_PUBLIC_URL=nonsense\n")
    home = folder / "Zoë's $home with spaces" / ("très-long-" * 15)
    theirs = {"DJANGO_SETTINGS_MODULE": "shop", "CELERY_BROKER_URL": "nonsense://", "PGSSLMODE": "require"}
    with Stack(folder, SUPERAGENT_HOME=str(home), PYTHONPATH=str(folder), **theirs) as stack:
        yield stack


@pytest.fixture
def idle(tmp_path):
    """A home whose stack is not started."""
    stack = Stack(tmp_path)
    yield stack
    stack.close()


def works(stack):
    task = stack.reaches(stack.task(in_turn(call("shell", command="echo $((6 * 7))"), finish())), "succeeded")
    return "42" in stack.calls(task)[-1].results


def sentence(done):
    assert done.returncode != 0 and not done.stdout
    (line,) = done.stderr.splitlines()
    return line


def family(pid):
    return psutil.Process(pid).children(recursive=True)


def alive(processes):
    def lives(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if lives(process)]


@pytest.mark.slow
def test_an_awkward_home_works_and_nothing_in_the_callers_folder_is_read(awkward):
    assert works(awkward)
    assert not (awkward.folder / "sprung").exists()


def test_status_names_every_process(stack):
    status = stack.status()
    assert {process["name"] for process in status["processes"]} == NAMES
    assert status["url"] == stack.url
    assert stack.token not in stack.cli("status").stdout


@pytest.mark.slow
def test_two_homes_run_side_by_side(awkward, stack):
    task = stack.reaches(stack.task(in_turn()), "succeeded")
    assert task["goal"] not in [other["goal"] for other in awkward.list("tasks/")]
    assert awkward.api.get("tasks/", headers={"Authorization": f"Bearer {stack.token}"}).status_code == 401


def test_a_second_up_on_one_home_says_so_and_harms_nothing(stack):
    before = stack.status()
    assert f"already running for {stack.home} at {stack.url}" in sentence(stack.cli("up"))
    assert stack.status() == before


@pytest.mark.slow
def test_secrets_are_in_no_command_line_log_or_readable_file(awkward):
    home = Home(awkward.home)
    secrets = [*vars(home.secrets()).values(), awkward.model.key]
    visible = [part for process in family(awkward.up.pid) for part in process.cmdline()]
    visible += [log.read_text() for log in home.logs.iterdir()]
    assert not [text for text in visible if any(secret in text for secret in secrets)]
    assert not [path for path in home.path.iterdir() if stat.S_IMODE(path.stat().st_mode) & 0o077]


def test_the_executor_holds_no_secret_but_its_token(stack):
    secrets = {**vars(Home(stack.home).secrets()), "model_key": stack.model.key}
    environment = str(psutil.Process(*stack.pids("executor")).environ())
    assert [name for name, secret in secrets.items() if secret in environment] == ["executor_token"]


def test_servers_listen_on_loopback_and_want_a_password(stack):
    status = stack.status()
    listening = {
        process["name"]: [c.laddr for c in psutil.Process(process["pid"]).net_connections() if c.status == "LISTEN"]
        for process in status["processes"]
    }
    assert {address.ip for addresses in listening.values() for address in addresses} == {ports.HOST}
    with pytest.raises(psycopg.OperationalError, match="password"):
        psycopg.connect(status["database_url"], password="wrong")
    with pytest.raises(redis.AuthenticationError), redis.Redis(ports.HOST, listening["redis"][0].port) as client:
        client.ping()
    flower = f"http://{ports.HOST}:{listening['flower'][0].port}/flower/workers?json=1"
    assert httpx2.get(flower, trust_env=False).status_code == 401

    def pools():
        login = ("flower", Home(stack.home).secrets().flower_password)
        return [pool for pool in httpx2.get(flower, auth=login, trust_env=False).json()["data"] if pool["status"]]

    until("Flower to show both pools", lambda: len(pools()) == 2)


@pytest.mark.slow
def test_manage_py_uses_the_running_stack(awkward):
    code = "from django.contrib.auth.models import User; print(User.objects.get().username)"
    done = subprocess.run(
        [sys.executable, ROOT / "manage.py", "shell", "--no-imports", "-c", code],
        env={**os.environ, "SUPERAGENT_HOME": str(awkward.home)},
        capture_output=True,
        text=True,
    )
    assert done.stdout == "admin\n", done.stderr


def test_doctor_passes_a_sound_stack(stack, monkeypatch):
    monkeypatch.setattr(stack.model, "fallback", lambda asked: finish(asked.results or "Done."))
    done = stack.cli("doctor")
    # The stack is shared, and may hold channels whose stand-ins have stopped.
    well = {line.split()[1] for line in done.stdout.splitlines() if line.startswith("ok")}
    assert {"install", "stack", "database", "broker", "sandbox", "model"} <= well, done.stdout


@pytest.mark.slow
def test_pools_consume_again_after_redis_restarts_without_being_restarted(awkward):
    pools = awkward.pids("worker")
    awkward.kill("redis")
    assert works(awkward)
    assert awkward.pids("worker") == pools


@pytest.mark.slow
def test_every_child_is_restarted_on_its_port_after_kill_9(awkward):
    before = awkward.status()
    killed = [process["pid"] for process in before.pop("processes")]
    for pid in killed:
        os.kill(pid, signal.SIGKILL)  # the parent alone, so gunicorn's worker and PostgreSQL's backends linger
    until("new processes", lambda: not set(killed) & set(awkward.pids("")))
    assert before.items() <= awkward.status().items()
    assert works(awkward)


@pytest.mark.slow
def test_on_sigterm_a_pool_leaves_in_the_middle_of_a_model_call_and_the_task_goes_on(awkward):
    replies = iter([silence(), finish()])
    task = awkward.task(lambda request: next(replies))
    until("the model call", lambda: awkward.calls(task))
    os.kill(*awkward.pids("worker-code"), signal.SIGTERM)
    awkward.reaches(task, "succeeded")
    assert "worker-code ended with code 0" in awkward.log.read_text()


@pytest.mark.slow
def test_a_frozen_beat_and_a_frozen_pool_are_restarted(awkward):
    frozen = [*awkward.pids("beat"), *awkward.pids("worker-code")]
    for pid in frozen:
        os.kill(pid, signal.SIGSTOP)
    assert works(awkward)
    until("both to be replaced", lambda: not any(map(psutil.pid_exists, frozen)))
    assert "beat stopped responding" in awkward.log.read_text()


@pytest.mark.slow
def test_with_two_beats_a_task_runs_once(awkward):
    health = awkward.folder / "second-beat"
    second = awkward.spawn("beat", "--health-file", health, CELERY_BROKER_URL="")
    until("the second beat to tick", health.exists)
    script = in_turn(call("wait", seconds=2), finish())  # only a sweep ends the wait
    assert len(awkward.calls(awkward.reaches(awkward.task(script), "succeeded"))) == 2
    assert second.poll() is None
    second.terminate()


@pytest.mark.slow
def test_after_kill_9_of_the_supervisor_the_next_up_works_and_sigterm_stops_all(awkward):
    task = awkward.reaches(awkward.task(in_turn()), "succeeded")
    orphans = family(awkward.up.pid)
    awkward.up.kill()
    awkward.up.wait()
    assert "No stack is running" in sentence(awkward.cli("status", "--json"))

    awkward.start()
    until("the orphans to end", lambda: not alive(orphans))
    assert awkward.reaches(task, "succeeded")
    assert works(awkward)
    assert awkward.log.read_text().count(Home(awkward.home).secrets().admin_password) == 1

    children = family(awkward.up.pid)
    awkward.up.terminate()
    assert awkward.up.wait(40) == 0
    assert not alive(children)


@pytest.mark.slow
def test_database_url_and_redis_url_replace_the_embedded_servers(tmp_path, servers):
    redis_url = urlsplit(servers.redis_url)._replace(path="/1").geturl()
    with Stack(tmp_path, DATABASE_URL=servers.database_url, REDIS_URL=redis_url) as stack:
        status = stack.status()
        assert {process["name"] for process in status["processes"]} == NAMES - {"postgres", "redis"}
        assert (status["database_url"], status["redis_url"]) == (servers.database_url, redis_url)
        assert works(stack)


@pytest.mark.slow
def test_commands_share_a_stack_on_demand_which_ends_with_the_last_even_if_that_is_killed(idle):
    idle.migrated()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command = [sys.executable, "-c", USE_A_STACK]
    with (
        subprocess.Popen(command, env=idle.environment, text=True, **pipes) as one,
        subprocess.Popen(command, env=idle.environment, text=True, **pipes) as other,
    ):
        told = {user: user.stdout.readline().split() for user in (one, other)}
        guest, starter = sorted(told, key=told.get)
        status = supervised(Home(idle.home))
        assert [told[guest], told[starter]] == [[str(status.supervisor.pid), here] for here in ("False", "True")]

        starter.communicate(timeout=60)  # it returns only if the stack has let go of the starter's output
        assert json.loads(idle.cli("status", "--json").stdout)["pid"] == status.supervisor.pid

        children = family(status.supervisor.pid)
        guest.kill()
    until("the stack to stop", lambda: not status.supervisor.find())
    assert not alive(children)


@pytest.mark.slow
def test_ctrl_c_while_starting_stops_all(idle):
    up = idle.spawn("up")
    until("the first children", lambda: (status := Status.read(Home(idle.home))) and len(status.processes) > 2)
    children = family(up.pid)
    up.send_signal(signal.SIGINT)
    up.wait(40)
    assert not alive(children)
    assert "Traceback" not in idle.log.read_text()


@pytest.mark.parametrize("command", ["up", "web"])
def test_a_busy_port_is_one_sentence(idle, command):
    with socket.create_server((ports.HOST, idle.port)):
        assert f"port {idle.port} (address already in use)" in sentence(idle.cli(command, "--port", idle.port))


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("DATABASE_URL", "postgresql://ana:tangerine@127.0.0.1:{port}/shop", "Connection refused"),
        ("DATABASE_URL", "sqlite:///tangerine.db", "must look like"),
        ("DATABASE_URL", "postgresql://ana:tangerine%zz@127.0.0.1:{port}/shop", "not a valid"),
        ("REDIS_URL", "redis://:tangerine@127.0.0.1:{port}/0", "Connection refused"),
        ("REDIS_URL", "tangerine", "must look like"),
        ("SUPERAGENT_HOME", "/dev/null/home", "Not a directory"),
    ],
)
def test_a_wrong_variable_is_one_sentence_that_names_it_and_shows_no_password(idle, variable, value, cause):
    said = sentence(idle.cli("up", **{variable: value.format(port=idle.port)}))
    assert variable in said and cause in said and "tangerine" not in said


def test_a_process_command_names_the_variables_that_it_lacks(idle):
    assert "Set DATABASE_URL and REDIS_URL and SUPERAGENT_SECRET_KEY" in sentence(
        idle.cli("worker", "--queues", "work.code")
    )


def test_doctor_names_each_fault_and_its_cure(idle):
    nowhere = f"{ports.HOST}:{idle.port}"
    wrong = {"DATABASE_URL": f"postgresql://{nowhere}/x", "REDIS_URL": f"redis://{nowhere}", "OPENAI_API_KEY": "wrong"}
    done = idle.cli("doctor", **wrong)
    faults = {line.split()[1]: line for line in done.stdout.splitlines() if line.startswith("FAIL")}
    assert (done.returncode, done.stderr, set(faults)) == (1, "", {"database", "broker", "model"})
    assert all(variable in line for variable, line in zip(wrong, faults.values(), strict=True))


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere there is no bubblewrap to try")
def test_with_no_sandbox_a_run_is_refused_before_any_model_is_downloaded(idle):
    bwrap = idle.folder / "bin" / "bwrap"
    bwrap.parent.mkdir()
    bwrap.write_text(
        '#!/bin/sh\n[ "$1" = --version ] && exec echo bubblewrap 0.11.0\n'
        "echo 'bwrap: No permissions to create new namespace' >&2; exit 1\n"
    )
    bwrap.chmod(0o755)
    environment = {"PATH": f"{bwrap.parent}:{os.environ['PATH']}", "SUPERAGENT_CACHE": str(idle.folder / "cache")}
    said = sentence(idle.cli("run", "Say hello.", OPENAI_API_KEY="", OPENAI_BASE_URL="", **environment))
    assert "--no-sandbox" in said and "namespace" in said
    assert not (idle.folder / "cache").exists()
