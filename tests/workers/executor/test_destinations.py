"""The judge is pure, so no test here resolves a name or opens a connection."""

import pytest

from workers.executor.egress.destinations import AccessRules, Blocked, Destination, unwrapped
from workers.executor.egress.policy import MachinePolicy
from workers.executor.protocol import Spec

PUBLIC = "93.184.216.34"
PRIVATE = [
    *("127.0.0.1", "127.9.9.9", "0.0.0.0", "10.0.0.7", "172.16.0.1", "192.168.1.1", "100.64.0.1", "224.0.0.1"),
    *("169.254.169.254", "168.63.129.16", "100.100.100.200", "fd00:ec2::254", "::1", "::", "fe80::1"),
    *("::ffff:127.0.0.1", "64:ff9b::a00:7", "2002:a00:7::"),
]


def verdict(rules, authority, *found, own=()):
    to = Destination.parse(authority, 443)
    try:
        rules.check_name(to)
        rules.check_addresses(to, [unwrapped(each) for each in found], [unwrapped(each) for each in own])
    except Blocked as blocked:
        return blocked.cause
    return "allowed"


@pytest.mark.parametrize("address", PRIVATE)
def test_a_private_address_is_refused_by_itself_behind_a_name_and_among_public_ones(address):
    literal = f"[{address}]" if ":" in address else address
    assert verdict(AccessRules(True), literal, address) == "private"
    assert verdict(AccessRules(True), "shop.example", address) == "private"
    assert verdict(AccessRules(True), "shop.example", PUBLIC, address) == "private"
    assert verdict(AccessRules("packages", [literal]), literal, address) == "allowed"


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
    assert verdict(AccessRules(network, ["db.acme.example:5432", "npm.acme.example"]), authority, PUBLIC) == expected


def test_a_name_that_is_not_allowed_is_refused_before_it_is_resolved():
    with pytest.raises(Blocked):
        AccessRules("packages").check_name(Destination("secret.shop.example", 443))


def test_the_hosts_own_public_address_counts_as_private():
    assert verdict(AccessRules(True), PUBLIC, PUBLIC, own=[PUBLIC]) == "private"


@pytest.mark.parametrize("name", ["intranet", "metadata.google.internal", "printer.local", "0x7f.1", "2130706433"])
def test_a_local_name_that_cannot_be_resolved_here_is_not_left_to_an_upstream_proxy(name):
    assert (verdict(AccessRules(True), name), verdict(AccessRules(True), "shop.example")) == ("private", "allowed")


def test_no_setting_opens_a_reserved_port():
    rules = AccessRules(True, ["localhost", "0.0.0.0"], reserved_ports=[11434])
    assert verdict(rules, "localhost:11434", "127.0.0.1") == verdict(rules, "0.0.0.0:11434", "0.0.0.0") == "reserved"
    assert verdict(rules, "localhost:8080", "127.0.0.1") == "allowed"


def test_only_its_owner_opens_a_machines_private_network():
    spec = Spec(network="packages", hosts=["nas.acme.example", "10.0.0.7:5432"])
    rules = MachinePolicy(hosts=["10.0.0.8"]).rules(spec)
    assert verdict(rules, "nas.acme.example", PUBLIC) == verdict(rules, "10.0.0.8", "10.0.0.8") == "allowed"
    assert verdict(rules, "nas.acme.example", "10.0.0.7") == verdict(rules, "10.0.0.7:5432", "10.0.0.7") == "private"
    assert verdict(MachinePolicy(network=False).rules(spec), "pypi.org", PUBLIC) == "no_network"


@pytest.mark.parametrize("authority", ["", "a b", "a..b", "shop.example:99999", "[fe80::1%eth0]", "ü.example", "a\0b"])
def test_what_is_not_a_host_is_not_read_as_one(authority):
    with pytest.raises(ValueError):
        Destination.parse(authority)
