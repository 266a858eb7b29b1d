"""Merkle trees with the hashing of RFC 6962. A path is its sibling hashes, leaf first, joined."""

from collections.abc import Sequence
from functools import lru_cache
from hashlib import sha256

HASH_BYTES = 32


def leaf_hash(data: bytes) -> bytes:
    return sha256(b"\x00" + data).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


# The paths of one batch meet, so whoever checks them all has most nodes to hand.
_node_on_path = lru_cache(maxsize=1024)(node_hash)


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
    if not 0 <= index < size:
        return None
    node, last, at = leaf, size - 1, 0
    while last:
        if index & 1:
            node = _node_on_path(path[at : at + HASH_BYTES], node)
            at += HASH_BYTES
        elif index < last:
            node = _node_on_path(node, path[at : at + HASH_BYTES])
            at += HASH_BYTES
        index >>= 1
        last >>= 1
    return node if at == len(path) else None
