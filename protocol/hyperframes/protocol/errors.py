"""One root error, with a branch for each thing that the caller can do next."""

from typing import ClassVar, Literal

from msgspec import Struct

Kind = Literal["rejected", "forbidden", "not_found", "conflict", "unavailable"]


class Failure(Struct, frozen=True):
    """An error as it travels: in a refusal, in an answer to a call, or as the payload of an error reply."""

    code: str
    message: str
    retryable: bool = False
    kind: Kind = "rejected"

    def error(self) -> HyperFramesError:
        branches = (RejectedError, ForbiddenError, NotFoundError, ConflictError, UnavailableError)
        return next(b for b in branches if b.kind == self.kind)(self.message, code=self.code)


class HyperFramesError(Exception):
    """Has a stable `code`, and a message that names the cause and, if known, the remedy."""

    kind: ClassVar[Kind] = "rejected"
    code = "error"
    retryable = False

    def __init__(self, message: str, *, code: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        if code is not None:
            self.code = code

    def failure(self) -> Failure:
        return Failure(self.code, self.message, self.retryable, self.kind)


class RejectedError(HyperFramesError):
    """The request is wrong. Sending it again changes nothing."""

    code = "rejected"


class ForbiddenError(RejectedError):
    """The caller may not do this (HTTP 403)."""

    kind = "forbidden"
    code = "forbidden"


class NotFoundError(RejectedError):
    kind = "not_found"
    code = "not_found"


class ConflictError(RejectedError):
    kind = "conflict"
    code = "conflict"


class UnavailableError(HyperFramesError):
    """Nothing is wrong with the request. Try it again later."""

    kind = "unavailable"
    code = "unavailable"
    retryable = True


class SetupError(HyperFramesError):
    """The project, the settings or the machine need fixing first."""

    code = "setup"


class SkillError(HyperFramesError):
    """Raised by a skill that cannot do its work. It is retried if `retryable`; then a person decides."""

    code = "skill_error"

    def __init__(self, message: str, *, code: str | None = None, retryable: bool = False) -> None:
        super().__init__(message, code=code)
        self.retryable = retryable


class BadInputError(SkillError):
    """Raised by a skill whose input can never work. The run fails at once with this message."""

    code = "bad_input"

    def __init__(self, message: str) -> None:
        super().__init__(message)
