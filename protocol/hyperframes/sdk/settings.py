"""Where a process finds its keys and servers: in the environment, or else in the project's local stack."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

from hyperframes.protocol.errors import SetupError
from hyperframes.protocol.keys import SigningKey

STATE_FOLDER = ".hyperframes"
SIGNING_KEY = "signing.key"
BUS_KEY = "bus.key"
REDIS_PASSWORD = "redis.password"
TOKEN_SECRET = "token.secret"


class ServiceStatus(msgspec.Struct):
    name: str
    pid: int | None
    ready: bool
    restarts: int = 0
    metrics_url: str | None = None


class StackStatus(msgspec.Struct):
    """`.hyperframes/stack.json`, which a running local stack keeps up to date."""

    version: Literal[1]
    pid: int
    url: str
    grpc: str
    nats_url: str
    redis_url: str
    services: list[ServiceStatus]
    problems: list[str] = []
    """What is wrong with the project's files. The last good set is in force meanwhile."""


@dataclass(frozen=True)
class Settings:
    name: str
    """The identity that this process speaks as."""
    environment: Mapping[str, str]

    @classmethod
    def of(cls, name: str, project: Path | None = None) -> Settings:
        folder = project or Path(os.environ.get("HYPERFRAMES_PROJECT", "."))
        return cls(name, {**os.environ, "HYPERFRAMES_PROJECT": str(folder.resolve())})

    def get(self, setting: str) -> str | None:
        """`HYPERFRAMES_<setting>`, unless it is empty."""
        return self.environment.get(f"HYPERFRAMES_{setting}") or None

    @property
    def project(self) -> Path:
        return Path(self.get("PROJECT") or ".")

    @property
    def state(self) -> Path:
        return self.project / STATE_FOLDER

    @property
    def secrets(self) -> Path:
        """This identity's own folder of secrets."""
        return Path(self.get("SECRETS") or self.state / "keys" / self.name)

    @property
    def trust_file(self) -> Path:
        return Path(self.get("TRUST_FILE") or self.state / "trust.json")

    @property
    def data(self) -> Path:
        """A folder for a service's own files."""
        return Path(self.get("DATA") or self.state / "data" / self.name)

    @property
    def nats_url(self) -> str:
        return self.get("NATS_URL") or self.require_stack().nats_url

    @property
    def redis_url(self) -> str:
        return self.get("REDIS_URL") or self.require_stack().redis_url

    def find_secret(self, file: str) -> str | None:
        """From the environment (`bus.key` is HYPERFRAMES_BUS_KEY), or from the folder of secrets."""
        if value := self.get(file.upper().replace(".", "_")):
            return value
        path = self.secrets / file
        return path.read_text().strip() if path.is_file() else None

    def secret(self, file: str) -> str:
        if (value := self.find_secret(file)) is None:
            raise SetupError(
                f"{self.name} has no {file} in {self.secrets}; run `hyperframes up` in the project's "
                "folder, or set HYPERFRAMES_SECRETS to the folder with its keys",
                code="no_key",
            )
        return value

    def signing_key(self) -> SigningKey:
        try:
            return SigningKey(self.name, bytes.fromhex(self.secret(SIGNING_KEY)))
        except ValueError:
            raise SetupError(f"{self.name}'s {SIGNING_KEY} must be 64 hex digits", code="no_key") from None

    def stack_is_locked(self) -> bool:
        """The supervisor holds this lock for as long as it lives, which a stored pid could not tell us."""
        import fcntl

        try:
            with (self.state / "stack.lock").open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except (BlockingIOError, FileNotFoundError) as error:
            return isinstance(error, BlockingIOError)
        return False

    def stack(self) -> StackStatus | None:
        """The project's local stack, if it is running."""
        with suppress(FileNotFoundError):
            if self.stack_is_locked():
                return msgspec.json.decode((self.state / "stack.json").read_bytes(), type=StackStatus)
        return None

    def require_stack(self) -> StackStatus:
        if stack := self.stack():
            return stack
        raise SetupError(
            f"no stack is up in {self.project}; start one with `hyperframes up --detach`, "
            "or set HYPERFRAMES_URL and HYPERFRAMES_TOKEN",
            code="no_stack",
        )
