"""The public SDK: `Agent` to offer skills, `Client` to use them from any service.

Names load on first use, so that a client does not pay for the agent runtime, nor an agent for the client.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hyperframes.protocol.errors import (
    BadInputError,
    ConflictError,
    ForbiddenError,
    HyperFramesError,
    NotFoundError,
    RejectedError,
    SetupError,
    SkillError,
    UnavailableError,
)

if TYPE_CHECKING:
    from hyperframes.protocol.frames import Frame
    from hyperframes.protocol.wire import User
    from hyperframes.sdk.agent import Agent
    from hyperframes.sdk.client import Client
    from hyperframes.sdk.client_blocking import BlockingClient
    from hyperframes.sdk.context import Artifact, Context

__all__ = [
    "Agent",
    "Artifact",
    "BadInputError",
    "BlockingClient",
    "Client",
    "ConflictError",
    "Context",
    "ForbiddenError",
    "Frame",
    "HyperFramesError",
    "NotFoundError",
    "RejectedError",
    "SetupError",
    "SkillError",
    "UnavailableError",
    "User",
]

_HOMES = {
    "Agent": "sdk.agent",
    "Artifact": "sdk.context",
    "BlockingClient": "sdk.client_blocking",
    "Client": "sdk.client",
    "Context": "sdk.context",
    "Frame": "protocol.frames",
    "User": "protocol.wire",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"hyperframes.{_HOMES[name]}"), name)
