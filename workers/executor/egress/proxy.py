"""One sandbox's proxy. It speaks HTTP, CONNECT and SOCKS5 on one port, and forwards a port for each named service."""

import asyncio
import re
import socket
from collections.abc import Awaitable, Callable, Mapping
from contextlib import closing, suppress
from functools import partial
from urllib.parse import urlsplit

from . import streams
from .connections import Connect, read_socks_address
from .destinations import AccessRules, Blocked, Destination
from .streams import HANDSHAKE_SECONDS, STREAM_ERRORS, Stream

# Further connections wait, so that one Task cannot use up the executor's file descriptors.
MAX_CONNECTIONS = 256

_HOP_BY_HOP = ("connection", "keep-alive", "proxy-connection", "proxy-authorization", "upgrade")
_REQUEST_LINE = re.compile(r"([A-Z-]+) ([!-~\x80-\xff]+) (HTTP/1\.[01])")
_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+:[^\0\r\n]*", re.ASCII)


def _forwarded_ports(rules: AccessRules) -> dict[tuple[str, int], Destination]:
    """Give each allowed host:port an address on the sandbox's loopback, for programs that cannot use a proxy."""
    places: dict[tuple[str, int], Destination] = {}
    named = [Destination.parse(entry) for entry in dict.fromkeys([*rules.public_hosts, *rules.hosts])]
    for to in sorted((each for each in named if each.port >= 1024), key=lambda each: not each.is_loopback):
        if to.is_loopback:
            places[str(to.address or "127.0.0.1"), to.port] = to
        else:
            free = (place for number in range(2, 255) if (place := (f"127.0.0.{number}", to.port)) not in places)
            places[next(free)] = to
    return places


class Proxy:
    def __init__(self, rules: AccessRules, connect: Connect, on_blocked: Callable[[Destination, str], None]) -> None:
        self._rules, self._connect, self._on_blocked = rules, connect, on_blocked
        self.forwarded_ports = _forwarded_ports(rules)
        self._slots = asyncio.Semaphore(MAX_CONNECTIONS)
        self._connections: set[asyncio.Task[None]] = set()

    async def serve(self, listeners: Mapping[socket.socket, Destination | None]) -> None:
        """Serve until cancelled. A socket with a destination is a forwarded port; the other is the proxy port."""
        try:
            async with asyncio.TaskGroup() as group:
                for listener, to in listeners.items():
                    group.create_task(
                        self._accept(listener, partial(self._forward, to) if to else self._detect_protocol)
                    )
        finally:
            for listener in listeners:
                listener.close()
            for connection in self._connections:
                connection.cancel()

    async def _accept(self, listener: socket.socket, handle: Callable[[Stream], Awaitable[None]]) -> None:
        listener.setblocking(False)
        while True:
            try:
                accepted, _ = await asyncio.get_running_loop().sock_accept(listener)
            except OSError:
                await asyncio.sleep(0.1)
                continue
            with closing(accepted):
                await self._slots.acquire()
                connection = asyncio.create_task(self._handle_client(socket.socket(fileno=accepted.detach()), handle))
            self._connections.add(connection)
            connection.add_done_callback(self._connections.discard)

    async def _handle_client(self, accepted: socket.socket, handle: Callable[[Stream], Awaitable[None]]) -> None:
        try:
            with suppress(*STREAM_ERRORS), closing(Stream(*await asyncio.open_connection(sock=accepted))) as client:
                await handle(client)
        finally:
            self._slots.release()

    async def _open(self, to: Destination, request: list[str]) -> Stream:
        try:
            async with asyncio.timeout(HANDSHAKE_SECONDS):
                return await self._connect(self._rules, to, request)
        except Blocked as blocked:
            self._on_blocked(to, blocked.cause)
            raise

    async def _forward(self, to: Destination, client: Stream) -> None:
        with suppress(Blocked), closing(await self._open(to, [])) as server:
            await streams.join(client, server)

    async def _detect_protocol(self, client: Stream) -> None:
        first = await client.reader.readexactly(1)
        await (self._socks(client) if first == b"\5" else self._http(client, first.decode("latin-1")))

    async def _socks(self, client: Stream) -> None:
        read = client.reader.readexactly
        async with asyncio.timeout(HANDSHAKE_SECONDS):
            await read((await read(1))[0])
            await client.send(b"\5\0")
            command = (await read(3))[1]
            to = Destination.of(*await read_socks_address(client))
        try:
            if command != 1:
                raise ValueError("only CONNECT is served")
            server = await self._open(to, [])
        except (Blocked, *STREAM_ERRORS) as error:
            await client.send(_socks_reply(2 if isinstance(error, Blocked) else 1))
        else:
            with closing(server):
                await client.send(_socks_reply(0))
                await streams.join(client, server)

    async def _http(self, client: Stream, first: str) -> None:
        async with asyncio.timeout(HANDSHAKE_SECONDS):
            line, *headers = await client.head()
        try:
            to, request = _read_request(first + line, headers)
            length = _body_length(request)
        except ValueError as error:
            await _refuse(client, "400 Bad Request", f"The sandbox's proxy cannot read the request: {error}.")
            return
        try:
            server = await self._open(to, request)
        except Blocked:
            await _refuse(client, "403 Forbidden", f"The sandbox may not connect to {to}.")
        except STREAM_ERRORS as error:
            await _refuse(client, "502 Bad Gateway", f"{to} cannot be reached: {str(error) or 'no answer'}.")
        else:
            with closing(server):
                if request:
                    await streams.both(_pass_body(client, server, length), _pass_response(server, client))
                else:
                    await client.send_head(["HTTP/1.1 200 Connection established"])
                    await streams.join(client, server)


