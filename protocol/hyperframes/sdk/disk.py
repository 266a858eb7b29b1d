"""Stopping short of a full disk, on which Redis exits and NATS 2.9 hangs until it is restarted."""

import shutil
import time

from hyperframes.protocol.errors import UnavailableError
from hyperframes.sdk.settings import Settings

KEPT_FROM_NEW_WORK = 128 * 1024 * 1024
KEPT_FROM_ALL = 16 * 1024 * 1024
_FRESH_SECONDS = 0.05


class Disk:
    """The servers' disk, where this process shares it. Elsewhere a limit on each stream does this job."""

    def __init__(self, settings: Settings) -> None:
        self._folder = settings.get("SERVER_DISK")
        self._free, self._stale_at = float("inf"), 0.0

    def free_bytes(self) -> float:
        if self._folder and time.monotonic() > self._stale_at:
            self._free = shutil.disk_usage(self._folder).free
            self._stale_at = time.monotonic() + _FRESH_SECONDS
        return self._free


def no_room(code: str) -> UnavailableError:
    message = f"the disk has under {KEPT_FROM_NEW_WORK >> 20} MB free, or a stream is at its limit; make room"
    return UnavailableError(message, code=code)
