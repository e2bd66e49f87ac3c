"""Opens listening sockets on the sandbox's loopback, and passes them to the executor's proxy."""

import socket
from contextlib import suppress


def listen(channel: int, addresses: list[tuple[str, int]]) -> dict[str, object]:
    """Send a socket for each address that is free, with its place in the list."""
    with socket.socket(fileno=channel) as executor:
        for number, (host, port) in enumerate(addresses):
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            with suppress(OSError), socket.create_server((host, port), family=family, backlog=1024) as listener:
                socket.send_fds(executor, [bytes([number])], [listener.fileno()])
    return {}
