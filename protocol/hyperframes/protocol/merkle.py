"""Merkle trees with the hashing of RFC 6962. A path is its sibling hashes, leaf first, joined."""

from collections.abc import Sequence
from functools import lru_cache
from hashlib import sha256

HASH_BYTES = 32
_LONGEST_PATH = 64 * HASH_BYTES


def leaf_hash(data: bytes) -> bytes:
    return sha256(b"\x00" + data).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


def tree(leaves: Sequence[bytes]) -> tuple[bytes, list[bytes]]:
    """The root over these leaf hashes, and the path of each."""
    if len(leaves) <= 1:
        return (leaves[0], [b""]) if leaves else (sha256().digest(), [])
    # Pairing neighbours and carrying an odd node up gives the same tree as the RFC's split.
    paired = len(leaves) & ~1
    above = [node_hash(leaves[i], leaves[i + 1]) for i in range(0, paired, 2)]
    root, upper = tree([*above, *leaves[paired:]])
    paths = [leaves[i ^ 1] + upper[i >> 1] for i in range(paired)]
    return root, paths + upper[paired >> 1 :]


def root_from(leaf: bytes, index: int, size: int, path: bytes) -> bytes | None:
    """The root that this path leads to, or None if it is not a path of this leaf in a tree of this size."""
    return _climb(leaf, index, size - 1, path) if 0 <= index < size and len(path) <= _LONGEST_PATH else None


def _climb(node: bytes, index: int, last: int, path: bytes) -> bytes | None:
    while last and index == last and not index & 1:
        index = last = index >> 1
    if not last or len(path) < HASH_BYTES:
        return None if last or path else node
    sibling = path[:HASH_BYTES]
    above = node_hash(sibling, node) if index & 1 else node_hash(node, sibling)
    return _climb_again(above, index >> 1, last >> 1, path[HASH_BYTES:])


# The paths of one batch meet, so whoever checks them all has mostly been the rest of the way before.
_climb_again = lru_cache(maxsize=1024)(_climb)
