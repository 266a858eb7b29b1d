"""Signing keys, and the keyring that says whose each public key is and when it was good."""

import struct
from collections.abc import Iterable, Sequence
from enum import Enum
from hashlib import sha256
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct
from nacl.bindings import crypto_sign, crypto_sign_open, crypto_sign_seed_keypair
from nacl.exceptions import BadSignatureError

from hyperframes.protocol import merkle
from hyperframes.protocol.errors import RejectedError, SetupError
from hyperframes.protocol.wire import Time

SIGNATURE_BYTES = 64
_PLACE = struct.Struct(">HH")
_PATH_START = SIGNATURE_BYTES + _PLACE.size
_ROOTS_REMEMBERED = 8192


class Domain(bytes, Enum):
    """A prefix of what is signed, so that a signature made for one purpose is no good for another."""

    FRAME = b"HyperFrames/1 frame\x00"
    SEAL = b"HyperFrames/1 seal\x00"
    CALL = b"HyperFrames/1 call\x00"
    CHECKPOINT = b"HyperFrames/1 checkpoint\x00"
    EVIDENCE = b"HyperFrames/1 evidence\x00"


def key_id_of(public_key: bytes) -> str:
    return sha256(public_key).hexdigest()[:16]


class SigningKey:
    def __init__(self, owner: str, seed: bytes) -> None:
        self.owner = owner
        self.public_key, self._secret = crypto_sign_seed_keypair(seed)
        self.key_id = key_id_of(self.public_key)

    def prove(self, domain: Domain, leaves: Sequence[bytes]) -> list[bytes]:
        """Sign these leaf hashes with one signature, and give each its proof."""
        root, paths = merkle.tree(leaves)
        signature = crypto_sign(domain + root, self._secret)[:SIGNATURE_BYTES]
        return [signature + _PLACE.pack(index, len(paths)) + path for index, path in enumerate(paths)]

    def public(self, *, not_before: int = 0) -> PublicKey:
        return PublicKey(self.key_id, self.owner, self.public_key.hex(), not_before)


class PublicKey(Struct, frozen=True):
    key_id: str
    owner: str
    public_key: Annotated[str, Meta(pattern=r"^[0-9a-f]{64}$", max_length=64)]
    not_before: Time = 0
    not_after: Time | None = None
    """Set by rotation: the end of the overlap with the next key."""
    revoked_at: Time | None = None


class Trust(Struct):
    """The stored form of a keyring. It holds nothing secret."""

    version: Literal[1]
    keys: list[PublicKey]


class Keyring:
    def __init__(self, keys: Iterable[PublicKey]) -> None:
        self.keys = {key.key_id: key for key in keys}
        self.owners = frozenset(key.owner for key in self.keys.values())
        self._checked: set[tuple[str, bytes]] = set()

    @classmethod
    def parse(cls, data: bytes) -> Keyring:
        try:
            return cls(msgspec.json.decode(data, type=Trust).keys)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            remedy = "use the one that `hyperframes trust` writes"
            raise SetupError(f"this is not a trust file: {error}; {remedy}", code="bad_trust") from error

    def dump(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(Trust(1, list(self.keys.values())))) + b"\n"

    def check(self, domain: Domain, leaf: bytes, proof: bytes, *, owner: str, key_id: str, at: int) -> None:
        """Raise unless `owner` signed this leaf with a key that was good at that time."""
        key = self._key(owner, key_id, at)
        root = None
        if len(proof) >= _PATH_START:
            index, size = _PLACE.unpack_from(proof, SIGNATURE_BYTES)
            root = merkle.root_from(leaf, index, size, proof[_PATH_START:])
        if root is None:
            raise RejectedError(f"the proof from {owner} is not a signature and path", code="bad_signature")
        signed = proof[:SIGNATURE_BYTES] + domain + root
        if (key_id, signed) in self._checked:
            return
        try:
            crypto_sign_open(signed, bytes.fromhex(key.public_key))
        except BadSignatureError as error:
            message = f"the signature is not {owner}'s, or the signed bytes were changed"
            raise RejectedError(message, code="bad_signature") from error
        if len(self._checked) >= _ROOTS_REMEMBERED:
            self._checked.clear()
        self._checked.add((key_id, signed))

    def is_revoked(self, key_id: str, at: int) -> bool:
        revoked_at = self.keys[key_id].revoked_at
        return revoked_at is not None and at >= revoked_at

    def _key(self, owner: str, key_id: str, at: int) -> PublicKey:
        key = self.keys.get(key_id)
        if key is None or key.owner != owner:
            if owner not in self.owners:
                message = f"{owner!r} has no registered key; declare it in agents.yaml"
                raise RejectedError(message, code="unknown_sender")
            message = f"{key_id!r} is not a key of {owner}; register it with `hyperframes keys add`"
            raise RejectedError(message, code="unknown_key")
        if key.revoked_at is not None and at >= key.revoked_at:
            raise RejectedError(f"key {key_id} of {owner} was already revoked", code="revoked_key")
        if at < key.not_before or (key.not_after is not None and at > key.not_after):
            raise RejectedError(f"key {key_id} of {owner} was not valid at that time", code="expired_key")
        return key
