"""Does for rendered manifests what a kubelet and kube-proxy would, with bubblewrap in the place of a container runtime.

A pod gets its command, variables, user, volumes and probes from its manifest. It has its own processes, disks and
loopback address, a read-only root, and no user namespaces. The images are not built: ours is this environment with the
Dockerfile's variables, and any other is the host's /usr. NetworkPolicies and resource limits are not applied.
"""

import base64
import compileall
import contextlib
import http.client
import itertools
import random
import re
import select
import socket
import socketserver
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from superagent.stack import programs
from superagent.stack.home import cache_folder
from tests import manifests
from tests.stack import ROOT, until

SYSTEM = ("/usr", "/bin", "/lib", "/lib64", "/sbin", "/etc")


class Node:
    """Use it in `with`."""

    def __init__(self, folder: Path, objects: list[dict]) -> None:
        self.folder, self.objects = folder, objects
        self.bwrap = programs.bubblewrap(cache_folder())
        for room in ("superagent", "tasks", "watchdog", "workers"):
            compileall.compile_dir(ROOT / room, quiet=1)  # as in the image, where no process can
        self.templates = manifests.templates(objects)
        self.pods: list[Pod] = []
        self.serving: list[Pod] = []
        self.numbers = itertools.count(1)
        self.network = f"127.{random.randint(1, 250)}.{random.randint(0, 250)}"
        self.services = {name: Service(self, each) for name, each in manifests.of_kind(objects, "Service").items()}
        hosts = [f"{service.address} {name}\n" for name, service in self.services.items()]
        (folder / "hosts").write_text("".join(["127.0.0.1 localhost\n", *hosts]))

    def __enter__(self):
        return self

    def __exit__(self, *_) -> None:
        for pod in self.pods:
            pod.kill()
        for service in self.services.values():
            service.shutdown()
            service.server_close()

    def start(self, workload: str) -> "Pod":
        self.pods.append(pod := Pod(self, workload))
        pod.start()
        return pod

    def replace(self, *olds: "Pod") -> list["Pod"]:
        """One step of a rolling update: the old pods go once their successors are ready."""
        news = [pod.wait_until_ready() for pod in [self.start(old.workload) for old in olds]]
        with ThreadPoolExecutor(len(olds)) as threads:
            list(threads.map(Pod.terminate, olds))
        return news

    def data(self, kind: str, name: str) -> dict[str, str]:
        """A Secret or a ConfigMap, by its name with or without Kustomize's hash."""
        objects = manifests.of_kind(self.objects, kind)
        (data,) = [each["data"] for full, each in objects.items() if name in (full, full.rpartition("-")[0])]
        return {key: base64.b64decode(value).decode() if kind == "Secret" else value for key, value in data.items()}


