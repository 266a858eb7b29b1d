"""The chart against a real API server that enforces `restricted`. Of its pods, only the keys' Job is run."""

import json
from contextlib import closing
from random import Random
from secrets import token_hex

import pytest
import yaml

from hyperframes.cli.deploy_values import MOST_BYTES, MOST_COMPRESSED_BYTES
from hyperframes.protocol.keys import SigningKey
from hyperframes.provisioner.keystore import new_bus_key, public_bus_key
from tests.integration.deploy.cluster import CHART
from tests.integration.deploy.release import KEYS_JOB, Release
from tests.projects import example_project, write_project

SENDER = "senders: {billing: {workflows: [campaign-report]}}"


@pytest.fixture
def release(cluster, tmp_path_factory):
    with closing(Release(cluster, tmp_path_factory.mktemp("install"), only=f"^{KEYS_JOB}$")) as release:
        yield release


def test_install_upgrade_and_uninstall_warn_of_nothing_and_keep_the_keys(release):
    example_project(release.project)
    release.values |= {"ingress": {"enabled": True, "host": "frames.example.com"}}
    release.values |= {"auditor": {"persistence": {"enabled": True}}}
    assert "hyperframes token" in release.deploy().stdout
    keys, trust = release.key_secrets(), release.kubelet.files("configmaps", "hyperframes-trust")
    assert len({files["signing.key"] for files in keys.values()}) == len(keys) == 13
    assert keys["hyperframes-keys-counter-agent"].keys() == {"signing.key", "bus.key"}
    assert "hyperframes-keys-local" not in keys
    assert release.trusted("local") == []

    release.values |= {"image": {"tag": "next"}, "services": {"router": {"replicas": 3}}}
    release.deploy()
    assert release.kubelet.read("deployments")["hyperframes-router"]["spec"]["replicas"] == 3
    assert release.key_secrets() == keys
    stored = release.cluster.helm("get", "all", "hyperframes", "--namespace", release.namespace)
    for name in keys:
        for secret in release.kubelet.files("secrets", name).values():
            assert secret.decode() not in stored.stdout

    release.helm("uninstall")
    assert not release.kubelet.read("deployments") | release.kubelet.read("statefulsets")
    assert not release.kubelet.read("jobs")
    assert (release.key_secrets(), release.kubelet.files("configmaps", "hyperframes-trust")) == (keys, trust)


def test_the_api_server_would_warn_of_a_pod_that_is_not_restricted(release):
    rendered = release.helm("template", CHART, "--show-only", "templates/redis.yaml").stdout
    loosened = rendered.replace("allowPrivilegeEscalation: false", "allowPrivilegeEscalation: true")
    apply = ("apply", "--namespace", release.namespace, "--dry-run=server", "-f", "-")
    assert release.cluster.kubectl(*apply, input=rendered).stderr == ""
    assert "would violate PodSecurity" in release.cluster.kubectl(*apply, input=loosened).stderr


@pytest.mark.long
def test_an_existing_secret_is_trusted_and_left_as_it_is(release):
    seed, login = token_hex(32), new_bus_key()
    write_project(release.project, {"agents.yaml": SENDER})
    release.values["keys"]["existingSecrets"] = {"finance-agent": "ours"}
    release.deploy(status=1)
    assert "the Secret ours of finance-agent is missing" in release.log(KEYS_JOB)
    assert not release.kubelet.read("deployments")

    release.add_secret("ours", {"signing.key": seed, "bus.key": login})
    before = release.kubelet.read("secrets")["ours"]
    release.deploy()
    [key] = release.trusted("finance-agent")
    assert key["key_id"] == SigningKey("finance-agent", bytes.fromhex(seed)).key_id
    accounts = release.kubelet.files("secrets", "hyperframes-servers")["accounts.conf"].decode()
    assert public_bus_key(login) in accounts
    assert release.kubelet.read("secrets")["ours"] == before
    assert "hyperframes-keys-finance-agent" not in release.key_secrets()
    assert "hyperframes-keys-billing" in release.key_secrets()


@pytest.mark.long
def test_a_generation_rotates_once_and_a_rollback_undoes_nothing(release):
    release.deploy()
    first = release.key_secrets()
    release.values["keys"]["generations"] = {"router": 2}
    release.deploy()
    second, (old, new) = release.key_secrets(), release.trusted("router")
    assert [name for name in first if first[name] != second[name]] == ["hyperframes-keys-router"]
    assert (old["not_after"] is None, new["not_after"] is None) == (False, True)
    release.deploy()
    release.helm("rollback", "1")
    assert (release.key_secrets(), release.trusted("router")) == (second, [old, new])

    release.values["keys"]["revoked"] = [new["key_id"]]
    release.deploy(status=1)
    assert "nothing would work without a key for router" in release.log(KEYS_JOB)
    assert (release.key_secrets(), release.trusted("router")) == (second, [old, new])


@pytest.mark.long
def test_an_entry_without_a_contract_stops_the_install(release):
    release.values["agents"] = {"finanse-agent": {"image": "ours"}}
    release.deploy(status=1)
    assert "did you mean 'finance-agent'" in release.log(KEYS_JOB)
    assert not release.key_secrets()


@pytest.mark.long
def test_rendered_manifests_apply_with_no_helm_release(release):
    """As a GitOps tool does it: the hooks, then the rest, and both again at the next sync."""
    rendered = list(yaml.safe_load_all(release.helm("template", CHART, "--skip-tests").stdout))
    apply = ("apply", "--namespace", release.namespace, "--server-side", "-f", "-")
    everything = json.dumps(
        {"apiVersion": "v1", "kind": "List", "items": [each for each in rendered if each]}
    )
    seen = []
    for _ in range(2):
        assert release.cluster.kubectl(*apply, input=everything).stderr == ""
        job = ("--namespace", release.namespace, f"job/{KEYS_JOB}")
        release.cluster.kubectl("wait", "--for=condition=Complete", "--timeout=100s", *job)
        release.cluster.kubectl("delete", "--wait=false", *job)
        seen.append(release.key_secrets())
    assert len(seen[0]) == 11
    assert seen[0] == seen[1]


@pytest.mark.long
def test_the_largest_project_that_values_allows_fits_a_release(release):
    dense = Random(1).randbytes(MOST_COMPRESSED_BYTES * 95 // 100)
    write_project(release.project, {"templates/sparse.md": "x" * (MOST_BYTES - len(dense) - 1000)})
    (release.project / "templates/dense.png").write_bytes(dense)
    release.values["monitoring"] = {"dashboards": {"enabled": True}}
    release.deploy()
    assert dense in release.kubelet.files("configmaps", "hyperframes-project-templates").values()
