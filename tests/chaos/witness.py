"""A port on loopback that each command tells of its start. Its file could not show a second run on another executor."""

import socketserver
import threading

from superagent.stack.ports import HOST


class _Listener(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        self.server.heard += self.rfile.read().decode().splitlines()


class Witness(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self) -> None:
        super().__init__((HOST, 0), _Listener)
        self.heard: list[str] = []
        self.address = f"{HOST}:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_) -> None:
        self.shutdown()
        self.server_close()

    def command(self, line: str) -> str:
        return f"echo '{line}' > /dev/tcp/{self.address.replace(':', '/')}; "
