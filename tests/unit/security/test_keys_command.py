"""`hyperframes keys` on a deployment's folder of secrets."""

import json

import pytest
from typer.testing import CliRunner

from hyperframes.cli.keys import keys
from hyperframes.protocol.contracts import SenderContract, Team
from hyperframes.protocol.errors import SetupError
from hyperframes.provisioner.keystore import KeyStore, state_of
from hyperframes.sdk.bus import now


def run(*arguments):
    result = CliRunner().invoke(keys, [*arguments, "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def team(**shop):
    return Team({}, {"shop": SenderContract(**shop)})


def states(store, owner):
    return [state_of(key, now()) for key in store.keyring().keys.values() if key.owner == owner]


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("hyperframes.cli.keys.NOTICE_MS", 0)
    store = KeyStore(tmp_path / "vault", tmp_path / "vault" / "trust.json")
    store.enrol(team())
    return store


def test_new_prints_no_secret_and_keeps_them_private(store, tmp_path):
    result = CliRunner().invoke(keys, ["new", "shop", "--out", "mine"])
    assert [line.split(":")[0] for line in result.stdout.splitlines()] == ["public_key", "bus_key"]
    for secret in (tmp_path / "mine" / "signing.key", tmp_path / "mine" / "bus.key"):
        assert secret.read_text() not in result.output
        assert secret.stat().st_mode & 0o777 == 0o600
    with pytest.raises(SetupError, match="already holds keys"):
        run("new", "shop", "--out", "mine")


def test_the_bare_command_lists(store):
    assert {key["key_id"] for key in run("--secrets", "vault")["keys"]} == set(store.keyring().keys)


def test_rotation_keeps_the_login_and_the_old_key_for_the_overlap(store):
    logins = store.enrol(team())
    old, new = run("rotate", "router", "--secrets", "vault")["keys"]
    assert (old["state"], new["state"], store.held("router").key_id) == ("retiring", "active", new["key_id"])
    assert store.enrol(team()) == logins


def test_add_retires_other_keys_only_if_asked(store):
    run("add", "shop", run("new", "shop", "--out", "a")["public_key"].upper(), "--secrets", "vault")
    assert states(store, "shop") == ["active", "active"]
    run(
        "add", "shop", run("new", "shop", "--out", "b")["public_key"], "--overlap", "1m", "--secrets", "vault"
    )
    assert states(store, "shop") == ["retiring", "retiring", "active"]


def test_a_new_public_key_in_the_contract_retires_the_old_one(store):
    store.enrol(team(public_key=run("new", "shop", "--out", "a")["public_key"]))
    assert states(store, "shop") == ["retiring", "active"]


def test_a_revoked_key_is_never_trusted_again(store):
    [key] = run("revoke", "shop", "--secrets", "vault")["keys"]
    assert "shop" not in store.enrol(team(public_key=key["public_key"]))
    with pytest.raises(SetupError, match="revoked"):
        run("add", "shop", key["public_key"], "--secrets", "vault")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("revoke", "router"), "keys rotate router"),
        (("revoke", "shoop"), "shop"),
        (("rotate", "../shop"), "there is no key"),
        (("rotate", "shop", "--overlap", "1s"), "revoke it"),
        (("rotate", "shop", "--overlap", "soon"), "such as 90s"),
        (("add", "shop", "abc"), "64 hex digits"),
        (("add", "nobody", "ab" * 32), "declares no"),
    ],
)
def test_a_mistake_is_explained_and_changes_nothing(store, arguments, words):
    def files():
        return {path: path.read_bytes() for path in store.folder.rglob("*") if path.is_file()}

    before = files()
    with pytest.raises(SetupError, match=words):
        run(*arguments, "--secrets", "vault")
    assert files() == before


def test_anothers_key_cannot_be_claimed(store):
    with pytest.raises(SetupError, match="already router's"):
        run("add", "shop", store.held("router").public_key, "--secrets", "vault")
