"""The server, which accepts connections and shuts down gracefully."""

import asyncio
import time
from typing import Any

from tornado.httpserver import HTTPServer

from superagent.processes.web_server.clients import Clients
from superagent.processes.web_server.exchange import Exchange, Site

_HEADER_BYTES = 64 * 1024


class Server(HTTPServer):
    def initialize(self, site: Site, clients: Clients) -> None:  # type: ignore[override]
        self._site, self._clients = site, clients
        super().initialize(
            self,
            idle_connection_timeout=site.timeout_seconds,
            max_header_size=_HEADER_BYTES,
            max_buffer_size=16 * _HEADER_BYTES,
        )

    def start_request(self, server_conn: object, request_conn: Any) -> Exchange:
        return Exchange(self._site, self._clients, request_conn)

    def on_close(self, server_conn: Any) -> None:
        self._clients.forget(server_conn.stream)
        super().on_close(server_conn)

    async def drain(self, seconds: float) -> None:
        """Take no new connection, and let the requests that are under way end."""
        self.stop()
        deadline = time.monotonic() + seconds
        while self._clients and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
            self._clients.drop_idle()
        await self.close_all_connections()
