"""Keeps page fetches off the private network.

A name is resolved once, every answer is checked, and the connection goes to a checked address. No second
look-up happens, so a name cannot change its answer in between. The check sits in the transport, where
redirects and robots.txt pass through it too.
"""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import httpx

from hyperframes.agents.competitive.comparison import NoPriceError
from hyperframes.sdk import SkillError

ALLOW_HOSTS = "HYPERFRAMES_COMPETITIVE_ALLOW_HOSTS"

Resolver = Callable[[str, int], Awaitable[list[str]]]
Allowed = frozenset[tuple[str, int | None]]

_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# `is_global` passes these: protocol assignments (on older Pythons) and Azure's host endpoint.
_INTERNAL = (ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32"))


def is_public(text: str) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        translated = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        if inner := address.ipv4_mapped or address.sixtofour or translated:
            return is_public(str(inner))
        return address in _GLOBAL_UNICAST and address.is_global
    return address.is_global and not address.is_multicast and not any(address in net for net in _INTERNAL)


def allowed_hosts(setting: str) -> Allowed:
    """Read `host` and `host:port` entries, separated by commas or spaces. No port means any port."""
    entries = set()
    for entry in setting.replace(",", " ").split():
        bare_ipv6 = entry.count(":") > 1 and "[" not in entry and "/" not in entry
        try:
            # A scheme with no default port, so that a written :80 or :443 is kept.
            url = httpx.URL(f"any://[{entry}]" if bare_ipv6 else f"any://{entry}")
        except httpx.InvalidURL, ValueError:
            url = httpx.URL()
        if not url.host or "/" in entry or "*" in entry:
            raise SkillError(
                f"{ALLOW_HOSTS} holds {entry!r}; write each entry as host or host:port", code="bad_setting"
            )
        entries.add((url.host, url.port))
    return frozenset(entries)


async def resolve(host: str, port: int) -> list[str]:
    answers = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(answer[4][0]) for answer in answers))


class GuardedTransport(httpx.AsyncBaseTransport):
    def __init__(self, allowed: Allowed, resolver: Resolver = resolve) -> None:
        self._allowed = allowed
        self._resolver = resolver
        # Connections are keyed by address here, so a kept one could serve a name it was not verified for.
        self._network = httpx.AsyncHTTPTransport(limits=httpx.Limits(max_keepalive_connections=0))

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        url = request.url
        name = url.raw_host.decode("ascii")
        port = url.port or (443 if url.scheme == "https" else 80)
        addresses = await self._resolver(name, port)
        excepted = not self._allowed.isdisjoint({(url.host, None), (url.host, port)})
        if not excepted and not all(map(is_public, addresses)):
            raise NoPriceError("address_refused", url.netloc.decode("ascii"))
        for address in addresses:
            pinned = httpx.Request(
                request.method,
                url.copy_with(host=address),
                headers=request.headers,
                extensions={**request.extensions, "sni_hostname": name},
            )
            try:
                return await self._network.handle_async_request(pinned)
            except httpx.ConnectError, httpx.ConnectTimeout:
                continue
        raise NoPriceError("unreachable")

    async def aclose(self) -> None:
        await self._network.aclose()
