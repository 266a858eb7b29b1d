"""Posts to a vendor, and tells a request that never left from one that may have arrived."""

import asyncio
import json
import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from hyperframes.agents.distribution.outcomes import (
    RefusedError,
    ThrottledError,
    UnavailableError,
    UnconfirmedError,
)
from hyperframes.agents.distribution.settings import SettingError, WebChannel, is_loopback

_MAX_ANSWER_BYTES = 16_000_000
_MAX_THROTTLE_SECONDS = 3600
_STATUS_REMEDIES = {
    401: "check the channel's secret",
    403: "check that the sender is still allowed to post",
    404: "check the channel's URL",
    410: "the endpoint or channel is gone, so point this channel at another",
    413: "the message is too large for the receiver",
}


@dataclass(frozen=True)
class Answer:
    status: int
    headers: httpx.Headers
    body: bytes

    def json(self) -> dict[str, Any]:
        with suppress(ValueError, RecursionError):
            if isinstance(document := json.loads(self.body), dict):
                return document
        return {}

    def wait_seconds(self) -> float:
        asked = self.headers.get("retry-after") or self.headers.get("x-ogw-ratelimit-reset") or "5"
        try:
            seconds = float(
                asked
                if asked[0].isdigit()
                else (parsedate_to_datetime(asked) - datetime.now(UTC)).total_seconds()
            )
        except ValueError, TypeError:
            seconds = 5
        return min(max(seconds, 0), _MAX_THROTTLE_SECONDS)

    def require_success(self) -> None:
        said = f"it answered HTTP {self.status}"
        if self.status == 429 or (self.status == 503 and "retry-after" in self.headers):
            raise ThrottledError(said, seconds=self.wait_seconds())
        if self.status in (408, 503):
            raise UnavailableError(said)
        if self.status >= 500:
            raise UnconfirmedError(said)
        if self.status >= 400:
            raise RefusedError(
                f"{said}; {_STATUS_REMEDIES.get(self.status, 'check the channel at the receiver')}"
            )
        if self.status >= 300:
            raise RefusedError(f"{said}; redirects are not followed, so give the final URL")


@dataclass(frozen=True, kw_only=True)
class Codes:
    """A vendor that reports failure in the body, often inside HTTP 200. Only a code of 0 is success."""

    field: str
    throttled: Mapping[int, float | None]
    remedies: Mapping[int, str]
    busy: tuple[int, ...] = ()
    in_doubt: tuple[int, ...] = ()

    def require_success(self, answer: Answer) -> dict[str, Any]:
        document = answer.json()
        code = document.get(self.field)
        if type(code) is not int or code == 0:
            answer.require_success()
            if type(code) is not int:
                raise UnconfirmedError(f"its answer had no `{self.field}`")
            return document
        said = f"it answered code {code}"
        if code in self.throttled:
            raise ThrottledError(said, seconds=self.throttled[code] or answer.wait_seconds())
        if code in self.busy:
            raise UnavailableError(said)
        if code in self.in_doubt:
            raise UnconfirmedError(said)
        if answer.status == 429 or answer.status >= 500:
            answer.require_success()
        remedy = self.remedies.get(code, "look the code up in the vendor's documentation")
        raise RefusedError(f"{said}; {remedy}")


def encode(document: object) -> bytes:
    return json.dumps(document, ensure_ascii=False, separators=(",", ":")).encode()


class Web:
    def __init__(self, channel: WebChannel) -> None:
        # These loggers print whole URLs, and a webhook's URL is its password.
        for name in ("httpx", "httpcore"):
            logging.getLogger(name).setLevel(logging.WARNING)
        self._channel = channel
        self._client = httpx.AsyncClient(
            timeout=httpx.Timeout(None, connect=channel.timeout_seconds / 3),
            headers={"User-Agent": "HyperFrames", "Accept-Encoding": "identity"},
        )

    async def aclose(self) -> None:
        await self._client.aclose()

    def url(self, written: str, setting: str = "url") -> httpx.URL:
        try:
            url = httpx.URL(written)
            usable = url.scheme in ("http", "https") and url.host and 0 <= (url.port or 0) < 65536
        except httpx.InvalidURL, ValueError:
            usable = False
        if not usable:
            raise SettingError(setting, "is not a URL; give all of it, from https:// on")
        if url.scheme == "http" and not (is_loopback(url.host) or self._channel.allow_http):
            raise SettingError(setting, "is not encrypted; use https, or set `allow_http: true`")
        return url

    async def post(self, url: httpx.URL, body: bytes, headers: Mapping[str, str] | None = None) -> Answer:
        json_headers = {"Content-Type": "application/json; charset=utf-8", **(headers or {})}
        return await self._send(self._client.build_request("POST", url, content=body, headers=json_headers))

    async def upload(
        self,
        url: httpx.URL,
        file: Mapping[str, tuple[str, bytes]],
        form: Mapping[str, str],
        headers: Mapping[str, str],
    ) -> Answer:
        request = self._client.build_request("POST", url, files=file, data=form, headers=headers)
        return await self._send(request, seconds=self._channel.timeout_seconds * 4)

    async def _send(self, request: httpx.Request, seconds: float | None = None) -> Answer:
        try:
            async with asyncio.timeout(seconds or self._channel.timeout_seconds):
                response = await self._client.send(request, stream=True)
                body = bytearray()
                try:
                    async for chunk in response.aiter_raw():
                        body += chunk
                        if len(body) > _MAX_ANSWER_BYTES:
                            break
                finally:
                    await response.aclose()
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise RefusedError(
                    "its certificate is not trusted; name its authority in SSL_CERT_FILE"
                ) from None
            raise UnavailableError("no connection could be made; check its URL and the network") from None
        except TimeoutError, httpx.HTTPError, httpx.InvalidURL, OSError:
            raise UnconfirmedError("the request was sent and no answer came") from None
        return Answer(response.status_code, response.headers, bytes(body))
