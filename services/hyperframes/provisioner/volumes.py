"""Fills Compose's volumes, which are all mounted under one folder:

keys/           the key store, with a volume of its own at keys/NAME for each identity
shared/         trust.json and project/, which every service and agent reads
nats, redis     each server's configuration
grafana         its admin's password
data/NAME       a server's or service's own files
"""

import os
from pathlib import Path

from hyperframes.protocol.project import load_project
from hyperframes.provisioner.bundle import bundle_of, mirror
from hyperframes.provisioner.deployment import NATS_FILE, REDIS_FILE, TRUST_FILE, key_store, server_files
from hyperframes.sdk.watch import read_files

_PASSWORD = "admin.password"


def fill(volumes: Path, project: Path, owner: int) -> None:
    """Changes nothing if the project has a problem. Root hands what it wrote to the containers' user."""
    team = load_project(read_files(project))
    bundle = bundle_of(project, team)
    store = key_store(volumes / "keys")
    # The owner is set as each file is made, since running containers may read it at once.
    as_root = os.geteuid() == 0
    if as_root:
        for path in (*volumes.glob("*"), *volumes.glob("data/*"), *volumes.glob("keys/*")):
            os.chown(path, owner, owner)
        os.setegid(owner)
        os.seteuid(owner)
    try:
        servers = server_files(store, team)
        shared = {TRUST_FILE: store.trust_file.read_bytes()}
        mirror(shared | {f"project/{name}": content for name, content in bundle.items()}, volumes / "shared")
        (volumes / "shared" / "project").mkdir(exist_ok=True)
        mirror({NATS_FILE: servers[NATS_FILE]}, volumes / "nats")
        mirror({REDIS_FILE: servers[REDIS_FILE]}, volumes / "redis")
        mirror({_PASSWORD: store.secret("_grafana", _PASSWORD).encode()}, volumes / "grafana")
    finally:
        if as_root:
            os.seteuid(0)
            os.setegid(0)
