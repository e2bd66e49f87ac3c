import select
from typing import Any

from django.db.backends.postgresql import base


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
