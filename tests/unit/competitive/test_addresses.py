"""Addresses are classified as plain values here. Nothing connects to them."""

import pytest

from hyperframes.agents.competitive.addresses import allowed_hosts, is_public
from hyperframes.agents.competitive.comparison import NoPriceError
from hyperframes.agents.competitive.fetching import web_address
from hyperframes.sdk import SkillError

INTERNAL = """
    127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.64.0.1 0.0.0.0 224.0.0.1 255.255.255.255
    192.0.0.192 168.63.129.16 :: ::1 fe80::1%eth0 fd00::1 fec0::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1
    64:ff9b::a00:1 64:ff9b:1::1 2002:7f00:1::
"""


@pytest.mark.parametrize("address", INTERNAL.split())
def test_internal_addresses_are_not_public(address):
    assert not is_public(address)


@pytest.mark.parametrize("address", ["93.184.215.14", "2606:2800::1", "64:ff9b::5db8:d70e"])
def test_public_addresses_are(address):
    assert is_public(address)


def test_exceptions_are_hosts_with_or_without_a_port():
    assert allowed_hosts(" Shop.Internal, 127.0.0.1:8080 ::1,[::1]:80,") == {
        ("shop.internal", None),
        ("127.0.0.1", 8080),
        ("::1", None),
        ("::1", 80),
    }


@pytest.mark.parametrize("entry", ["*", "10.0.0.0/8", "http://shop", "shop:eighty"])
def test_a_malformed_exception_names_the_remedy(entry):
    with pytest.raises(SkillError, match="host or host:port"):
        allowed_hosts(entry)


@pytest.mark.parametrize(
    "url",
    ["file:///notes.txt", "ftp://a.example/", "https://", "https://u:p@a.example", "two words", "a:99999"],
)
def test_only_web_addresses_are_accepted(url):
    with pytest.raises(NoPriceError, match="invalid_url"):
        web_address(url)


def test_an_address_typed_without_a_scheme_is_https():
    assert web_address(" www.shop.example/p?id=1 ") == "https://www.shop.example/p?id=1"
