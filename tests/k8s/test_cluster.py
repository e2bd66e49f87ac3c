"""The trial overlay's own commands and variables, as processes that share no disk. tests/stand_ins/node.py says how."""

import re
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import httpx2
import psycopg
import pytest

from tests.manifests import render
from tests.scripted_model import ScriptedModel, call, finish, in_turn
from tests.stack import SETTLED, until
from tests.stand_ins.github import GitHubStandIn
from tests.stand_ins.node import Node
from tests.stand_ins.serving import Reply, serve

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

HOST = "superagent.example.org"


class Cluster:
    def __init__(self, node: Node, model: ScriptedModel, record: psycopg.Connection) -> None:
        self.node, self.model, self.record = node, model, record
        token = node.data("Secret", "first-admin")["SUPERAGENT_ADMIN_TOKEN"]
        # As an Ingress would send them. It has no idle connection to a pod that has left the Service.
        headers = {"Host": HOST, "X-Forwarded-Proto": "https", "Connection": "close"}
        self.api = httpx2.Client(
            base_url=f"{node.services['web'].url}/api/v1/",
            headers={**headers, "Authorization": f"Bearer {token}"},
            timeout=60,
            trust_env=False,
        )

    def pods(self, prefix: str = ""):
        return [pod for pod in self.node.serving if pod.workload.startswith(prefix)]

    def start(self, *workloads: str):
        return [pod.wait_until_ready() for pod in [self.node.start(workload) for workload in workloads]]

    def get(self, route: str):
        return self.api.get(route).raise_for_status().json()

    def post(self, route: str, **body):
        answer = self.api.post(route, json=body)
        assert answer.is_success, answer.text
        return answer.json()

    def task(self, script, **fields) -> dict:
        return self.post("tasks/", goal=self.model.goal(script), **fields)

    def reaches(self, task: dict, **wanted) -> dict:
        def arrived():
            status, waiting_for, reason = self.of(task, "status, waiting_for, reason")
            assert status not in SETTLED - {wanted.get("status")}, f"the Task is {status}: {reason}"
            return wanted.items() <= {"status": status, "waiting_for": waiting_for}.items()

        until(f"the Task to have {wanted}", arrived, 240)
        return self.get(f"tasks/{task['id']}/")

    def of(self, task: dict, columns: str) -> tuple:
        return self.record.execute(f"SELECT {columns} FROM tasks_task WHERE id = %s", [task["id"]]).fetchone()

    def files(self, task: dict) -> dict[str, str]:
        rows = self.get(f"tasks/{task['id']}/artifacts/")["results"]
        return {row["name"]: self.api.get(row["url"].partition("/api/v1/")[2]).raise_for_status().text for row in rows}

    def audit(self, task: dict) -> str:
        return str(self.get(f"audit/?task={task['id']}&limit=500"))


