"""The services on NATS and Redis servers that speak only TLS, with no local stack."""

import json
import os
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest
import redis
import trustme

from hyperframes.cli import servers
from hyperframes.protocol.errors import UnavailableError
from hyperframes.protocol.storage import Entry
from hyperframes.protocol.team import load_team
from hyperframes.provisioner import accounts, streams
from hyperframes.provisioner.keystore import KeyStore
from hyperframes.sdk.node import Node
from hyperframes.sdk.settings import Settings
from hyperframes.sdk.stack import module_command
from hyperframes.sdk.watch import read_files
from tests.integration.security.office import FILES, give_task, request
from tests.projects import eventually, write_project

HOST = "127.0.0.1"
# One of the two users of Redis for each source of credentials.
SOURCES = {
    "router": "files",
    "engine": "files",
    "auditor": "files",
    "memory": "variables",
    "clerk": "variables",
}


def free_port():
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


@contextmanager
def running(command, folder, environment):
    with subprocess.Popen(command, cwd=folder, env=os.environ | environment) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def server(kind, folder, port, config):
    found, path = servers.find(kind, print), folder / f"{port}.conf"
    path.write_text(config)
    with running([found.program, *(["-c"] if kind is servers.NATS else []), path], folder, found.environment):
        eventually(lambda: listens(port))
        yield


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = write_project(tmp_path_factory.mktemp("tls"), FILES)
    ca, pem, client = (str(folder / name) for name in ("ca.pem", "server.pem", "client.pem"))
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert(HOST).private_key_and_cert_chain_pem.write_to_path(pem)
    authority.issue_cert("client.example").private_key_and_cert_chain_pem.write_to_path(client)
    store, team = KeyStore(folder / "vault", folder / "vault" / "trust.json"), load_team(read_files(folder))
    bus, state = free_port(), free_port()
    nats_config = {
        "listen": f"{HOST}:{bus}",
        "jetstream": {"store_dir": str(folder / "nats")},
        "accounts": accounts.nats_accounts(store.enrol(team), team.agents),
        "tls": {"cert_file": pem, "key_file": pem, "ca_file": ca, "verify": True},
    }
    redis_config = [
        f"bind {HOST}",
        "port 0",
        f"tls-port {state}",
        f"tls-cert-file {pem}",
        f"tls-key-file {pem}",
    ]
    redis_config += ["tls-auth-clients no", *accounts.redis_settings(store.redis_passwords())]

    def settings(name, source="files", **changes):
        values = {
            "PROJECT": folder,
            "TRUST_FILE": store.trust_file,
            "NATS_URL": f"tls://{HOST}:{bus}",
            "NATS_CA_FILE": ca,
            "NATS_CERT_FILE": client,
            "REDIS_URL": f"rediss://{HOST}:{state}?ssl_ca_certs={ca}",
        }
        own = store.folder / name
        in_variables = {path.name.upper().replace(".", "_"): path.read_text() for path in own.iterdir()}
        values |= ({"SECRETS": own} if source == "files" else in_variables) | changes
        return Settings(name, {f"HYPERFRAMES_{key}": str(value) for key, value in values.items()})

    with (
        server(servers.NATS, folder, bus, json.dumps(nats_config, indent=1)),
        server(servers.REDIS, folder, state, "\n".join(redis_config)),
    ):
        yield SimpleNamespace(folder=folder, settings=settings, team=team, nats_config=nats_config)


async def test_a_run_and_memory_work_with_credentials_from_files_and_from_variables(site):
    names = ("provisioner", "local", "report-agent")
    provisioner, local, report = nodes = [await Node.connect(site.settings(name)) for name in names]
    await streams.provision(provisioner.js, site.team.agents)
    with ExitStack() as processes:
        for name, source in SOURCES.items():
            environment = site.settings(name, source).environment
            processes.enter_context(running(module_command("serve", name), site.folder, environment))
        await local.greet()
        await report.greet()
        start = {"workflow": "errand", "input": {"needs": "agents.yaml"}}
        [ended] = await local.ask(request("local", "engine", "start", start), 60)
        task = await give_task(local, report, "render")
        entry = Entry(f"{task.header.context_id}:report-agent:draft", 42)
        await report.call("memory", "memory.put", entry, grant=task.sealed)
        stored = await report.call("memory", "memory.get", entry, grant=task.sealed)
    for node in nodes:
        await node.close()
    assert (ended.payload()["status"], stored.args(int)) == ("COMPLETED", 42)


async def test_a_bus_certified_by_someone_else_is_refused(site, tmp_path):
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    with pytest.raises(UnavailableError, match="CERTIFICATE_VERIFY_FAILED"):
        await Node.connect(site.settings("local", NATS_CA_FILE=tmp_path / "other.pem"), patience=1)


async def test_a_bus_without_tls_is_refused(site, tmp_path):
    port = free_port()
    config = {"listen": f"{HOST}:{port}", "jetstream": {"store_dir": str(tmp_path)}}
    config["accounts"] = site.nats_config["accounts"]
    with server(servers.NATS, tmp_path, port, json.dumps(config, indent=1)):
        plain = site.settings("local", NATS_URL=f"nats://{HOST}:{port}", NATS_CA_FILE="", NATS_CERT_FILE="")
        await (await Node.connect(plain)).close()
        with pytest.raises(UnavailableError):
            await Node.connect(site.settings("local", NATS_URL=f"tls://{HOST}:{port}"), patience=1)


def test_a_redis_user_is_confined_to_its_own_keys(site):
    memory = site.settings("memory")
    login = {"username": "memory", "password": memory.secret("redis.password")}
    with redis.Redis.from_url(memory.redis_url, **login) as connection:
        assert connection.get("hf:memory:nothing") is None
        with pytest.raises(redis.exceptions.NoPermissionError):
            connection.get("hf:engine:anything")
