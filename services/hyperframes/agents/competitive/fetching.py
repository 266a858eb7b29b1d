"""Fetches pages politely, within bounds of time, size and redirects."""

import asyncio
import zlib
from collections import defaultdict
from dataclasses import dataclass, field

import httpx
from protego import Protego

from hyperframes.agents.competitive.comparison import NoPriceError

ROBOT = "HyperFrames"
MAX_URL_LENGTH = 2000
_HEADERS = {
    "User-Agent": f"Mozilla/5.0 (compatible; {ROBOT}/1.0; price comparison)",
    "Accept": "text/html,application/xhtml+xml;q=0.9,*/*;q=0.1",
    "Accept-Encoding": "gzip",
}
_ROBOTS_BYTES = 512_000


@dataclass(frozen=True, kw_only=True)
class Limits:
    request_seconds: float = 15
    total_seconds: float = 90
    page_bytes: int = 10_000_000
    redirects: int = 8
    per_host: int = 2


@dataclass(frozen=True)
class Page:
    url: str
    content_type: str
    body: bytes


@dataclass
class _Site:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    robots: Protego | NoPriceError | None = None
    next_visit: float = 0


def web_address(text: str) -> httpx.URL:
    """Read a URL as people type it: one with no scheme is https."""
    text = text.strip()
    try:
        url = httpx.URL(text if "://" in text else f"https://{text}")
        usable = url.scheme in ("http", "https") and url.host and "%" not in url.host and not url.userinfo
    except httpx.InvalidURL, ValueError:
        raise NoPriceError("invalid_url") from None
    if not usable or len(text) > MAX_URL_LENGTH or not 0 <= (url.port or 0) < 65536:
        raise NoPriceError("invalid_url")
    return url


class Fetcher:
    """One comparison's visits. They share robots.txt files, host limits and a deadline."""

    def __init__(self, transport: httpx.AsyncBaseTransport, limits: Limits) -> None:
        self._client = httpx.AsyncClient(
            transport=transport, headers=_HEADERS, timeout=httpx.Timeout(None, connect=5)
        )
        self._limits = limits
        self._deadline = asyncio.get_running_loop().time() + limits.total_seconds
        self._sites: dict[httpx.URL, _Site] = defaultdict(_Site)
        self._hosts: dict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(limits.per_host))

    async def aclose(self) -> None:
        await self._client.aclose()

    async def fetch(self, address: str) -> Page:
        try:
            async with asyncio.timeout_at(self._deadline):
                response, body = await self._follow(
                    web_address(address), self._limits.page_bytes, polite=True
                )
        except TimeoutError:
            raise NoPriceError("timeout") from None
        content_type = response.headers.get("content-type", "text/html")
        if not response.is_success:
            raise NoPriceError("http_error", str(response.status_code))
        if "html" not in content_type.lower():
            raise NoPriceError("not_html")
        if len(body) > self._limits.page_bytes:
            raise NoPriceError("too_large", f"{self._limits.page_bytes / 1e6:g} MB")
        return Page(str(response.url), content_type, body)

    async def _follow(self, url: httpx.URL, max_bytes: int, *, polite: bool) -> tuple[httpx.Response, bytes]:
        for _ in range(self._limits.redirects + 1):
            if polite:
                await self._obey_robots(url)
            response, body = await self._get(url, max_bytes)
            if response.next_request is None:
                return response, body
            url = web_address(str(response.next_request.url))
        raise NoPriceError("too_many_redirects")

    async def _get(self, url: httpx.URL, max_bytes: int) -> tuple[httpx.Response, bytes]:
        try:
            async with (
                self._hosts[url.host],
                asyncio.timeout(self._limits.request_seconds),
                self._client.stream("GET", url) as response,
            ):
                return response, await _read(response, max_bytes) if response.is_success else b""
        except TimeoutError:
            raise NoPriceError("timeout") from None
        except httpx.HTTPError, httpx.InvalidURL, OSError, UnicodeError, zlib.error:
            raise NoPriceError("unreachable") from None

    async def _obey_robots(self, url: httpx.URL) -> None:
        robots_url = url.join("/robots.txt")
        site = self._sites[robots_url]
        async with site.lock:
            if site.robots is None:
                site.robots = await self._robots(robots_url)
        if isinstance(site.robots, NoPriceError):
            raise site.robots
        if not site.robots.can_fetch(str(url), ROBOT):
            raise NoPriceError("robots_disallowed")
        now = asyncio.get_running_loop().time()
        turn = max(now, site.next_visit)
        if turn > self._deadline:
            raise NoPriceError("timeout")
        site.next_visit = turn + (site.robots.crawl_delay(ROBOT) or 0)
        await asyncio.sleep(turn - now)

    async def _robots(self, url: httpx.URL) -> Protego | NoPriceError:
        """As RFC 9309 has it: a missing file allows everything, and a failing server nothing."""
        try:
            response, body = await self._follow(url, _ROBOTS_BYTES, polite=False)
        except NoPriceError as error:
            return Protego.parse("") if error.code == "too_many_redirects" else error
        if response.is_server_error or response.status_code == httpx.codes.TOO_MANY_REQUESTS:
            return NoPriceError("http_error", str(response.status_code))
        return await asyncio.to_thread(Protego.parse, body.decode("utf-8-sig", "replace"))


async def _read(response: httpx.Response, max_bytes: int) -> bytes:
    """Stop just past the limit. httpx's own decoder would inflate a whole chunk, however large it grows."""
    compressed = response.headers.get("content-encoding", "").lower() in ("gzip", "x-gzip", "deflate")
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += inflater.decompress(chunk, max_bytes + 1 - len(body)) if compressed else chunk
        if len(body) > max_bytes or inflater.eof:
            break
    return bytes(body)
