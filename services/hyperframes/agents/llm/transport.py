"""HTTP to a provider. Its failures become errors that say whether to retry, and never hold a key or an address."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from email.utils import parsedate_to_datetime
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import msgspec

from hyperframes.agents.llm.providers import Endpoint
from hyperframes.sdk import SkillError

MAX_RESPONSE_BYTES = 64 * 1024**2

_TRANSIENT = (408, 409, 429)
_TOO_LONG = ("context_length_exceeded", "exceed_context_size", "maximum context length")
_PAUSES = 3
_LONGEST_PAUSE_SECONDS = 120


@lru_cache(maxsize=1)
def _session(_: asyncio.AbstractEventLoop) -> aiohttp.ClientSession:
    """The contract's concurrency bounds the connections. No cookie may pass from one user's call to another's."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar(), read_bufsize=1024**2
    )


@lru_cache(maxsize=64)
def _proxy(url: str) -> str | None:
    address = urlsplit(url)
    return None if proxy_bypass(address.netloc) else getproxies().get(address.scheme)


@asynccontextmanager
async def post(
    endpoint: Endpoint, path: str, body: dict[str, Any], say: Callable[[str], None]
) -> AsyncIterator[aiohttp.ClientResponse]:
    """A successful response. A Retry-After is waited out here; any other pause is the engine's."""
    headers = {"Content-Type": "application/json"}
    if endpoint.key:
        headers["Authorization"] = f"Bearer {endpoint.key}"
    try:
        for pauses_left in range(_PAUSES, 0, -1):
            async with _session(asyncio.get_running_loop()).post(
                endpoint.url + path,
                data=msgspec.json.encode(body),
                headers=headers,
                allow_redirects=False,
                proxy=_proxy(endpoint.url),
                timeout=aiohttp.ClientTimeout(sock_connect=15, sock_read=endpoint.settings.silence_seconds),
            ) as response:
                if response.status == 200:
                    yield response
                    return
                refusal, pause = (
                    await _refusal(endpoint, response),
                    retry_after(response.headers, time.time()),
                )
            if not refusal.retryable or pause is None:
                raise refusal
            if pause > _LONGEST_PAUSE_SECONDS:
                raise SkillError(f"{refusal.message}; RESUME in {pause:.0f} s", code=refusal.code)
            say(f"{endpoint.name} is busy; waiting {pause:g} s")
            await asyncio.sleep(pause)
            if pauses_left == 1:
                raise refusal
    except aiohttp.SocketTimeoutError:
        seconds = endpoint.settings.silence_seconds
        message = (
            f"{endpoint.name} said nothing for {seconds:g} s; if it is that slow, raise its silence_seconds"
        )
        raise SkillError(message, code="provider_silent", retryable=True) from None
    except aiohttp.ClientPayloadError:
        raise broken_off(endpoint) from None
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, TimeoutError) as error:
        message = f"the connection to {endpoint.name} failed ({type(error).__name__}); check its address"
        raise SkillError(message, code="provider_unreachable", retryable=True) from None


def broken_off(endpoint: Endpoint) -> SkillError:
    message = f"the answer from {endpoint.name} broke off before its end"
    return SkillError(message, code="stream_broken", retryable=True)


def retry_after(headers: Mapping[str, str], now: float) -> float | None:
    """In seconds."""
    readings: tuple[Callable[[], float], ...] = (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - now,
    )
    for read in readings:
        with suppress(KeyError, ValueError):
            return max(0.0, read())
    return None


async def _refusal(endpoint: Endpoint, response: aiohttp.ClientResponse) -> SkillError:
    status, text = response.status, (await response.content.read(65536)).decode(errors="replace")
    if status in (401, 403):
        # Providers quote a part of the key in these.
        message = f"{endpoint.name} refused the key (HTTP {status}); check {endpoint.key_source}"
        return SkillError(message, code="provider_unauthorised")
    if status == 402 or (status == 429 and "insufficient_quota" in text):
        return SkillError(f"the account at {endpoint.name} has no credit; top it up", code="provider_quota")
    message = f"{endpoint.name} answered HTTP {status}"
    with suppress(ValueError, AttributeError):
        message += f": {complaint(endpoint, msgspec.json.decode(text).get('error') or text)}"
    if any(sign in text for sign in _TOO_LONG):
        remedy = "give the model a larger context, or lower maxTokens, historyRounds or the knowledge bound"
        return SkillError(f"{message}; {remedy}", code="context_too_long")
    if status in _TRANSIENT or status >= 500:
        return SkillError(
            message, code="provider_busy" if status == 429 else "provider_error", retryable=True
        )
    return SkillError(
        f"{message}; check the model's name and the provider's settings", code="provider_refused"
    )


def complaint(endpoint: Endpoint, error: Any) -> str:
    text = str(error.get("message", error) if isinstance(error, dict) else error)
    return (text.replace(endpoint.key, "[key]") if endpoint.key else text)[:500]


async def read(endpoint: Endpoint, response: aiohttp.ClientResponse) -> bytes:
    content = bytearray()
    async for piece in response.content.iter_any():
        content += piece
        check_size(endpoint, response)
    return bytes(content)


def check_size(endpoint: Endpoint, response: aiohttp.ClientResponse) -> None:
    if response.content.total_bytes > MAX_RESPONSE_BYTES:
        message = f"{endpoint.name} sent over {MAX_RESPONSE_BYTES:,} bytes; lower maxTokens"
        raise SkillError(message, code="provider_error")
