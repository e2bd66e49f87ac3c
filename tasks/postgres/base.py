import select
from typing import Any

import psycopg
from django.db.backends.postgresql import base
from django.db.backends.utils import CursorWrapper


class DatabaseWrapper(base.DatabaseWrapper):
    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        """Take a pooled connection that the server has not hung up on.

        Django's own health check costs a round trip each time, and the pool sleeps longer after each dead connection
        that it finds. An idle connection has nothing to read, unless it is the server's goodbye.
        """
        while True:
            connection = super().get_new_connection(conn_params)
            poll = select.poll()
            poll.register(connection.fileno(), select.POLLIN)
            if not self.pool or not poll.poll(0):
                return connection
            connection.close()
            self.pool.putconn(connection)

    def _configure_connection(self, connection: psycopg.Connection) -> bool:
        """Prepare statements only on a session that is ours alone. A pooler shares them, and names no real process."""
        if connection.execute("SELECT pg_backend_pid()").fetchone() == (connection.info.backend_pid,):
            connection.prepare_threshold, connection.prepared_max = 0, 200
        return bool(super()._configure_connection(connection))  # type: ignore[misc]

    def preparing_cursor(self) -> CursorWrapper:
        """Django's own cursors put the values into the text, so PostgreSQL never sees a statement twice."""
        self.ensure_connection()
        with self.wrap_database_errors:
            return self._prepare_cursor(psycopg.Cursor(self.connection))  # type: ignore[attr-defined]