@pytest.fixture(scope="module")
def cluster(servers, tmp_path_factory):
    folder, model, name = tmp_path_factory.mktemp("cluster"), ScriptedModel(), f"cluster_{uuid.uuid4().hex}"
    with psycopg.connect(servers.database_url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    database_url = f"{servers.database_url.rpartition('/')[0]}/{name}"
    ours = {"DATABASE_URL": database_url, "REDIS_URL": f"{servers.redis_url.rpartition('/')[0]}/7"}
    objects = render(folder, "trial", **ours, **model.env, SUPERAGENT_PUBLIC_URL=f"https://{HOST}")
    with Node(folder, objects) as node, psycopg.connect(database_url, autocommit=True) as record:
        cluster = Cluster(node, model, record)
        # All at once, as `kubectl apply` starts them: they must wait for the migration.
        others = node.templates.keys() - {"postgres", "redis", "storage", "migrate"}
        pods = [node.start(workload) for workload in sorted(others)]
        cluster.start("storage")
        migration = node.start("migrate")
        assert migration.process.wait(240) == 0, migration.log
        for pod in pods:
            pod.wait_until_ready()
        yield cluster
    model.close()
    assert not model.flaws


def after(gate: threading.Event, reply):
    return lambda request: gate.wait(600) and reply


def in_order(*replies):
    """Unlike `in_turn`, it gives the same reply to a call that is made again."""
    return lambda request: [*replies, finish()][min(request.turns, len(replies))](request)


def test_a_task_that_began_on_one_host_and_executor_is_finished_by_others_and_pushed_by_a_third(cluster, tmp_path):
    (first_host,), (first_executor,), gate = (
        cluster.pods("worker-code"),
        cluster.pods("executor"),
        threading.Event(),
    )
    with GitHubStandIn(tmp_path) as github:
        github.add_repo("acme/shop", {"shop.py": "TOTAL = 22\n"})
        forge = {"api_url": github.api_url, "repos": ["acme/shop"], "token": github.token, "secret": github.secret}
        cluster.post(
            "configuration/",
            projects=[{"name": "shop"}],
            channels=[{"name": "forge", "kind": "github", "project": "shop", "poll": 0, **forge}],
        )
        script = in_order(
            call("edit_file", path="shop.py", old="22", new="42"),
            after(gate, call("read_file", path="shop.py")),
            call("open_pull_request", title="Mend the total", body="It was wrong."),
        )
        task = cluster.task(script, project="shop", repo=f"{github.url}/acme/shop.git", checks=["grep 42 shop.py"])
        until("a checkpoint", lambda: cluster.record.execute("SELECT 1 FROM tasks_checkpoint").fetchone(), 120)
        assert cluster.of(task, "executor_id") == (first_executor.name,)
        assert first_host.passes("livenessProbe")

        first_host.main.suspend()
        first_executor.kill()
        second_host, second_executor = cluster.start("worker-code", "executor")
        until("the frozen pool to fail its probe", lambda: not first_host.passes("livenessProbe"))
        first_host.kill()
        assert second_host.passes("livenessProbe")
        gate.set()

        branch = cluster.reaches(task, waiting_for="event")["branch"]
        assert cluster.of(task, "executor_id") == (second_executor.name,)
        assert github.git("acme/shop", "show", f"{branch}:shop.py") == "TOTAL = 42"
        assert len(github.pulls("acme/shop")) == 1
        assert "+TOTAL = 42" in cluster.files(task)["changes.diff"]
        cluster.post(f"tasks/{task['id']}/cancel/")


def counting(request):
    """Counts to three in a file. It goes by what it finds there: a replaced executor may have lost the last line."""
    if "lines=3" in request.last:
        return finish()
    return call("shell", command="touch log; n=$(wc -l <log); [ $n = 3 ] || echo $n >>log; echo lines=$(wc -l <log)")


def test_a_rolling_restart_under_load_loses_nothing(cluster):
    cluster.start("worker-code", "executor")
    rolled, tasks = threading.Event(), []
    held = cluster.task(after(rolled, finish()))
    cluster.reaches(held, status="running")

    def keep_busy():
        while not rolled.wait(0.2):
            cluster.get(f"tasks/{held['id']}/")
            if len(cluster.record.execute("SELECT FROM tasks_task WHERE ended_at IS NULL").fetchall()) < 4:
                tasks.append(cluster.task(counting, checks=['test "$(cat log)" = "$(seq 0 2)"']))

    with ThreadPoolExecutor() as threads:
        load = threads.submit(keep_busy)
        try:
            until("Tasks to be under way", lambda: tasks and len(cluster.model.requests[tasks[0]["goal"]]) > 1)
            for idle in (*cluster.pods("flower"), *cluster.pods("listeners")):
                idle.terminate()  # These Tasks need neither, and each start costs seconds.
            olds = [pod for pod in cluster.pods() if pod.workload != "storage"]
            while olds:
                one_of_each = list({pod.workload: pod for pod in olds}.values())
                cluster.node.replace(*one_of_each)
                olds = [pod for pod in olds if pod not in one_of_each]
        finally:
            rolled.set()
        load.result()  # no request was refused

    for task in tasks:
        assert cluster.files(cluster.reaches(task, status="succeeded")) == {"log": "0\n1\n2\n"}
        seen = re.findall(r"lines=(\d)", cluster.model.requests[task["goal"]][-1].results)
        assert all(later - earlier <= 1 for earlier, later in pairwise([0, *map(int, seen)])), "a command ran twice"
    cluster.reaches(held, status="succeeded")
    assert "Its Worker was stopped" in cluster.audit(held)
    assert not [task for task in (held, *tasks) if "stopped renewing" in cluster.audit(task)]


def test_a_task_waits_while_the_bucket_is_away(cluster):
    (storage,) = cluster.pods("storage")
    storage.kill()
    task = cluster.task(in_turn(call("write_file", path="note", content="Kept.")))
    assert "The bucket superagent cannot be used" in cluster.reaches(task, waiting_for="time")["reason"]
    storage.start()
    storage.wait_until_ready()
    assert cluster.files(cluster.reaches(task, status="succeeded")) == {"note": "Kept."}


def test_commands_reach_a_named_host_through_the_gateway_and_get_no_secret(cluster):
    with serve(lambda _: Reply(200, b"tangerine")) as server:
        host = f"127.0.0.1:{server.server_port}"
        roles = [{"name": "fetcher", "network": "packages"}]
        cluster.post("configuration/", roles=roles, projects=[{"name": "default", "hosts": [host]}])
        script = in_turn(call("shell", command=f"env; curl -s --noproxy '' http://{host}"))
        task = cluster.reaches(cluster.task(script, role="fetcher"), status="succeeded")
        server.shutdown()
    told = cluster.model.requests[task["goal"]][-1].results
    assert "tangerine" in told
    assert "PATH=" in told and "SUPERAGENT_EXECUTOR_TOKEN" not in told and "DATABASE_URL" not in told


def test_a_browser_is_sent_to_https_and_prometheus_is_not(cluster):
    (web,) = cluster.pods("web")
    with httpx2.Client(base_url=f"http://{web.address}:8000", trust_env=False) as plain:
        assert plain.get("/admin/", headers={"Host": HOST}).headers["Location"] == f"https://{HOST}/admin/"
        assert "superagent_backlog" in plain.get("/metrics").text
        assert plain.get("/api/v1/tasks/").status_code == 400
