"""The keys of a Helm release. A Job makes them inside the cluster, so none is ever in a value or a manifest.

It copies the release's Secrets into a key store, works on that as a local stack would, and writes back what
changed. It can be cut short at any point and run again: a key is trusted before it is handed out, and an old
one starts to retire only after that.
"""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from msgspec import Struct

from hyperframes.protocol import names
from hyperframes.protocol.contracts import Identity, Team
from hyperframes.protocol.documents import suggestion
from hyperframes.protocol.errors import SetupError
from hyperframes.protocol.keys import Keyring
from hyperframes.provisioner.accounts import REDIS_USERS
from hyperframes.provisioner.bundle import mirror
from hyperframes.provisioner.deployment import TRUST_FILE, key_store, server_files
from hyperframes.provisioner.keystore import OVERLAP_MS, public_bus_key, write_private
from hyperframes.provisioner.kubernetes import Namespace
from hyperframes.sdk.settings import BUS_KEY, REDIS_PASSWORD, SIGNING_KEY, TOKEN_SECRET

_GENERATION = "generation"
_ROUTE_PASSWORD = "route.password"
_SERVERS = "nats"


class Holder(Struct):
    secret: str
    existing: bool
    """The operator's own Secret, which is only read."""
    generation: int
    """Raising it rotates the signing key."""


class Order(Struct):
    """What the chart asks for."""

    version: Literal[1]
    labels: dict[str, str]
    holders: dict[str, Holder]
    trust: str
    servers: str
    revoked: list[str]
    settle_seconds: int
    """How long a changed Secret or ConfigMap may take to reach every pod."""


class Release:
    def __init__(
        self, order: Order, team: Team, cluster: Namespace, work: Path, say: Callable[[str], None]
    ) -> None:
        self._order, self._cluster, self._work, self._say = order, cluster, work, say
        self._store = key_store(work, work / TRUST_FILE, notice_ms=order.settle_seconds * 1000)
        self._members: dict[str, Identity] = {**team.agents, **team.senders}
        for name in sorted(order.holders.keys() - {*self._members, *names.SERVICES, names.PROVISIONER}):
            raise SetupError(
                f"the values name {name}, which has no contract; {suggestion(name, self._members)}. "
                "Declare it in agents.yaml and run `hyperframes deploy values` again"
            )
        # A built-in agent that the values leave out gets no keys and no account.
        self._team = Team({n: agent for n, agent in team.agents.items() if n in order.holders}, team.senders)

    def provide(self) -> None:
        self._pull()
        before = self._store.keyring().keys
        held = {name for name in self._order.holders if self._store.held(name)}
        self._store.enrol(self._team)
        rotated = [name for name in self._order.holders if self._advance(name, name in held)]
        self._check_revocations()
        if rotated:
            both = Keyring((self._store.keyring().keys | before).values())
            self._cluster.write(
                "ConfigMap", self._order.trust, _files(self._work) | {TRUST_FILE: both.dump()}
            )
            self._say(f"Waiting {self._order.settle_seconds} s for every pod to trust the new keys.")
            time.sleep(self._order.settle_seconds)
        for key_id in self._order.revoked:
            self._revoke(key_id)
        self._push()
        self._say(f"The keys are in place. Rotated: {', '.join(rotated) or 'none'}.")

    def _pull(self) -> None:
        mirror(self._cluster.read("ConfigMap", self._order.trust), self._work)
        mirror(self._cluster.read("Secret", self._order.servers), self._work / _SERVERS)
        for name, holder in self._order.holders.items():
            files = self._cluster.read("Secret", holder.secret)
            if holder.existing and (lacking := [file for file in _secrets_of(name) if file not in files]):
                raise SetupError(
                    f"the Secret {holder.secret} of {name} is missing or has no {' or '.join(lacking)}; "
                    "add that, or leave it out of keys.existingSecrets"
                )
            mirror(files, self._work / name)

    def _advance(self, name: str, had_key: bool) -> bool:
        """Rotate a key whose generation was raised. A rollback lowers it, and changes nothing."""
        holder, marker = self._order.holders[name], self._work / name / _GENERATION
        if holder.generation <= (int(marker.read_text()) if marker.exists() else 1):
            return False
        if holder.existing or not self._store.held(name):
            raise SetupError(
                f"{name} has keys of its own; replace those, and take it out of keys.generations"
            )
        if had_key:
            self._store.rotate(name, OVERLAP_MS + self._order.settle_seconds * 1000)
        write_private(marker, str(holder.generation))
        return had_key

    def _check_revocations(self) -> None:
        if unknown := set(self._order.revoked) - self._store.keyring().keys.keys():
            raise SetupError(f"keys.revoked lists {min(unknown)}, which is no key_id in {self._order.trust}")

    def _revoke(self, key_id: str) -> None:
        key = self._store.keyring().keys[key_id]
        if key.revoked_at is None:
            login = self._members.get(key.owner, Identity()).bus_key
            if not login and (holder := self._order.holders.get(key.owner)) and holder.existing:
                login = public_bus_key(self._store.secret(key.owner, BUS_KEY))
            self._store.revoke([key], login)
            self._say(f"Revoked key {key_id} of {key.owner}, and its bus login.")

    def _push(self) -> None:
        servers = server_files(self._store, self._team)
        servers[_ROUTE_PASSWORD] = self._store.secret(_SERVERS, _ROUTE_PASSWORD).encode()
        for name, holder in self._order.holders.items():
            if not holder.existing:
                self._cluster.write("Secret", holder.secret, _files(self._work / name))
        self._cluster.write("ConfigMap", self._order.trust, _files(self._work))
        self._cluster.write("Secret", self._order.servers, servers)


def _secrets_of(name: str) -> list[str]:
    extra = {REDIS_PASSWORD: name in REDIS_USERS, TOKEN_SECRET: name == names.GATEWAY}
    return [SIGNING_KEY, BUS_KEY, *(file for file, needed in extra.items() if needed)]


def _files(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*") if path.is_file()}
