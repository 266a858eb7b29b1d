"""What every edge of the gateway shares: sign-in, the allowance of each user, and the direct layer."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from hyperframes.gateway.sign_in import Caller, SignIn
from hyperframes.protocol.errors import HyperFramesError, SetupError, UnavailableError
from hyperframes.protocol.quota import Bucket
from hyperframes.sdk.client_direct import Direct
from hyperframes.sdk.client_feed import Feed
from hyperframes.sdk.node import Node

REQUESTS_PER_SECOND = 10_000
OPEN_REQUESTS = 10_000
_BURST_SECONDS = 2
_USERS_REMEMBERED = 100_000


class Gateway:
    def __init__(self, node: Node) -> None:
        self.node = node
        self.feed = Feed(node)
        self.sign_in = SignIn(node)
        self._rate = self._limit("REQUESTS_PER_SECOND", REQUESTS_PER_SECOND)
        self._most_open = self._limit("OPEN_REQUESTS", OPEN_REQUESTS)
        self._buckets: dict[str, Bucket] = {}
        self._open: Counter[str] = Counter()

    def direct(self, caller: Caller) -> Direct:
        return Direct(self.node, self.feed, caller.user, caller.scope)

    @contextmanager
    def admit(self, caller: Caller) -> Iterator[None]:
        """Count a request against its user's allowance on this replica, for as long as it is open."""
        user = caller.user.id
        if user not in self._buckets:
            if len(self._buckets) >= _USERS_REMEMBERED:
                self._buckets.clear()
            self._buckets[user] = Bucket(self._rate * _BURST_SECONDS, _BURST_SECONDS)
        if not self._buckets[user].take(time.monotonic()):
            message = f"a user may make {self._rate:,} requests a second; slow down"
            raise UnavailableError(message, code="rate_limited")
        if self._open[user] >= self._most_open:
            message = f"a user may have {self._most_open:,} requests and streams open; close some"
            raise UnavailableError(message, code="rate_limited")
        self._open[user] += 1
        try:
            yield
        finally:
            self._open[user] -= 1
            if not self._open[user]:
                del self._open[user]

    def explain(self, error: Exception) -> HyperFramesError:
        """What to tell the caller. The text of an unforeseen exception may quote a payload, so it is left out."""
        if isinstance(error, HyperFramesError):
            return error
        self.node.log.crash("request_crashed", error)
        message = f"the gateway failed ({type(error).__name__}); see its log"
        return HyperFramesError(message, code="gateway_failed")

    def _limit(self, setting: str, default: int) -> int:
        value = self.node.settings.get(setting) or str(default)
        if not value.isdecimal() or not int(value):
            raise SetupError(f"HYPERFRAMES_{setting} must be a whole number above 0")
        return int(value)