def _socks_reply(code: int) -> bytes:
    return bytes([5, code, 0, 1]) + bytes(6)


async def _refuse(client: Stream, status: str, text: str) -> None:
    body = f"{text}\n".encode()
    headers = ["Content-Type: text/plain", f"Content-Length: {len(body)}", "Connection: close"]
    await client.send_head([f"HTTP/1.1 {status}", *headers])
    await client.send(body)
    # Closing with an unread body would reset the connection, and the client would never see the response.
    client.writer.write_eof()
    async with asyncio.timeout(HANDSHAKE_SECONDS):
        while await client.reader.read(streams.CHUNK_BYTES):
            pass


def _read_request(line: str, headers: list[str]) -> tuple[Destination, list[str]]:
    """Return the destination, and the request head to send there. The head is empty for CONNECT."""
    found = _REQUEST_LINE.fullmatch(line)
    if not found or not all(map(_HEADER.fullmatch, headers)):
        raise ValueError("it is not HTTP/1")
    method, target, version = found.groups()
    if method == "CONNECT":
        return Destination.parse(target, 443), []
    url = urlsplit(target)
    if url.scheme != "http":
        raise ValueError("give a whole http URL, or use CONNECT")
    to = Destination.parse(url.netloc, 80)
    path = "/" + target[len(f"http://{url.netloc}") :].removeprefix("/")
    kept = _without(headers, "host", *_HOP_BY_HOP)
    return to, [f"{method} {path} {version}", f"Host: {str(to).removesuffix(':80')}", *kept, "Connection: close"]


def _without(headers: list[str], *names: str) -> list[str]:
    return [header for header in headers if header.partition(":")[0].lower() not in names]


def _body_length(request: list[str]) -> int | None:
    """Return the length of the body, or None if it is chunked."""
    headers = (header.lower().partition(":") for header in request[1:])
    match [(name, value.strip()) for name, _, value in headers if name in ("content-length", "transfer-encoding")]:
        case []:
            return 0
        case [("transfer-encoding", "chunked")] if request[0].endswith("1.1"):
            return None
        case [("content-length", length)] if length.isdecimal():
            return int(length)
    raise ValueError("the length of its body is unclear")


async def _pass_body(client: Stream, server: Stream, length: int | None) -> None:
    """Forward only this request's body. An upstream proxy would treat further bytes as a new, unchecked request."""
    if length is not None:
        await _pass_bytes(client, server, length)
    else:
        while size := _chunk_size(await client.reader.readline()):
            await server.send(b"%x\r\n" % size)
            await _pass_bytes(client, server, size)
            await client.reader.readexactly(2)
            await server.send(b"\r\n")
        await server.send(b"0\r\n\r\n")
    while await client.reader.read(streams.CHUNK_BYTES):
        pass


def _chunk_size(line: bytes) -> int:
    if not (found := re.match(rb"[0-9a-fA-F]+", line)):
        raise ValueError("this is not a chunk")
    return int(found[0], 16)


async def _pass_bytes(client: Stream, server: Stream, count: int) -> None:
    while count:
        if not (data := await client.reader.read(min(count, streams.CHUNK_BYTES))):
            raise EOFError
        await server.send(data)
        count -= len(data)


async def _pass_response(server: Stream, client: Stream) -> None:
    while re.match(r"\S+ 1", (head := await server.head())[0]):
        await client.send_head(head)
    await client.send_head([*_without(head, *_HOP_BY_HOP), "Connection: close"])
    await streams.copy(server, client)
