"""A deployment's keys, and the part of each server's configuration that follows from them.

Addresses and folders are not in these files: the chart and the Compose file add their own.
"""

import json
from pathlib import Path

from hyperframes.protocol import names
from hyperframes.protocol.contracts import Team
from hyperframes.provisioner import accounts
from hyperframes.provisioner.keystore import KeyStore

TRUST_FILE = "trust.json"
NATS_FILE = "accounts.conf"
REDIS_FILE = "redis.conf"


def key_store(folder: Path, trust_file: Path, notice_ms: int | None = None) -> KeyStore:
    """A deployment has no `local` identity, which would be an admin that needs no token."""
    platform = (*names.SERVICES, names.PROVISIONER)
    return KeyStore(folder, trust_file, platform=platform, notice_ms=notice_ms)


def server_files(store: KeyStore, team: Team) -> dict[str, bytes]:
    """Makes whatever keys are missing. The files hold only public keys and hashes."""
    nats = {
        "max_payload": accounts.MAX_BUS_PAYLOAD,
        "accounts": accounts.nats_accounts(store.enrol(team), team.agents),
    }
    return {
        NATS_FILE: "".join(f"{key}: {json.dumps(value)}\n" for key, value in nats.items()).encode(),
        REDIS_FILE: "".join(
            f"{line}\n" for line in accounts.redis_settings(store.redis_passwords())
        ).encode(),
    }
