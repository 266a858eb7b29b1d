"""Who may do what on NATS and Redis.

Subject permissions within one NATS account do not protect a stream, because the server answers to any reply
subject that a client names. So JetStream lives in a `core` account with the platform's own services, and everyone
else has an account of their own that imports only their pull, their acks and the services' front doors.
"""

from collections.abc import Collection, Mapping
from hashlib import sha256
from typing import Any

from hyperframes.protocol import names, wire

CORE_ACCOUNT = "core"
REDIS_USERS = (names.ENGINE, names.MEMORY)
MAX_BUS_PAYLOAD = wire.MAX_MESSAGE_BYTES + 64 * 1024

_IN_CORE = (*names.CORE, names.PROVISIONER)


def nats_accounts(bus_keys: Mapping[str, str], agents: Collection[str]) -> dict[str, Any]:
    """The `accounts` block of the server's configuration, from each identity's public nkey."""
    exports = [
        {"service": names.pull_subject("*", "*"), "response_type": "stream", "response_threshold": "10s"},
        {"service": "$JS.ACK.>"},
        {"service": names.SUBMIT_SUBJECT, "response_threshold": "30s"},
        {"service": names.call_subject("*")},
        {"service": names.cast_subject("*")},
        {"stream": names.tell_subject("*", "*")},
        {"stream": names.cast_subject("*")},
    ]
    users = [{"nkey": bus_keys[name]} for name in _IN_CORE]
    accounts: dict[str, Any] = {CORE_ACCOUNT: {"jetstream": "enabled", "users": users, "exports": exports}}
    for name, key in sorted(bus_keys.items()):
        if name not in _IN_CORE:
            accounts[name] = {"users": [{"nkey": key}], "imports": _imports(name, is_agent=name in agents)}
    # What one import brings into the core account does not leave it by another, so watchers import from agents.
    watchers = [name for name in (names.GATEWAY, names.LOCAL) if name in accounts]
    casts = [names.cast_subject(topic) for topic in ("pulse", "progress")]
    for agent in sorted(accounts.keys() & set(agents)) if watchers else ():
        accounts[agent]["exports"] = [{"stream": subject, "accounts": watchers} for subject in casts]
        for watcher in watchers:
            accounts[watcher]["imports"] += [{"stream": {"account": agent, "subject": s}} for s in casts]
    return accounts


def _imports(name: str, *, is_agent: bool) -> list[dict[str, Any]]:
    services = [names.SUBMIT_SUBJECT, *map(names.call_subject, (names.ROUTER, names.MEMORY, names.AUDITOR))]
    streams = [names.tell_subject(name, "*")]
    if is_agent:
        # Servers differ in how many tokens come before the consumer's name in an ack.
        # The longer form must not match a short ack of another consumer, whose `+NXT` would pull its frames.
        services += [f"$JS.ACK.*.{name}.*.*.*.*.*", f"$JS.ACK.*.*.*.{name}.*.*.*.*.>"]
        services.append(names.pull_subject("*", name))
        services.append(names.cast_subject("pulse"))
    else:
        services.append(names.call_subject(names.ENGINE))
    if name == names.GATEWAY:
        services.append(names.cast_subject("pulse"))
    if name in (names.GATEWAY, names.LOCAL):
        streams.append(names.cast_subject("*"))
    return [
        {kind: {"account": CORE_ACCOUNT, "subject": subject}}
        for kind, subjects in (("service", services), ("stream", streams))
        for subject in subjects
    ]


def redis_settings(passwords: Mapping[str, str]) -> list[str]:
    """Durable defaults, and a user for each service that is confined to its own keys. Agents have none."""
    return [
        "appendonly yes",
        "appendfsync always",
        # A snapshot would keep erased data.
        'save ""',
        "maxmemory-policy noeviction",
        # Nobody can log in as the default user, but Redis replays its own log with that user's rights.
        "user default off ~* &* +@all",
        *(
            f"user {name} on #{sha256(password.encode()).hexdigest()} ~hf:{name}:* "
            "+@all -@admin -@dangerous +info +role +bgrewriteaof"
            for name, password in passwords.items()
        ),
    ]
