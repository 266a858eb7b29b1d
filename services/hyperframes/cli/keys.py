"""`hyperframes keys`: making, listing, rotating and revoking keys, in a local stack or a deployment's secrets."""

import re
import time
from datetime import datetime
from pathlib import Path
from secrets import token_bytes
from typing import Annotated

import typer
from msgspec import Struct

from hyperframes.cli.display import Json, print_json, say, table, when
from hyperframes.protocol import names
from hyperframes.protocol.contracts import Identity
from hyperframes.protocol.documents import suggestion
from hyperframes.protocol.durations import milliseconds, parse_duration
from hyperframes.protocol.errors import SetupError
from hyperframes.protocol.frames import moment
from hyperframes.protocol.keys import PublicKey, SigningKey
from hyperframes.protocol.team import load_team
from hyperframes.provisioner.keystore import (
    NOTICE_MS,
    KeyStore,
    new_bus_key,
    public_bus_key,
    public_key_of,
    state_of,
    write_private,
)
from hyperframes.sdk.bus import now
from hyperframes.sdk.settings import BUS_KEY, SIGNING_KEY, Settings
from hyperframes.sdk.watch import read_files

_SHORTEST_OVERLAP_MS = 5000

keys = typer.Typer(help="List, make, rotate and revoke signing keys.")

Name = Annotated[str, typer.Argument(help="An agent, a sender or a service.")]
Secrets = Annotated[
    Path | None,
    typer.Option(
        help="A deployment's folder of secrets, with its trust.json. By default, the local stack's."
    ),
]


class KeyView(Struct):
    owner: str
    key_id: str
    public_key: str
    state: str
    not_after: datetime | None
    revoked_at: datetime | None


@keys.callback(invoke_without_command=True)
def _bare(context: typer.Context, secrets: Secrets = None, json: Json = False) -> None:
    if context.invoked_subcommand is None:
        list_keys(secrets, json)
    elif secrets or json:
        raise typer.BadParameter(f"put the options after `{context.invoked_subcommand}`")


@keys.command("list")
def list_keys(secrets: Secrets = None, json: Json = False) -> None:
    """List every key that was ever trusted."""
    store = _store(secrets)
    if not store.trust_file.exists():
        say("There are no keys yet; `hyperframes up` makes them.")
    _show(store, None, json)


@keys.command()
def new(
    name: Name,
    out: Annotated[
        Path | None, typer.Option(help="Where the secrets go. By default .hyperframes/keys/NAME.")
    ] = None,
    json: Json = False,
) -> None:
    """Make an agent's or a sender's own keys, and print only the public halves, for agents.yaml."""
    if not re.fullmatch(names.NAME_PATTERN, name) or name in names.RESERVED:
        raise SetupError(f"{name!r} will not do; use the name of an agent or a sender, in lower case")
    folder = out or Settings.of(name).secrets
    if (folder / SIGNING_KEY).exists() or (folder / BUS_KEY).exists():
        raise SetupError(
            f"{folder} already holds keys; choose another folder with --out, or use `keys rotate`"
        )
    if not folder.exists():
        write_private(folder / ".gitignore", "*\n")
    seed, login = token_bytes(32), new_bus_key()
    write_private(folder / SIGNING_KEY, seed.hex(), durable=True)
    write_private(folder / BUS_KEY, login, durable=True)
    key = SigningKey(name, seed).public()
    public = {"public_key": key.public_key, "bus_key": public_bus_key(login)}
    say(f"The secrets are in {folder}; they never leave it. Put these under {name} in agents.yaml:")
    if json:
        print_json({"owner": name, "key_id": key.key_id, **public})
    else:
        print("\n".join(f'{field}: "{value}"' for field, value in public.items()))


@keys.command()
def add(
    name: Name,
    public_key: Annotated[str, typer.Argument(help="As `keys new` printed it.")],
    overlap: Annotated[
        str | None, typer.Option(help="Retire its other keys after this long, such as 1h.")
    ] = None,
    secrets: Secrets = None,
    json: Json = False,
) -> None:
    """Trust one more public key of an identity that keeps its own secrets."""
    store, public_key = _store(secrets), public_key.strip().lower()
    if not re.fullmatch("[0-9a-f]{64}", public_key):
        raise SetupError(
            "a public key is 64 hex digits; copy the public_key that `hyperframes keys new` printed"
        )
    if name not in (known := store.keyring().owners | _members().keys()):
        raise SetupError(f"agents.yaml declares no {name!r}; {suggestion(name, known)}")
    store.add(public_key_of(name, public_key), _overlap_ms(overlap) if overlap else None)
    _show(store, name, json)


