"""The gateway that connects for pods, which have no way out of their own, and how a pod's executor calls it."""

import asyncio
import hmac
import json
from contextlib import closing, suppress

from . import connecting, streams
from .judge import Blocked, Destination, Reach
from .streams import BROKEN, HANDSHAKE_SECONDS, Stream

_LONGEST_LINE = 1024 * 1024


class Gateway:
    """An executor sends one line of JSON and gets one back. The connection is then the destination's."""

    def __init__(self, address: Destination, token: str) -> None:
        self._address, self._token = address, token

    async def connect(self, reach: Reach, to: Destination, request: list[str]) -> Stream:
        reach.check_name(to)
        try:
            stream = Stream(*await asyncio.open_connection(self._address.host, self._address.port))
        except OSError:
            raise OSError("the gateway does not answer") from None
        try:
            await _send(stream, token=self._token, reach=vars(reach), to=str(to), request=request)
            answer = json.loads(await stream.reader.readline())
            if answer:
                raise Blocked(answer["blocked"]) if "blocked" in answer else OSError(answer["failed"])
        except BaseException:
            stream.close()
            raise
        return stream

    async def listen(self) -> asyncio.Server:
        return await asyncio.start_server(self._attend, self._address.host, self._address.port, limit=_LONGEST_LINE)

    async def _attend(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(*BROKEN, LookupError, TypeError), closing(Stream(reader, writer)) as client:
            async with asyncio.timeout(HANDSHAKE_SECONDS):
                asked = json.loads(await reader.readline())
                if not hmac.compare_digest(str(asked["token"]).encode(), self._token.encode()):
                    await _send(client, failed="the gateway has another token")
                    return
                try:
                    to = Destination.parse(asked["to"])
                    server = await connecting.connect(Reach(**asked["reach"]), to, asked["request"])
                except Blocked as blocked:
                    await _send(client, blocked=blocked.cause)
                    return
                except BROKEN as error:
                    await _send(client, failed=str(error))
                    return
            with closing(server):
                await _send(client)
                await streams.join(client, server)


async def _send(stream: Stream, **message: object) -> None:
    await stream.send(json.dumps(message).encode() + b"\n")
