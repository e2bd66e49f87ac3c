"""The event loop that serves all sandboxes' connections, and helpers that copy between two streams."""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")

CHUNK_BYTES = 256 * 1024
# The timeout for reading a request's head, and separately for connecting.
HANDSHAKE_SECONDS = 30
# The errors that a failed or misbehaving peer can cause.
STREAM_ERRORS = (OSError, EOFError, ValueError, asyncio.LimitOverrunError)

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
        """Read the start line and headers of an HTTP message."""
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
    # Each DNS look-up blocks a thread, and one Task's slow look-ups must not delay other Tasks.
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
