"""The judge is pure, so no test here resolves a name or opens a connection."""

import pytest

from workers.executor.egress.destinations import Blocked, Destination, Reach, unwrapped
from workers.executor.egress.policy import OwnersPolicy
from workers.executor.protocol import Spec

PUBLIC = "93.184.216.34"
PRIVATE = [
    *("127.0.0.1", "127.9.9.9", "0.0.0.0", "10.0.0.7", "172.16.0.1", "192.168.1.1", "100.64.0.1", "224.0.0.1"),
    *("169.254.169.254", "168.63.129.16", "100.100.100.200", "fd00:ec2::254", "::1", "::", "fe80::1"),
    *("::ffff:127.0.0.1", "64:ff9b::a00:7", "2002:a00:7::"),
]


def verdict(reach, authority, *found, own=()):
    to = Destination.parse(authority, 443)
    try:
        reach.check_name(to)
        reach.check_addresses(to, [unwrapped(each) for each in found], [unwrapped(each) for each in own])
    except Blocked as blocked:
        return blocked.cause
    return "allowed"


@pytest.mark.parametrize("address", PRIVATE)
def test_a_private_address_is_refused_by_itself_behind_a_name_and_among_public_ones(address):
    literal = f"[{address}]" if ":" in address else address
    assert verdict(Reach(True), literal, address) == "private"
    assert verdict(Reach(True), "shop.example", address) == "private"
    assert verdict(Reach(True), "shop.example", PUBLIC, address) == "private"
    assert verdict(Reach("packages", [literal]), literal, address) == "allowed"


@pytest.mark.parametrize(
    ("network", "authority", "expected"),
    [
        (False, "pypi.org", "no_network"),
        (False, "db.acme.example:5432", "no_network"),
        ("packages", "PyPI.org.", "allowed"),
        ("packages", "pypi.org:22", "not_a_registry"),
        ("packages", "pypi.org.shop.example", "not_a_registry"),
        ("packages", "db.acme.example:5432", "allowed"),
        ("packages", "db.acme.example:22", "not_a_registry"),
        ("packages", "npm.acme.example:8443", "allowed"),
        ("packages", "evil.npm.acme.example", "not_a_registry"),
        ("packages", PUBLIC, "not_a_registry"),
        (True, "shop.example:22", "allowed"),
    ],
)
def test_each_level_opens_what_it_says(network, authority, expected):
    assert verdict(Reach(network, ["db.acme.example:5432", "npm.acme.example"]), authority, PUBLIC) == expected


def test_a_name_that_is_not_allowed_is_refused_before_it_is_resolved():
    with pytest.raises(Blocked):
        Reach("packages").check_name(Destination("secret.shop.example", 443))


def test_the_hosts_own_public_address_counts_as_private():
    assert verdict(Reach(True), PUBLIC, PUBLIC, own=[PUBLIC]) == "private"


@pytest.mark.parametrize("name", ["intranet", "metadata.google.internal", "printer.local", "0x7f.1", "2130706433"])
def test_a_local_name_that_cannot_be_resolved_here_is_not_left_to_an_upstream_proxy(name):
    assert (verdict(Reach(True), name), verdict(Reach(True), "shop.example")) == ("private", "allowed")


def test_no_setting_opens_a_reserved_port():
    reach = Reach(True, ["localhost", "0.0.0.0"], reserved_ports=[11434])
    assert verdict(reach, "localhost:11434", "127.0.0.1") == verdict(reach, "0.0.0.0:11434", "0.0.0.0") == "reserved"
    assert verdict(reach, "localhost:8080", "127.0.0.1") == "allowed"


def test_only_its_owner_opens_a_machines_private_network():
    spec = Spec(network="packages", hosts=["nas.acme.example", "10.0.0.7:5432"])
    reach = OwnersPolicy(hosts=["10.0.0.8"]).reach(spec)
    assert verdict(reach, "nas.acme.example", PUBLIC) == verdict(reach, "10.0.0.8", "10.0.0.8") == "allowed"
    assert verdict(reach, "nas.acme.example", "10.0.0.7") == verdict(reach, "10.0.0.7:5432", "10.0.0.7") == "private"
    assert verdict(OwnersPolicy(network=False).reach(spec), "pypi.org", PUBLIC) == "no_network"


@pytest.mark.parametrize("authority", ["", "a b", "a..b", "shop.example:99999", "[fe80::1%eth0]", "ü.example", "a\0b"])
def test_what_is_not_a_host_is_not_read_as_one(authority):
    with pytest.raises(ValueError):
        Destination.parse(authority)
