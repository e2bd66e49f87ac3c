"""The rules for which hosts a sandbox may connect to. Nothing here uses the network."""

import ipaddress
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from ..protocol import PACKAGES, Network

Address = ipaddress.IPv4Address | ipaddress.IPv6Address

REGISTRIES = frozenset(
    {
        *("pypi.org", "files.pythonhosted.org"),
        *("registry.npmjs.org", "registry.yarnpkg.com", "repo.yarnpkg.com", "jsr.io", "npm.jsr.io"),
        *("crates.io", "index.crates.io", "static.crates.io", "static.rust-lang.org"),
        # Go's module proxy redirects to the last one for large modules.
        *("proxy.golang.org", "sum.golang.org", "storage.googleapis.com"),
        *("repo.maven.apache.org", "repo1.maven.org", "plugins.gradle.org", "plugins-artifacts.gradle.org"),
        *("rubygems.org", "index.rubygems.org", "api.nuget.org", "conda.anaconda.org"),
    }
)

# Why a destination is refused.
NO_NETWORK = "no_network"
NOT_A_REGISTRY = "not_a_registry"
PRIVATE = "private"
RESERVED = "reserved"

_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_UNICAST = ipaddress.ip_network("2000::/3")
# Azure's host service for its virtual machines. It is internal, but not in a private range.
_PLATFORM = ipaddress.ip_address("168.63.129.16")
_LOCAL_SUFFIXES = (".localhost", ".local", ".localdomain", ".internal", ".home.arpa", ".lan", ".svc")


class Blocked(Exception):
    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause


@dataclass(frozen=True)
class Destination:
    """Port 0 stands for any port."""

    host: str
    port: int

    @classmethod
    def of(cls, host: str, port: int) -> "Destination":
        """Normalize the host, so that it is compared, resolved and shown in one spelling."""
        host = host.lower().removesuffix(".")
        if not re.fullmatch(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*|[0-9a-f:.]+:[0-9a-f.]*", host) or len(host) > 253:
            raise ValueError("this is not a host")
        return cls(str(unwrapped(host)) if ":" in host else host, port)

    @classmethod
    def parse(cls, authority: str, default_port: int = 0) -> "Destination":
        parts = urlsplit(f"//{authority}")
        return cls.of(parts.hostname or "", parts.port or default_port)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}" if self.port else host

    @property
    def address(self) -> Address | None:
        with suppress(ValueError):
            return ipaddress.ip_address(self.host)
        return None

    @property
    def is_loopback(self) -> bool:
        return self.host == "localhost" or bool(self.address and self.address.is_loopback)

    @property
    def looks_private(self) -> bool:
        """Decide from the name alone. No top-level domain starts with a digit, so 0x7f.1 counts as private."""
        if self.address:
            return not is_public(self.address)
        return "." not in self.host or self.host.endswith(_LOCAL_SUFFIXES) or self.host.rpartition(".")[2][0].isdigit()

    def is_among(self, entries: Sequence[str]) -> bool:
        return any(each.host == self.host and each.port in (0, self.port) for each in map(Destination.parse, entries))


@dataclass(frozen=True)
class AccessRules:
    """What one sandbox may connect to."""

    network: Network
    # `hosts` are allowed at any address, and `public_hosts` only at public addresses.
    hosts: Sequence[str] = ()
    public_hosts: Sequence[str] = ()
    # Loopback ports that are always blocked.
    reserved_ports: Sequence[int] = ()

    def check_name(self, to: Destination) -> None:
        """Raise Blocked for a forbidden name. Call it before resolving, because a DNS query can leak data."""
        if not self.network:
            raise Blocked(NO_NETWORK)
        if self.trusts(to):
            return
        if to.address and not is_public(to.address):
            raise Blocked(PRIVATE)
        if self.network == PACKAGES and not to.is_among(self.public_hosts):
            raise Blocked(PRIVATE if to.looks_private else NOT_A_REGISTRY)

    def check_addresses(self, to: Destination, found: Sequence[Address], own: Sequence[Address] = ()) -> None:
        """Raise Blocked for a forbidden address. `own` are the addresses in `found` that belong to this host."""
        if to.port in self.reserved_ports and any(each.is_loopback or each.is_unspecified for each in found):
            raise Blocked(RESERVED)
        if self.trusts(to):
            return
        if not found and to.looks_private:
            raise Blocked(PRIVATE)
        private = [Destination(str(each), to.port) for each in found if each in own or not is_public(each)]
        if not all(each.is_among(self.hosts) for each in private):
            raise Blocked(PRIVATE)

    def trusts(self, to: Destination) -> bool:
        """Check for a host that is allowed at any address. A company's DNS may send a registry to a private mirror."""
        return (to.host in REGISTRIES and to.port in (80, 443)) or to.is_among(self.hosts)


def unwrapped(text: str) -> Address:
    address = ipaddress.ip_address(text)
    return address.ipv4_mapped or address if address.version == 6 else address


def is_public(address: Address) -> bool:
    if isinstance(address, ipaddress.IPv6Address):
        # Some IPv6 addresses stand for an IPv4 one.
        inner = ipaddress.IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        address = inner or address.ipv4_mapped or address.sixtofour or address
    routed = address.version == 4 or address in _UNICAST
    return routed and address.is_global and not address.is_multicast and address != _PLATFORM
