"""Check which URLs and addresses `fetch` may reach."""

import ipaddress
import socket
from urllib.parse import unquote

import httpx2

from workers.executor.egress.connections import is_own
from workers.executor.egress.destinations import is_public, unwrapped
from workers.tool_results import ErrorClass, ToolError
from workers.tools.untrusted import say


def parse(url: str) -> httpx2.URL:
    try:
        parsed = httpx2.URL(url.strip()).copy_with(fragment=None)
        if parsed.scheme in ("http", "https") and parsed.host and not parsed.userinfo and (parsed.port or 0) < 2**16:
            return parsed
    except (httpx2.InvalidURL, ValueError):
        pass
    raise ToolError(ErrorClass.INPUT, "Give a whole http or https URL, with no user or password in it.")


def is_approved(url: httpx2.URL, sources: list[str]) -> bool:
    """Check a URL against the approved sources. A source covers its subdomains and everything under its path."""
    hosts = {url.host.rstrip("."), url.raw_host.decode().rstrip(".")}
    # A server may decode a path before it resolves the dots.
    climbs = any(part.startswith("..") for part in unquote(url.path).replace("\\", "/").split("/"))
    for source in sources:
        site, _, path = source.partition("/")
        within = not path or (not climbs and f"{url.path}/".startswith(f"/{unquote(path)}/"))
        if within and any(f".{host}".endswith(f".{site}") for host in hosts):
            return True
    return not sources


def resolve(host: str) -> list[str]:
    return [str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]


def checked(url: httpx2.URL, private_networks: list[str]) -> list[str]:
    """Return the host's addresses if all are allowed. Connect to these, as a second lookup may give others."""
    try:
        found = list(dict.fromkeys(resolve(url.raw_host.decode())))
    except (OSError, UnicodeError):
        raise ToolError(ErrorClass.INPUT, f"The name {url.host} does not resolve.") from None
    networks = [ipaddress.ip_network(each) for each in private_networks]
    for address in map(unwrapped, found):
        if not ((is_public(address) and not is_own(address)) or any(address in network for network in networks)):
            raise ToolError(ErrorClass.PERMISSION, say("private_address", host=url.host))
    return found
