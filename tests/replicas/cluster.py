"""Two each of web, Workers, executors and beat. Each has a home of its own, and all they share is the servers."""

import os
import secrets
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

from superagent.stack import ports, programs
from superagent.stack.home import cache_folder
from tests.chaos.witness import Witness
from tests.chaos.world import World
from tests.replicas.servers import PATIENCE_SECONDS, Bucket, Databases, PgBouncer, Program, Sentinels, free_port
from tests.stack import Stack
from tests.stand_ins.forwarder import Forwarder

# In the order of a rolling upgrade. Between its halves, old and new of every kind serve together.
REPLICAS = [f"{kind}-{number}" for number in (1, 2) for kind in ("web", "executor", "worker", "beat")]


class Cluster(World):
    """The chaos suite's forge, chat and model, around replicas. They start on `released`, a Python, if given."""

    def __init__(self, folder: Path, released: Path | None = None) -> None:
        super().__init__(folder)
        self._released = released
        self._web_ports = {name: free_port() for name in REPLICAS if name.startswith("web")}
        self._starts: Counter[str] = Counter()
        self.replicas: dict[str, Program] = {}

    def _start(self, cleanup: ExitStack) -> None:
        self._bucket = cleanup.enter_context(Bucket(self.folder / "bucket")).start()
        self.databases = cleanup.enter_context(Databases(self.folder / "postgres")).start(migrated=not self._released)
        self.pgbouncer = cleanup.enter_context(PgBouncer(self.folder / "pgbouncer", self.databases)).start()
        self.sentinels = cleanup.enter_context(Sentinels(self.folder / "redis")).start()
        if not self._released:  # Its sandboxes cannot be given a host.
            self.witness = cleanup.enter_context(Witness())
        self._bucket.wait_until_ready()
        self.status = SimpleNamespace(database_url=self.databases.url(self.pgbouncer.port))

        # It is never started, and gives the model and a client of the API.
        self.stack = Stack(self.folder / "client")
        cleanup.callback(self.stack.close)
        balancer = cleanup.enter_context(Forwarder(*self._web_ports.values()))
        self.stack.url, self._token = f"http://{ports.HOST}:{balancer.port}", secrets.token_hex(16)
        self.stack.api.base_url = f"{self.stack.url}/api/v1/"
        self.stack.api.headers |= {"Authorization": f"Bearer {self._token}", "Connection": "close"}

        self.migrate(self._released)
        self._running = cleanup.enter_context(ExitStack())
        for name in REPLICAS:
            self._start_replica(name, self._released)
        self.ready()

    def migrate(self, released: Path | None = None) -> None:
        admin = {"SUPERAGENT_ADMIN_PASSWORD": secrets.token_hex(16), "SUPERAGENT_ADMIN_TOKEN": self._token}
        environment = self._environment(self.folder / "migrate", released) | admin
        with Program(self.folder / "migrate", [*_superagent(released), "migrate"], 0, environment) as migration:
            assert migration.wait(4 * PATIENCE_SECONDS) == 0, migration.log.read_text()

    def replace(self, name: str) -> None:
        """Stop a replica, and start this checkout's code in its place, with an empty disk."""
        self.replicas[name].stop()
        self._start_replica(name, None)
        self.ready(name)

    def fail_over_database(self) -> None:
        """The primary hangs, with its sockets open. The standby is promoted, and PgBouncer is pointed at it."""
        self.databases.primary.freeze()
        self.databases.promote()
        self.pgbouncer.switch_to(self.databases.standby)

    def ready(self, *names: str) -> None:
        for name in names or REPLICAS:
            replica = self.replicas[name]
            if name.startswith("executor"):
                replica.wait_until(lambda log=replica.log: "Connected to" in log.read_text())
            elif name.startswith("web"):
                replica.wait_until(lambda port=replica.port: ports.answers(port, "/readyz"))
            else:
                replica.wait_until(replica.log.with_name("health").exists)

    def _start_replica(self, name: str, released: Path | None) -> None:
        self._starts[name] += 1
        folder = self.folder / "replicas" / f"{name}.{self._starts[name]}"
        kind, port = name.partition("-")[0], self._web_ports.get(name) or free_port()
        options = {
            "web": ["--port", port],
            "worker": ["--queues", "work.code,route,deliver,watchdog", "--health-file", "health"],
            "beat": ["--health-file", "health"],
            "executor": [
                *("--name", folder.name, "--root", "root", "--port", port, "--url", self.stack.url),
                *("--bwrap", programs.bubblewrap(cache_folder())),
            ],
        }
        environment = self._environment(folder, released)
        if kind == "executor":
            environment = {name: environment[name] for name in ("PATH", "SUPERAGENT_EXECUTOR_TOKEN")}
        command = [*_superagent(released), kind, *options[kind]]
        self.replicas[name] = self._running.enter_context(Program(folder, command, port, environment))

    def _environment(self, folder: Path, released: Path | None) -> dict[str, str]:
        return {
            **self.stack.model.env,
            "PATH": os.environ["PATH"],
            "SUPERAGENT_HOME": str(folder / "home"),
            "DATABASE_URL": self.status.database_url,
            # The release cannot ask Sentinels.
            "REDIS_URL": self.sentinels.master_url if released else self.sentinels.url,
            "SUPERAGENT_STORAGE_URL": self._bucket.url,
            "SUPERAGENT_PUBLIC_URL": self.stack.url,
            "SUPERAGENT_SECRET_KEY": f"key-{self._token}",
            "SUPERAGENT_EXECUTOR_TOKEN": f"executors-{self._token}",
        }


def _superagent(python: Path | None) -> list[str]:
    return [str(python or sys.executable), "-E", "-P", "-m", "superagent"]
