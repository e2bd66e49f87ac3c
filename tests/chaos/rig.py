"""A World that can be broken: disks that fill, a second of each pool, and a second executor behind links that cut."""

import os
import threading
from contextlib import ExitStack, suppress

import psutil

from superagent.stack import ports, programs
from superagent.stack.child import Child, health_file
from superagent.stack.home import Home, cache_folder
from superagent.stack.status import Process
from tests.chaos.disks import Disks
from tests.chaos.links import Link
from tests.chaos.witness import Witness
from tests.chaos.world import EVERY_API, World

SPARES = {"spare-code": "work.code", "spare-control": "route,deliver,watchdog"}
CODERS, CONTROLS = ["worker-code", "spare-code"], ["worker-control", "spare-control"]
# The name of the second executor, and of its process.
FAR = "far"


class Rig(World):
    apis = EVERY_API

    def _start(self, cleanup: ExitStack) -> None:
        self.stack = self._new_stack()
        self.home = home = Home(self.stack.home)
        self.far_root = home.path / FAR
        self.disks = Disks(home.executor, self.far_root, home.storage, home.repositories, home.postgres)
        cleanup.callback(self.disks.close)
        python = self.stack.command[0]
        self.stack.command[:0] = self.disks.enter
        self._up(cleanup)

        self._spares = [self._far_executor(python, cleanup)]
        for name, queues in SPARES.items():
            argv = [*self.stack.command, "worker", "--queues", queues, "--health-file", health_file(home, name)]
            self._spares.append(Child(name, home, argv, self.stack.environment))
        self._tend_spares(cleanup)
        self.witness = cleanup.enter_context(Witness())

    def _far_executor(self, python: str, cleanup: ExitStack) -> Child:
        port = next(ports.free_ports())
        self.to_executor = Link(port)
        cleanup.callback(self.to_executor.close)
        # Its reports name the link's port in place of its own, as if it were behind a NAT.
        own, public = (f'//{ports.HOST}:{each}"'.encode() for each in (port, self.to_executor.port))
        assert len(own) == len(public)
        self.to_web = Link(self.stack.port, (own, public))
        cleanup.callback(self.to_web.close)
        options = {"name": FAR, "root": self.far_root, "port": port, "url": f"http://{ports.HOST}:{self.to_web.port}"}
        options |= {"hide": self.home.path, "bwrap": programs.bubblewrap(cache_folder())}
        argv = [*self.disks.enter, python, "-E", "-P", "-m", "workers.executor", "serve"]
        argv += [f"--{name}={value}" for name, value in options.items()]
        environment = {"PATH": os.environ["PATH"], "SUPERAGENT_EXECUTOR_TOKEN": self.home.secrets().executor_token}
        return Child(FAR, self.home, argv, environment, lambda: ports.accepts(port))

    def _tend_spares(self, cleanup: ExitStack) -> None:
        stop = threading.Event()

        def tend():
            while not stop.wait(0.1):
                for spare in self._spares:
                    spare.poll()
            for spare in self._spares:
                spare.end()

        keeper = threading.Thread(target=tend)
        keeper.start()
        cleanup.callback(keeper.join)
        cleanup.callback(stop.set)

    def processes(self) -> dict[str, Process | None]:
        return super().processes() | {spare.name: spare.process for spare in self._spares}

    def caller_of(self, request) -> Process | None:
        """The pool at the other end of a request to a model or a service, unless it has died meanwhile."""
        for pool in map(self.processes().get, [*CODERS, *CONTROLS]):
            with suppress(psutil.Error):
                if (found := pool.find()) and any(c.laddr.port == request.port for c in found.net_connections("tcp4")):
                    return pool
        return None
