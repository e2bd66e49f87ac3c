"""Finding free ports, and probing servers on loopback."""

import http.client
import random
import socket
import time
from collections.abc import Iterator

from superagent.stack.errors import StackError

HOST = "127.0.0.1"


def free_ports() -> Iterator[int]:
    # Stay below the ephemeral range, where an outgoing connection could take a restarting child's port.
    candidates = range(20_000, 32_000)
    return (port for port in random.SystemRandom().sample(candidates, 500) if not bind_error(port))


def bind_error(port: int, host: str = HOST) -> str:
    """Return the reason why a server cannot listen on a port, or an empty string if it can."""
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((host, port))
        except OSError as error:
            return (error.strerror or str(error)).lower()
    return ""


def require(port: int, host: str = HOST) -> None:
    # A killed gunicorn's worker keeps its port for a moment longer.
    deadline = time.monotonic() + 2
    while reason := bind_error(port, host):
        if time.monotonic() > deadline:
            raise StackError(f"Cannot listen on {host} port {port} ({reason}): choose another with --port.")
        time.sleep(0.1)


def accepts(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((HOST, port)) == 0


def answers(port: int, path: str) -> bool:
    connection = http.client.HTTPConnection(HOST, port, timeout=1)
    try:
        connection.request("GET", path)
        return connection.getresponse().status == 200
    except (OSError, http.client.HTTPException):
        return False
    finally:
        connection.close()
