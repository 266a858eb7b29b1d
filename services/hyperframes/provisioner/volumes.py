"""Compose's volumes, which are all mounted under one folder:

keys/           the key store, with a volume of its own at keys/NAME for each identity
shared/         trust.json and project/, which every service and agent reads
nats, redis     each server's configuration
grafana         its admin's password
data/NAME       a server's or service's own files
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from hyperframes.protocol.contracts import Identity
from hyperframes.protocol.documents import suggestion
from hyperframes.protocol.errors import SetupError
from hyperframes.protocol.project import load_project
from hyperframes.provisioner.bundle import bundle_of, mirror
from hyperframes.provisioner.deployment import NATS_FILE, REDIS_FILE, TRUST_FILE, key_store, server_files
from hyperframes.provisioner.keystore import OVERLAP_MS
from hyperframes.sdk.watch import read_files

_PASSWORD = "admin.password"


def fill(
    volumes: Path, project: Path, owner: int, *, rotate: Sequence[str] = (), revoke: Sequence[str] = ()
) -> None:
    """Changes nothing if the project has a problem, or a name to rotate or a key id to revoke is unknown."""
    team = load_project(read_files(project))
    bundle = bundle_of(project, team)
    members: dict[str, Identity] = {**team.agents, **team.senders}
    # Running containers read this very trust file, so they hear of a key before its owner signs with it.
    store = key_store(volumes / "keys", volumes / "shared" / TRUST_FILE)
    keys = store.keyring().keys
    held = {key.owner for key in keys.values() if store.held(key.owner)}
    held -= {name for name, member in members.items() if member.public_key}
    for name in sorted({*rotate} - held):
        raise SetupError(f"the volumes hold no key of {name!r}; {suggestion(name, held)}")
    for key_id in sorted({*revoke} - keys.keys()):
        raise SetupError(f"no key has the id {key_id!r}; `hyperframes trust` lists them")
    with _acting_as(owner, volumes):
        for name in rotate:
            store.rotate(name, OVERLAP_MS)
        for key in (keys[key_id] for key_id in revoke):
            store.revoke([key], members.get(key.owner, Identity()).bus_key)
        servers = server_files(store, team)
        mirror(bundle, volumes / "shared" / "project")
        mirror({NATS_FILE: servers[NATS_FILE]}, volumes / "nats")
        mirror({REDIS_FILE: servers[REDIS_FILE]}, volumes / "redis")
        mirror({_PASSWORD: store.secret("_grafana", _PASSWORD).encode()}, volumes / "grafana")


@contextmanager
def _acting_as(owner: int, volumes: Path) -> Iterator[None]:
    """Root hands the volumes over and then writes as their owner, since containers may read a file at once."""
    if os.geteuid() != 0:
        yield
        return
    for path in (*volumes.glob("*"), *volumes.glob("data/*"), *volumes.glob("keys/*")):
        os.chown(path, owner, owner)
    os.setegid(owner)
    os.seteuid(owner)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)
