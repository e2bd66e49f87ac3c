"""The one event loop that carries all sandboxes' connections, and the copying between two of them."""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")

CHUNK_BYTES = 256 * 1024
# For a request's head, and again for making its connection.
HANDSHAKE_SECONDS = 30
# What a peer, or the lack of one, can raise.
BROKEN = (OSError, EOFError, ValueError, asyncio.LimitOverrunError)

_HALF_CLOSED_SECONDS = 300
_starting = threading.Lock()


@dataclass(frozen=True)
class Stream:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def send(self, data: bytes) -> None:
        self.writer.write(data)
        await self.writer.drain()

    async def head(self) -> list[str]:
        """The lines of an HTTP message's head."""
        return (await self.reader.readuntil(b"\r\n\r\n")).decode("latin-1").split("\r\n")[:-2]

    async def send_head(self, lines: list[str]) -> None:
        await self.send("\r\n".join([*lines, "", ""]).encode("latin-1"))

    def close(self) -> None:
        self.writer.close()


def run(work: Coroutine[Any, Any, T]) -> Future[T]:
    with _starting:
        return asyncio.run_coroutine_threadsafe(work, _loop())


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    # Each look-up of a name holds a thread, and one Task's slow ones must not hold up the others'.
    loop.set_default_executor(ThreadPoolExecutor(256, "resolver"))
    threading.Thread(target=loop.run_forever, name="egress", daemon=True).start()
    return loop


async def copy(source: Stream, sink: Stream) -> None:
    while data := await source.reader.read(CHUNK_BYTES):
        await sink.send(data)
    if sink.writer.can_write_eof():
        sink.writer.write_eof()


async def both(one: Coroutine[Any, Any, None], other: Coroutine[Any, Any, None]) -> None:
    """Run a connection's two directions until both have ended, or one has failed."""
    directions = [asyncio.create_task(one), asyncio.create_task(other)]
    try:
        done, left = await asyncio.wait(directions, return_when=asyncio.FIRST_COMPLETED)
        if left and not done.pop().exception():
            await asyncio.wait(left, timeout=_HALF_CLOSED_SECONDS)
    finally:
        for direction in directions:
            direction.cancel()
        await asyncio.gather(*directions, return_exceptions=True)


async def join(one: Stream, other: Stream) -> None:
    await both(copy(one, other), copy(other, one))
