"""The egress gateway for pods, which have no direct network access: its server and its client."""

import asyncio
import hmac
import json
import socket
from contextlib import closing, suppress

from ..protocol import PACKAGES
from . import connections, streams
from .destinations import AccessRules, Blocked, Destination
from .streams import HANDSHAKE_SECONDS, STREAM_ERRORS, Stream

_MAX_LINE_BYTES = 1024 * 1024


class Gateway:
    """The client sends one line of JSON and gets one back. After that, the connection is a tunnel."""

    def __init__(self, address: Destination, token: str) -> None:
        self._address, self._token = address, token

    async def connect(self, rules: AccessRules, to: Destination, request: list[str]) -> Stream:
        rules.check_name(to)
        try:
            stream = Stream(*await asyncio.open_connection(self._address.host, self._address.port))
        except OSError:
            raise OSError("the gateway does not answer") from None
        try:
            await _send(stream, token=self._token, reach=vars(rules), to=str(to), request=request)
            _raise_for(await stream.reader.readline())
        except BaseException:
            stream.close()
            raise
        return stream

    def tunnel(self, address: tuple[str, int], seconds: float, _source: object = None) -> socket.socket:
        """Open a tunnel for the executor's own calls to web. If the pod could reach web directly, so could commands."""
        to = str(Destination.of(*address))
        connection = socket.create_connection((self._address.host, self._address.port), seconds)
        try:
            connection.sendall(_line(token=self._token, reach=vars(AccessRules(PACKAGES, [to])), to=to, request=[]))
            with connection.makefile("rb", buffering=0) as lines:
                _raise_for(lines.readline())
        except BaseException:
            connection.close()
            raise
        return connection

    async def listen(self) -> asyncio.Server:
        return await asyncio.start_server(
            self._handle_client, self._address.host, self._address.port, limit=_MAX_LINE_BYTES
        )

    async def _handle_client(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(*STREAM_ERRORS, LookupError, TypeError), closing(Stream(reader, writer)) as client:
            async with asyncio.timeout(HANDSHAKE_SECONDS):
                asked = json.loads(await reader.readline())
                if not hmac.compare_digest(str(asked["token"]).encode(), self._token.encode()):
                    await _send(client, failed="the gateway has another token")
                    return
                try:
                    to = Destination.parse(asked["to"])
                    server = await connections.connect(AccessRules(**asked["reach"]), to, asked["request"])
                except Blocked as blocked:
                    await _send(client, blocked=blocked.cause)
                    return
                except STREAM_ERRORS as error:
                    await _send(client, failed=str(error))
                    return
            with closing(server):
                await _send(client)
                await streams.join(client, server)


async def _send(stream: Stream, **message: object) -> None:
    await stream.send(_line(**message))


def _line(**message: object) -> bytes:
    return json.dumps(message).encode() + b"\n"


def _raise_for(line: bytes) -> None:
    if not line:
        raise OSError("the gateway gave no answer")
    if answer := json.loads(line):
        raise Blocked(answer["blocked"]) if "blocked" in answer else OSError(answer["failed"])
