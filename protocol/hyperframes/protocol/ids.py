"""Identifiers. Each is derived, so that a retry gets the same one and nobody can claim another's."""

import re
from datetime import date, timedelta
from functools import lru_cache
from hashlib import sha256

_DAY_MS = 86_400_000
_FRAME_ID = re.compile(r"HF-[0-9]{8}-[0-9a-f]{8}-[0-9a-f]{32}")
_ARTIFACT_ID = re.compile(rb"art-[0-9a-f]{16}-[0-9a-f]{32}")


def digest(text: str) -> str:
    """128 bits of SHA-256, in hex."""
    return sha256(text.encode()).hexdigest()[:32]


@lru_cache(maxsize=4096)
def _prefix(sender: str, day: int) -> str:
    return f"HF-{date(1970, 1, 1) + timedelta(days=day):%Y%m%d}-{digest(sender)[:8]}-"


def frame_id(sender: str, anchor: int, seed: str) -> str:
    """`HF-<the anchor's UTC date>-<the sender's tag>-<digest of the seed>`."""
    return _prefix(sender, anchor // _DAY_MS) + digest(seed)


def reply_seed(request_id: str) -> str:
    return "reply " + request_id


def reply_id(sender: str, anchor: int, request_id: str) -> str:
    """The only id that a reply to this request may have, which is why exactly one result counts."""
    return frame_id(sender, anchor, reply_seed(request_id))


def is_frame_id(text: str) -> bool:
    return _FRAME_ID.fullmatch(text) is not None


def belongs_to(identifier: str, sender: str, anchor: int) -> bool:
    return identifier.startswith(_prefix(sender, anchor // _DAY_MS)) and is_frame_id(identifier)


def context_id(sender: str, root_id: str) -> str:
    """Leaves out the id's date, so that a retry after midnight stays in the same context."""
    return "ctx-" + digest(f"context {sender} {root_id[-32:]}")


def partition(context: str, partitions: int) -> int:
    return int(context[4:12], 16) % partitions


def artifact_prefix(maker: str, context: str) -> str:
    """Lets the router see, with no look-up, who made an artifact and for which context ("" for an upload)."""
    return f"art-{digest(f'artifact {maker} {context}')[:16]}-"


def artifact_ids(payload: bytes) -> tuple[str, ...]:
    """The artifact ids that occur in a payload, each once."""
    if b"art-" not in payload:
        return ()
    return tuple(dict.fromkeys(found.decode() for found in _ARTIFACT_ID.findall(payload)))
