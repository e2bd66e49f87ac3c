"""Limits on the total number of client connections, and on the bytes that are buffered for them."""

from dataclasses import dataclass

from tornado.iostream import IOStream


@dataclass(eq=False)
class Client:
    stream: IOStream
    buffered: int = 0
    # True while the application is working on its request, and false while the server waits for the client.
    is_served: bool = False


class Clients:
    """At a limit, drops the client that has been waited for longest, so that slow clients cannot block new ones."""

    def __init__(self, most: int, most_bytes: int) -> None:
        self._most, self._most_bytes = most, most_bytes
        self._open: dict[IOStream, Client] = {}
        self._buffered = 0

    def __len__(self) -> int:
        return len(self._open)

    def begin_request(self, stream: IOStream) -> Client:
        self.forget(stream)
        client = self._open[stream] = Client(stream)
        if len(self._open) > self._most:
            self._drop(next(each for each in self._open.values() if not each.is_served))
        return client

    def note_progress(self, client: Client) -> None:
        if self._open.pop(client.stream, None):
            self._open[client.stream] = client

    def set_buffered(self, client: Client, size: int) -> None:
        """Record how many bytes are buffered for a client now."""
        if self._open.get(client.stream) is not client:
            return
        self._buffered += size - client.buffered
        client.buffered = size
        while self._buffered > self._most_bytes:
            self._drop(next((each for each in self._open.values() if each.buffered and not each.is_served), client))

    def forget(self, stream: IOStream) -> None:
        if client := self._open.pop(stream, None):
            self._buffered -= client.buffered

    def drop_idle(self) -> None:
        for client in [each for each in self._open.values() if not (each.is_served or each.buffered)]:
            self._drop(client)

    def _drop(self, client: Client) -> None:
        self.forget(client.stream)
        client.stream.close()
