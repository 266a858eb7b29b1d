"""The ways a send can fail, told apart by whether it may have arrived and whether to try again."""


class SendError(Exception):
    """The message holds codes and remedies only: a vendor's own words may quote a secret or the payload."""


class RefusedError(SendError):
    """It did not arrive, and will not until someone changes something."""


class UnavailableError(SendError):
    """It did not arrive, and may later."""


class ThrottledError(UnavailableError):
    def __init__(self, message: str, *, seconds: float) -> None:
        super().__init__(message)
        self.seconds = seconds


class UnconfirmedError(SendError):
    """It may have arrived."""

    def __init__(self, message: str, *, safe_to_repeat: bool = True) -> None:
        """`safe_to_repeat` is false where even an idempotency key cannot settle it."""
        super().__init__(message)
        self.safe_to_repeat = safe_to_repeat
