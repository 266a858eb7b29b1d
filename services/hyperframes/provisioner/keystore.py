"""A folder of secrets with one subfolder per identity, and the trust file of their public keys.

Running processes read the trust file and their own key every second. So a new key is trusted before its secret
is written, an old one stays good for an overlap, and a revocation is dated for when everyone has heard of it.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from secrets import token_bytes, token_hex
from typing import Literal

import msgspec
import nkeys
from msgspec.structs import replace

from hyperframes.protocol import names
from hyperframes.protocol.contracts import Identity, Team
from hyperframes.protocol.errors import SetupError
from hyperframes.protocol.keys import Keyring, PublicKey, SigningKey, key_id_of
from hyperframes.provisioner.accounts import REDIS_USERS
from hyperframes.sdk.bus import now
from hyperframes.sdk.settings import BUS_KEY, REDIS_PASSWORD, SIGNING_KEY, TOKEN_SECRET

PLATFORM = (*names.SERVICES, names.LOCAL, names.PROVISIONER)
OVERLAP_MS = 3_600_000
# A router that had not yet heard of a revocation would seal frames that no audit could verify.
NOTICE_MS = 2000


class _RevokedLogins(msgspec.Struct):
    version: Literal[1]
    bus_keys: list[str]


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


def public_key_of(name: str, public_key: str) -> PublicKey:
    return PublicKey(key_id_of(bytes.fromhex(public_key)), name, public_key)


def state_of(key: PublicKey, at: int) -> Literal["active", "retiring", "retired", "revoked"]:
    if key.revoked_at is not None:
        return "revoked"
    if key.not_after is None:
        return "active"
    return "retiring" if at <= key.not_after else "retired"


def _admit(keys: dict[str, PublicKey], key: PublicKey, overlap_ms: int | None) -> None:
    """Trust a key. If it is new and there is an overlap, its owner's other keys retire after that."""
    if key.key_id not in keys and overlap_ms is not None:
        end = now() + overlap_ms
        for old in [old for old in keys.values() if old.owner == key.owner]:
            keys[old.key_id] = replace(old, not_after=min(old.not_after or end, end))
    if (owner := keys.setdefault(key.key_id, key).owner) != key.owner:
        raise SetupError(f"the public_key of {key.owner} is already {owner}'s; give it a key of its own")


class KeyStore:
    def __init__(
        self,
        folder: Path,
        trust_file: Path,
        *,
        platform: tuple[str, ...] = PLATFORM,
        notice_ms: int | None = None,
    ) -> None:
        self.folder, self.trust_file = folder, trust_file
        self._platform, self._notice_ms = platform, notice_ms or NOTICE_MS
        self._logins_file = folder / "revoked-logins.json"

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
                self._save(keys)

    def held(self, name: str) -> PublicKey | None:
        """The public half of this identity's signing key, if its secret is in this folder."""
        if not (path := self.folder / name / SIGNING_KEY).exists():
            return None
        try:
            return SigningKey(name, bytes.fromhex(path.read_text())).public()
        except ValueError:
            raise SetupError(
                f"{path} must hold 64 hex digits; restore it, or delete it for a new key"
            ) from None

    def enrol(self, team: Team) -> dict[str, str]:
        """Give every identity the secrets that it lacks, and trust its key.

        Gives the public bus key of each that may log in, which leaves out those that were revoked.
        """
        members: dict[str, Identity] = {
            **dict.fromkeys(self._platform, Identity()),
            **team.agents,
            **team.senders,
        }
        with self.editing() as keys:
            for name, member in members.items():
                if member.public_key:
                    _admit(keys, public_key_of(name, member.public_key), OVERLAP_MS)
                elif self.secret(name, SIGNING_KEY) and (key := self.held(name)):
                    _admit(keys, key, OVERLAP_MS)
            self.secret(names.GATEWAY, TOKEN_SECRET)
            trusted = {key.owner for key in keys.values() if state_of(key, now()) in ("active", "retiring")}
            logins = {n: m.bus_key or public_bus_key(self.secret(n, BUS_KEY)) for n, m in members.items()}
            revoked = self._revoked_logins()
        return {n: key for n, key in logins.items() if n in PLATFORM or (n in trusted and key not in revoked)}

    def add(self, key: PublicKey, overlap_ms: int | None) -> None:
        """Trust a key whose secret is somewhere else."""
        with self.editing() as keys:
            if key.key_id in keys and state_of(keys[key.key_id], now()) != "active":
                raise SetupError(f"key {key.key_id} was retired or revoked; make another with `keys new`")
            _admit(keys, key, overlap_ms)

    def rotate(self, name: str, overlap_ms: int) -> PublicKey:
        """Replace a signing key that this folder holds."""
        seed = token_bytes(32)
        key = SigningKey(name, seed).public()
        with self.editing() as keys:
            _admit(keys, key, overlap_ms)
            self._save(keys)
            write_private(self.folder / name / SIGNING_KEY, seed.hex(), durable=True)
        return key

    def revoke(self, doomed: list[PublicKey], declared_login: str | None) -> None:
        """End keys of one identity, and its bus login, since whoever has the one has the other.

        A login that this folder holds is replaced. One that agents.yaml declares is barred.
        """
        name = doomed[0].owner
        with self.editing() as keys:
            for key in doomed:
                keys[key.key_id] = replace(key, revoked_at=key.revoked_at or now() + self._notice_ms)
            if name in PLATFORM and not any(
                k.owner == name and state_of(k, now()) == "active" for k in keys.values()
            ):
                raise SetupError(
                    f"nothing would work without a key for {name}; run `hyperframes keys rotate {name}`, "
                    "then revoke the old key by its id"
                )
            if declared_login:
                barred = _RevokedLogins(1, sorted({*self._revoked_logins(), declared_login}))
                write_private(self._logins_file, msgspec.json.encode(barred), durable=True)
            elif (self.folder / name / BUS_KEY).exists():
                write_private(self.folder / name / BUS_KEY, new_bus_key(), durable=True)
            # Even if these keys were revoked already: a local stack reloads its logins when this file is written.
            self._save(keys)

    def _save(self, keys: dict[str, PublicKey]) -> None:
        write_private(self.trust_file, Keyring(keys.values()).dump(), durable=True)

    def _revoked_logins(self) -> list[str]:
        if not self._logins_file.exists():
            return []
        try:
            return msgspec.json.decode(self._logins_file.read_bytes(), type=_RevokedLogins).bus_keys
        except msgspec.DecodeError as error:
            raise SetupError(f"{self._logins_file} is damaged ({error}); restore it from a backup") from error

    def redis_passwords(self) -> dict[str, str]:
        return {name: self.secret(name, REDIS_PASSWORD) for name in REDIS_USERS}
