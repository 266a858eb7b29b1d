"""A folder of secrets with one subfolder per identity, and the trust file of their public keys."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from secrets import token_bytes, token_hex

import nkeys

from hyperframes.protocol import names
from hyperframes.protocol.contracts import Identity, Team
from hyperframes.protocol.errors import SetupError
from hyperframes.protocol.keys import Keyring, PublicKey, SigningKey, key_id_of
from hyperframes.provisioner.accounts import REDIS_USERS
from hyperframes.sdk.settings import BUS_KEY, REDIS_PASSWORD, SIGNING_KEY, TOKEN_SECRET

_PLATFORM = (*names.SERVICES, names.LOCAL, names.PROVISIONER)


def write_private(path: Path, content: str | bytes, *, durable: bool = False) -> None:
    """Replace a file in one step with one that only its owner can read."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
        if durable:
            file.flush()
            os.fsync(file.fileno())
    draft.replace(path)


def new_bus_key() -> str:
    return str(nkeys.encode_seed(token_bytes(32), nkeys.PREFIX_BYTE_USER).decode())


def public_bus_key(seed: str) -> str:
    return str(nkeys.from_seed(bytearray(seed.encode())).public_key.decode())


class KeyStore:
    def __init__(self, folder: Path, trust_file: Path) -> None:
        self.folder, self.trust_file = folder, trust_file

    def secret(self, name: str, file: str) -> str:
        """Made on first use."""
        path = self.folder / name / file
        if not path.exists():
            write_private(path, new_bus_key() if file == BUS_KEY else token_hex(32), durable=True)
        return path.read_text().strip()

    def keyring(self) -> Keyring:
        return Keyring.parse(self.trust_file.read_bytes()) if self.trust_file.exists() else Keyring(())

    @contextmanager
    def editing(self) -> Iterator[dict[str, PublicKey]]:
        """The public keys by id, saved afterwards. Keys are never removed, since old frames need them."""
        import fcntl

        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (self.folder / ".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            before = self.keyring().keys
            keys = dict(before)
            yield keys
            if keys != before:
                write_private(self.trust_file, Keyring(keys.values()).dump(), durable=True)

    def enrol(self, team: Team) -> dict[str, str]:
        """Give every identity the secrets that it lacks, and trust its key. Gives each one's public bus key."""
        members: dict[str, Identity] = {**dict.fromkeys(_PLATFORM, Identity()), **team.agents, **team.senders}
        with self.editing() as keys:
            for name, member in members.items():
                if member.public_key:
                    key = PublicKey(key_id_of(bytes.fromhex(member.public_key)), name, member.public_key)
                else:
                    key = SigningKey(name, bytes.fromhex(self.secret(name, SIGNING_KEY))).public()
                if (owner := keys.setdefault(key.key_id, key).owner) != name:
                    raise SetupError(
                        f"the public_key of {name} is already {owner}'s; give it a key of its own"
                    )
            self.secret(names.GATEWAY, TOKEN_SECRET)
            return {
                name: m.bus_key or public_bus_key(self.secret(name, BUS_KEY)) for name, m in members.items()
            }

    def redis_passwords(self) -> dict[str, str]:
        return {name: self.secret(name, REDIS_PASSWORD) for name in REDIS_USERS}
