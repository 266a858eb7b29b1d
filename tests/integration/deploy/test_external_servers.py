"""The chart on a NATS and a Redis of the operator's own."""

from contextlib import closing
from secrets import token_hex

import pytest
import redis

from hyperframes.provisioner.accounts import REDIS_USERS, redis_settings
from hyperframes.sdk import redis_link
from hyperframes.sdk.settings import Settings
from tests.integration.deploy.host import Host, free_port, tool
from tests.integration.deploy.jobs import main_job
from tests.integration.deploy.outside import HOST, Outside, jwt_logins
from tests.integration.deploy.release import Release
from tests.projects import eventually

ON_THE_BUS = (
    "router",
    "engine",
    "memory",
    "auditor",
    "gateway",
    "finance-agent",
    "competitive-agent",
    "report-agent",
    "distribution-agent",
    "provisioner",
)


@pytest.fixture
def release(cluster, tmp_path_factory):
    tool("nats-server")
    with closing(Release(cluster, tmp_path_factory.mktemp("external"))) as release:
        yield release


def install(release, outside, nats, state):
    release.add_secret("tls", outside.tls_secret())
    reached = {"tlsSecret": "tls", "egress": [{"to": [{"ipBlock": {"cidr": f"{HOST}/32"}}]}]}
    release.values |= {
        "nats": {"external": reached | {"clientCertificate": True, "streamReplicas": 1} | nats},
        "redis": {"external": reached | state},
        "services": {name: {"replicas": 1} for name in ("router", "engine", "memory", "gateway")},
        "agents": {"llm-agent": None},
    }
    return release.deploy().stdout


def run_main_job(release):
    release.kubelet.wait_started()
    assert not release.kubelet.read("statefulsets")
    assert "hyperframes-llm-agent" not in release.kubelet.read("deployments")
    main_job(release.folder, release.sign_in())


@pytest.mark.long
@pytest.mark.timeout(400)
def test_the_pods_wait_for_servers_that_are_given_the_generated_logins(release):
    outside, bus, state = Outside(release.kubelet.host), free_port(), free_port()
    notes = install(release, outside, {"url": f"tls://{HOST}:{bus}"}, {"url": f"rediss://{HOST}:{state}"})
    assert "Your NATS needs these accounts" in notes
    files = release.kubelet.files("secrets", "hyperframes-servers")
    outside.nats(bus, files["accounts.conf"].decode())
    outside.redis(state, [files["redis.conf"].decode()])
    run_main_job(release)


@pytest.mark.long
@pytest.mark.timeout(400)
def test_the_operators_own_jwts_and_passwords_log_in(release):
    outside, (bus, state, sentinel) = Outside(release.kubelet.host), (free_port() for _ in range(3))
    config, logins = jwt_logins(ON_THE_BUS)
    passwords, watcher = {name: token_hex(16) for name in REDIS_USERS}, token_hex(16)
    outside.nats(bus, config)
    outside.redis(state, [*redis_settings(passwords), f"user watcher on >{watcher} ~* &* +@all"])
    login = "sentinel auth-user frames watcher", f"sentinel auth-pass frames {watcher}"
    outside.sentinel(sentinel, state, f"requirepass {watcher}", *login)
    release.add_secret("logins", logins)
    release.add_secret("passwords", passwords | {"sentinel": watcher})
    install(
        release,
        outside,
        {"url": f"tls://{HOST}:{bus}", "credentialsSecret": "logins"},
        {"url": f"rediss+sentinel://{HOST}:{sentinel}/frames", "passwordSecret": "passwords"},
    )
    run_main_job(release)


@pytest.mark.long
async def test_a_redis_cluster_is_reached_over_tls(tmp_path):
    with closing(Host(tmp_path)) as host:
        outside, port = Outside(host), free_port()
        outside.cluster(port, [f"cluster-announce-ip {HOST}", "user engine on nopass ~* +@all"])
        with redis.Redis(HOST, port, ssl=True, ssl_ca_certs=outside.ca_file) as operator:
            operator.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
            eventually(lambda: b"cluster_state:ok" in operator.execute_command("CLUSTER", "INFO"))
        url = f"rediss+cluster://{HOST}:{port}?ssl_ca_certs={outside.ca_file}"
        settings = Settings("engine", {"HYPERFRAMES_REDIS_URL": url, "HYPERFRAMES_REDIS_PASSWORD": "any"})
        async with (
            redis_link.connect(settings) as client,
            redis_link.primaries(client, settings) as [primary],
        ):
            await client.set("hf:engine:seen", "yes")
            assert await primary.get("hf:engine:seen") == b"yes"
