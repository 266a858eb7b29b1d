"""A token bucket."""


class Bucket:
    """Allows `count` at once, and `count` more over each `seconds`."""

    __slots__ = ("_count", "_filled_at", "_per_second", "_tokens")

    def __init__(self, count: int, seconds: float) -> None:
        self._count, self._per_second = count, count / seconds
        self._tokens, self._filled_at = float(count), 0.0

    def take(self, now_seconds: float) -> bool:
        elapsed = max(now_seconds - self._filled_at, 0.0)
        self._tokens = min(self._count, self._tokens + elapsed * self._per_second)
        self._filled_at = now_seconds
        allowed = self._tokens >= 1
        self._tokens -= allowed
        return allowed