@keys.command()
def rotate(
    name: Name,
    overlap: Annotated[str, typer.Option(help="How long the old key stays good.")] = "1h",
    secrets: Secrets = None,
    json: Json = False,
) -> None:
    """Replace a signing key with no downtime. Running processes take the new one within a second."""
    store = _store(secrets)
    _keys_of(store, name)
    if _members().get(name, Identity()).public_key or not store.held(name):
        raise SetupError(
            f"{name} keeps its own secret; have it run `hyperframes keys new {name} --out FOLDER`, "
            "and put the new public_key in agents.yaml"
        )
    key = store.rotate(name, _overlap_ms(overlap))
    say(f"{name} now signs with key {key.key_id}. Frames signed with its earlier keys still verify.")
    if secrets:
        say(
            f"Deploy trust.json first and, once every process has it, {name}/{SIGNING_KEY}; both within {overlap}."
        )
    _show(store, name, json)


@keys.command()
def revoke(
    target: Annotated[str, typer.Argument(help="A key's id, or a name for all of its keys.")],
    secrets: Secrets = None,
    json: Json = False,
) -> None:
    """Refuse a key from now on, and cut its owner's bus login. Frames from before still verify."""
    store = _store(secrets)
    one = store.keyring().keys.get(target.lower())
    doomed = [one] if one else _keys_of(store, target)
    name = doomed[0].owner
    if name == names.PROVISIONER and not secrets and Settings.of(name).stack_is_locked():
        raise SetupError("the stack itself logs in as the provisioner; run `hyperframes down` first")
    login = _members().get(name, Identity()).bus_key
    if not login and not store.held(name):
        say(f"Neither this folder nor agents.yaml has the bus login of {name}; remove it from NATS yourself.")
    store.revoke(doomed, login)
    time.sleep(NOTICE_MS / 1000)
    say(f"Revoked {', '.join(key.key_id for key in doomed)}. Frames that were recorded before still verify.")
    if login:
        say(f"The bus login of {name} is barred. To let it back, put keys from `keys new` in agents.yaml.")
    elif any(state_of(key, now()) in ("active", "retiring") for key in _keys_of(store, name)):
        say(f"The bus login of {name} was replaced; its processes must restart with the new {BUS_KEY}.")
    else:
        say(f"{name} is off the bus. To let it back with new keys, run `hyperframes keys rotate {name}`.")
    if secrets:
        say("This takes effect once trust.json and the NATS accounts are deployed again from this folder.")
    _show(store, name, json)


def _store(secrets: Path | None) -> KeyStore:
    if secrets is None:
        state = Settings.of(names.LOCAL).state
        return KeyStore(state / "keys", state / "trust.json")
    if not (secrets / "trust.json").is_file():
        raise SetupError(f"{secrets} has no trust.json; name the deployment's folder of secrets")
    return KeyStore(secrets, secrets / "trust.json")


def _members() -> dict[str, Identity]:
    team = load_team(read_files(Settings.of(names.LOCAL).project))
    return {**team.agents, **team.senders}


def _keys_of(store: KeyStore, name: str) -> list[PublicKey]:
    keyring = store.keyring()
    if name not in keyring.owners:
        remedy = (
            suggestion(name, keyring.owners) if keyring.owners else "`hyperframes up` makes the first ones"
        )
        raise SetupError(f"there is no key of {name!r}; {remedy}")
    return [key for key in keyring.keys.values() if key.owner == name]


def _overlap_ms(text: str) -> int:
    try:
        overlap = milliseconds(parse_duration(text))
    except ValueError as error:
        raise SetupError(f"--overlap: {error}") from error
    if overlap < _SHORTEST_OVERLAP_MS:
        raise SetupError(
            "an --overlap under 5s would refuse frames on their way; to end a key now, revoke it"
        )
    return overlap


def _show(store: KeyStore, owner: str | None, json: bool) -> None:
    views = [
        KeyView(
            key.owner,
            key.key_id,
            key.public_key,
            state_of(key, now()),
            moment(key.not_after) if key.not_after else None,
            moment(key.revoked_at) if key.revoked_at else None,
        )
        for key in sorted(store.keyring().keys.values(), key=lambda key: key.owner)
        if owner in (None, key.owner)
    ]
    if json:
        print_json({"keys": views})
    elif views:
        rows = [(v.owner, v.key_id, v.state, when(v.revoked_at or v.not_after)) for v in views]
        table(("OWNER", "KEY", "STATE", "ENDS"), rows)