class Pod:
    def __init__(self, node: Node, workload: str) -> None:
        number = next(node.numbers)
        self.node, self.workload, self.template = node, workload, node.templates[workload]
        self.name, self.address = f"{workload}-{number}", f"{node.network}.{number}"
        self.spec = self.template["spec"]
        (self.container,) = self.spec["containers"]
        self.folder = node.folder / self.name
        self.folder.mkdir()
        self.process: subprocess.Popen | None = None

    @property
    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def start(self) -> None:
        with (self.folder / "log").open("ab") as log:
            for container in self.spec.get("initContainers", []):
                assert self._run(container, output=log).wait(120) == 0, self.log
            self.process = self._run(self.container, output=log)

    def passes(self, kind: str) -> bool:
        probe = self.container[kind]
        if "exec" in probe:
            return self._run(self.container, probe["exec"]["command"]).wait() == 0
        check = probe.get("httpGet") or probe["tcpSocket"]
        with contextlib.closing(http.client.HTTPConnection(self.address, self.port(check["port"]), timeout=5)) as line:
            try:
                line.connect()
                if "path" in check:
                    line.request("GET", check["path"])
                return "path" not in check or line.getresponse().status == 200
            except (OSError, http.client.HTTPException):
                return False

    def wait_until_ready(self) -> "Pod":
        def ready() -> bool:
            with contextlib.suppress(subprocess.TimeoutExpired):
                raise AssertionError(f"{self.name} ended with {self.process.wait(0.3)}: {self.log[-2000:]}")
            kinds = {"startupProbe", "readinessProbe", "livenessProbe"} & self.container.keys()
            return all(map(self.passes, kinds))

        until(f"{self.name} to be ready", ready, 180)
        self.node.serving.append(self)
        return self

    def port(self, name: str | int) -> int:
        return next((port["containerPort"] for port in self.container["ports"] if port["name"] == name), name)

    @property
    def main(self) -> psutil.Process:
        (first,) = psutil.Process(self.process.pid).children()
        return first if "command" in self.container else first.children()[0]

    def terminate(self) -> None:
        """SIGTERM, which must end it before a kubelet would send SIGKILL."""
        self.node.serving.remove(self)
        if hook := self.container.get("lifecycle", {}).get("preStop"):
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(hook["sleep"]["seconds"])
        self.main.terminate()
        self.process.wait(self.spec["terminationGracePeriodSeconds"])

    def kill(self) -> None:
        with contextlib.suppress(ValueError):
            self.node.serving.remove(self)
        if self.process and self.process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                for first in psutil.Process(self.process.pid).children():
                    first.kill()  # and with it all in its namespace
            self.process.wait()

    def _run(self, container: dict, command: list[str] | None = None, output=subprocess.DEVNULL) -> subprocess.Popen:
        variables, shared = {"PATH": "/usr/local/bin:/usr/bin:/bin"}, [sys.base_prefix]
        if "superagent:" in container["image"]:
            variables |= dict(re.findall(r"^ENV (\w+)=(\S+)$", (ROOT / "Dockerfile").read_text(), re.MULTILINE))
            variables["PATH"] = f"{sys.prefix}/bin:/usr/local/bin:/usr/bin:/bin"
            shared += [sys.prefix, ROOT]
        elif "seaweedfs" in container["image"]:
            shared.append(prefix := programs.install(cache_folder(), "seaweedfs", ["seaweedfs"]))
            variables["PATH"] = f"{prefix}/bin"
        else:
            variables["PATH"] = f"{sys.base_prefix}/bin:{variables['PATH']}"
        variables |= self._variables(container)

        options = ["--unshare-user", "--disable-userns", "--unshare-pid", "--cap-drop", "ALL", "--chdir", "/"]
        options += ["--uid", str(self.spec["securityContext"]["runAsUser"]), "--proc", "/proc", "--dev", "/dev"]
        options += [word for path in SYSTEM for word in ("--ro-bind-try", path, path)]
        options += ["--ro-bind", self.node.folder / "hosts", "/etc/hosts"]
        for mount in container.get("volumeMounts", []):
            (disk := self.folder / mount["name"]).mkdir(exist_ok=True)
            options += ["--ro-bind" if mount.get("readOnly") else "--bind", disk, mount["mountPath"]]
        options += [word for path in shared for word in ("--ro-bind", path, path)]
        if container["securityContext"].get("readOnlyRootFilesystem"):
            options += ["--remount-ro", "/"]
        else:
            options += ["--tmpfs", "/tmp"]
        if not command:
            # Our image's ENTRYPOINT has an init, and bubblewrap's stands in for it. A `command` has none.
            options += ["--as-pid-1"] * ("command" in container)
            words = [*container.get("command", ["superagent"]), *container.get("args", [])]
            words = [re.sub(r"\$\((\w+)\)", lambda found: variables[found[1]], word) for word in words]
            # All pods share the host's network, so each keeps to its own address.
            command = [re.sub(r"\b(0\.0\.0\.0|127\.0\.0\.1)$", self.address, word) for word in words]
        argv = [self.node.bwrap, *options, "--", *command]
        return subprocess.Popen(argv, env=variables, stdin=subprocess.DEVNULL, stdout=output, stderr=output)

    def _variables(self, container: dict) -> dict[str, str]:
        variables = {}
        if self.spec.get("enableServiceLinks", True):
            variables |= {f"{name.upper()}_SERVICE_HOST": each.address for name, each in self.node.services.items()}
        for source in container.get("envFrom", []):
            ((kind, reference),) = source.items()
            variables |= self.node.data("Secret" if kind == "secretRef" else "ConfigMap", reference["name"])
        for variable in container.get("env", []):
            match variable:
                case {"value": value}:
                    pass
                case {"valueFrom": {"secretKeyRef": {"name": name, "key": key}}}:
                    value = self.node.data("Secret", name)[key]
                case _:
                    fields = {"metadata.name": self.name, "status.podIP": self.address}
                    value = fields[variable["valueFrom"]["fieldRef"]["fieldPath"]]
            variables[variable["name"]] = value
        return variables


class Service(socketserver.ThreadingTCPServer):
    """Joins each connection to a ready pod that the Service selects."""

    daemon_threads = allow_reuse_address = True
    request_queue_size = 128

    def __init__(self, node: Node, service: dict) -> None:
        self.node, self.selector = node, {"matchLabels": service["spec"]["selector"]}
        (port,) = service["spec"]["ports"]
        self.address, self.target = f"{node.network}.{next(node.numbers)}", port.get("targetPort", port["port"])
        self.url = f"http://{self.address}:{port['port']}"
        super().__init__((self.address, port["port"]), socketserver.BaseRequestHandler)
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def finish_request(self, client, _) -> None:
        with contextlib.suppress(OSError, IndexError):
            pod = random.choice([pod for pod in self.node.serving if manifests.selects(self.selector, pod.template)])
            with socket.create_connection((pod.address, pod.port(self.target))) as server:
                while data := (source := select.select([client, server], [], [])[0][0]).recv(1 << 16):
                    (server if source is client else client).sendall(data)
