"""Make one GET request with limits on time and size, and retry once after a transient error."""

import asyncio
import ssl
import zlib
from dataclasses import dataclass
from functools import cache

import httpx2

MOST_BYTES = 5 * 2**20
PAUSE_SECONDS = 1
_TRANSIENT_STATUSES = (429, 502, 503, 504)


class Failed(Exception):
    """The message is a sentence for the model."""


@dataclass(frozen=True)
class Answer:
    status: int
    headers: httpx2.Headers
    charset: str | None
    body: bytes
    cut: bool


@cache
def _tls() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


def get(
    url: httpx2.URL, *, seconds: float, headers: dict[str, str] | None = None, addresses: list[str] | None = None
) -> Answer:
    """Download a URL. With `addresses`, connect to one of them, with no DNS lookup and no proxy."""
    try:
        return asyncio.run(asyncio.wait_for(_get_with_retry(url, headers or {}, addresses), seconds))
    except TimeoutError:
        raise Failed(f"{url.host} did not finish its answer in {seconds} s.") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, zlib.error) as error:
        why = str(error) if isinstance(error, httpx2.ConnectError) else type(error).__name__
        raise Failed(f"{url.host} could not be read ({why}).") from None


async def _get_with_retry(url: httpx2.URL, headers: dict[str, str], addresses: list[str] | None) -> Answer:
    try:
        answer = await _try_addresses(url, headers, addresses)
        if answer.status not in _TRANSIENT_STATUSES:
            return answer
    except httpx2.TransportError:
        pass
    await asyncio.sleep(PAUSE_SECONDS)
    return await _try_addresses(url, headers, addresses)


async def _try_addresses(url: httpx2.URL, headers: dict[str, str], addresses: list[str] | None) -> Answer:
    for address in (addresses or [])[:-1]:
        try:
            return await _get_once(url, headers, address)
        except (httpx2.ConnectError, httpx2.ConnectTimeout):
            continue
    return await _get_once(url, headers, addresses[-1] if addresses else None)


async def _get_once(url: httpx2.URL, headers: dict[str, str], address: str | None) -> Answer:
    headers = {"User-Agent": "superagent", **headers, "Host": url.netloc.decode(), "Accept-Encoding": "gzip"}
    direct = address is not None or url.host in ("localhost", "127.0.0.1", "::1")
    target = url.copy_with(host=address) if address else url
    extensions = {"sni_hostname": url.raw_host.decode()} if address else {}
    async with (
        httpx2.AsyncClient(verify=_tls(), trust_env=not direct, timeout=httpx2.Timeout(None, connect=5)) as client,
        client.stream("GET", target, headers=headers, extensions=extensions) as response,
    ):
        # Decompress here, because the client would decompress each chunk whole, with no size limit.
        packed = zlib.decompressobj(wbits=31) if response.headers.get("Content-Encoding") == "gzip" else None
        body, received = bytearray(), 0
        async for chunk in response.aiter_raw():
            received += len(chunk)
            body += packed.decompress(chunk, MOST_BYTES + 1 - len(body)) if packed else chunk
            if cut := max(len(body), received) > MOST_BYTES:
                break
        else:
            cut = False
        return Answer(response.status_code, response.headers, response.charset_encoding, bytes(body[:MOST_BYTES]), cut)
