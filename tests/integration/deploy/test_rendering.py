"""What the chart renders, as parsed objects."""

import json

import pytest
import yaml

from hyperframes.cli.deploy_values import as_yaml
from hyperframes.protocol.team import load_team
from hyperframes.sdk.watch import read_files
from tests.integration.deploy.cluster import CHART
from tests.integration.deploy.host import run, tool

AGENTS = "agents: {pricing_agent: {run: 'pricing:agent'}}"
DATABASE = {"to": [{"ipBlock": {"cidr": "10.1.2.3/32"}}], "ports": [{"port": 5432}]}
OWN = {
    "project": {"files": {"agents.yaml": AGENTS}},
    "agents": {
        "pricing_agent": {
            "image": "team/pricing:1",
            "serviceAccountName": "pricing",
            "env": {
                "A_URL": "x:$(TOKEN)",
                "LIMIT": 5000000,
                "TOKEN": {"secretKeyRef": {"name": "s", "key": "k"}},
            },
            "egress": [DATABASE],
        }
    },
}


def template(values, status=0):
    command = tool("helm"), "template", "hyperframes", CHART, "--namespace=frames", "-f", "-"
    return run(*command, input=as_yaml(values), status=status)


def render(values):
    objects = [each for each in yaml.load_all(template(values).stdout, yaml.CSafeLoader) if each]
    found = {(each["kind"], each["metadata"]["name"].removeprefix("hyperframes-")): each for each in objects}
    assert len(found) == len(objects)
    return found


def pods_of(objects):
    kinds = ("Deployment", "StatefulSet", "Job")
    found = {name: each["spec"]["template"] for (kind, name), each in objects.items() if kind in kinds}
    return found | {name: each for (kind, name), each in objects.items() if kind == "Pod"}


def env_of(pod):
    return {
        each["name"]: each.get("value", each.get("valueFrom")) for each in pod["spec"]["containers"][0]["env"]
    }


@pytest.fixture(scope="module")
def objects():
    return render(OWN | {"tracing": {"endpoint": "http://tempo.monitoring:4318"}})


@pytest.fixture(scope="module")
def pricing(objects):
    [name] = [name for name in pods_of(objects) if name.startswith("pricing")]
    return name


def test_rendering_twice_gives_the_same_bytes_and_no_secret(objects):
    assert template(OWN).stdout == template(OWN).stdout
    assert "Secret" not in {kind for kind, _ in objects}
    run(tool("helm"), "lint", "--strict", CHART)


def test_every_built_in_agent_has_an_entry(tmp_path):
    assert (
        yaml.safe_load((CHART / "values.yaml").read_text())["agents"].keys()
        == load_team(read_files(tmp_path)).agents.keys()
    )


def test_an_agent_is_one_entry(objects, pricing):
    pod = pods_of(objects)[pricing]
    [container], env = pod["spec"]["containers"], env_of(pod)
    assert (container["image"], pod["spec"]["serviceAccountName"]) == ("team/pricing:1", "pricing")
    assert container["command"] == ["hyperframes", "serve", "pricing_agent"]
    assert env["LIMIT"] == "5000000"
    assert list(env).index("TOKEN") < list(env).index("A_URL")


def test_a_change_of_team_or_definitions_changes_no_other_pod():
    files = {
        "agents.yaml": AGENTS,
        "rules/new.yaml": "[]",
        "workflows/new.yaml": "id: new",
        "channels.yaml": "{}",
    }
    before, after = pods_of(render({})), pods_of(render(OWN | {"project": {"files": files}}))
    assert all(after[name] == pod for name, pod in before.items() if not name.startswith("streams"))


def test_each_pod_is_confined_and_mounts_only_its_own_keys(objects):
    for name, pod in pods_of(objects).items():
        [container] = pod["spec"]["containers"]
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert container["resources"]["limits"]["memory"]
        assert not pod["spec"]["automountServiceAccountToken"]
        volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
        if ("Deployment", name) in objects:
            assert volumes["scratch"]["emptyDir"]["medium"] == "Memory"
            assert [v["secret"]["secretName"] for v in volumes.values() if "secret" in v] == [
                f"hyperframes-keys-{name}"
            ]
            assert (
                len(
                    {
                        container[f"{probe}Probe"]["httpGet"]["path"]
                        for probe in ("startup", "readiness", "liveness")
                    }
                )
                == 3
            )
            assert ("PodDisruptionBudget", name) in objects


def test_the_policies_let_each_pod_reach_just_what_it_needs(objects, pricing):
    pods = {name: pod for name, pod in pods_of(objects).items() if name != "keys"}
    policies = [each["spec"] for (kind, _), each in objects.items() if kind == "NetworkPolicy"]

    def selects(selector, name):
        return selector["matchLabels"].items() <= pods[name]["metadata"]["labels"].items()

    def allows(name, direction, field, other, port):
        [policy] = [policy for policy in policies if selects(policy["podSelector"], name)]
        assert policy["policyTypes"] == ["Ingress", "Egress"]
        rules = [rule for rule in policy[direction] if port in [each["port"] for each in rule["ports"]]]
        peers = [peer for rule in rules for peer in rule.get(field, [None])]
        return any(
            peer is None or ("podSelector" in peer and selects(peer["podSelector"], other)) for peer in peers
        )

    reached = {
        (source, target, port["containerPort"])
        for source in pods
        for target, pod in pods.items()
        for port in pod["spec"]["containers"][0].get("ports", ())
        if allows(source, "egress", "to", target, port["containerPort"])
        and allows(target, "ingress", "from", source, port["containerPort"])
    }
    on_the_bus = {(name, "nats", 4222) for name in pods.keys() - {"nats", "redis", "test"}}
    others = {
        ("engine", "redis", 6379),
        ("memory", "redis", 6379),
        ("nats", "nats", 6222),
        ("test", "gateway", 8080),
    }
    assert reached == on_the_bus | others

    def ports_out(name):
        return {
            port["port"]
            for rule in objects["NetworkPolicy", name]["spec"]["egress"]
            for port in rule["ports"]
        }

    assert ports_out("report-agent") == ports_out("finance-agent") == {53, 4222}
    assert ports_out(pricing) == {53, 4222, 5432}
    assert ports_out("competitive-agent") == {53, 4222, 80, 443}
    assert ports_out("router") == {53, 4222, 4318}
    assert ports_out("engine") == {53, 4222, 4318, 6379}
    traced = {name for name in pods if "OTEL_EXPORTER_OTLP_ENDPOINT" in json.dumps(pods[name])}
    assert traced == {"router", "engine"}


def test_the_optional_parts():
    found = render(
        {
            "agents": {
                "report-agent": {"autoscaling": {"enabled": True}},
                "llm-agent": None,
                "finance-agent": {"replicas": 0},
            },
            "services": {"engine": {"autoscaling": {"enabled": True}}},
            "gateway": {"publishing": False},
            "monitoring": {"serviceMonitor": {"enabled": True}, "labels": {"release": "watch"}},
        }
    )
    assert ("Deployment", "llm-agent") not in found
    assert found["Deployment", "finance-agent"]["spec"]["replicas"] == 0
    assert "replicas" not in found["Deployment", "report-agent"]["spec"]
    triggers = [each["metadata"] for each in found["ScaledObject", "report-agent"]["spec"]["triggers"]]
    assert [(each["stream"], each["consumer"], each["lagThreshold"]) for each in triggers] == [
        (f"HF_LEDGER_{n}", "report-agent", "25") for n in range(4)
    ]
    scaled = found["ScaledObject", "engine"]["spec"]
    assert (scaled["minReplicaCount"], scaled["maxReplicaCount"]) == (2, 4)
    assert env_of(pods_of(found)["gateway"])["HYPERFRAMES_PUBLISHING"] == "off"
    monitor = found["ServiceMonitor", "monitoring"]
    assert monitor["metadata"]["labels"]["release"] == "watch"
    assert (
        monitor["spec"]["selector"]["matchLabels"].items()
        <= found["Service", "metrics"]["metadata"]["labels"].items()
    )


@pytest.mark.parametrize(("size", "limit"), [("10Gi", 9 * 2**30), ("1.5T", 1_350_000_000_000)])
def test_nats_may_fill_nine_tenths_of_its_volume(size, limit):
    config = render({"nats": {"storage": {"size": size}}})["ConfigMap", "nats"]["data"]["nats.conf"]
    assert f"max_file_store: {limit}}}\n" in config


def test_the_alerts_and_dashboards_arrive_whole():
    found = render({"monitoring": {"alerts": {"enabled": True}, "dashboards": {"enabled": True}}})
    assert found["PrometheusRule", "monitoring"]["spec"] == yaml.safe_load(
        (CHART / "files/alerts.yaml").read_text()
    )
    dashboards = found["ConfigMap", "monitoring"]
    assert dashboards["metadata"]["labels"]["grafana_dashboard"] == "1"
    assert dashboards["data"]
    assert {name: json.loads(text) for name, text in dashboards["data"].items()} == {
        path.name: json.loads(path.read_text()) for path in CHART.glob("files/dashboards/*.json")
    }


def test_a_file_stays_text():
    text = '{{ .Release.Name }} <b> & "x"\r\n\t发票 \U0001f4c8 \u2028 \n\n'
    assert render({"project": {"files": {"rules/a.yaml": text}}})["ConfigMap", "project-rules"]["data"] == {
        "a.yaml": text
    }


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"agents": {"finance-agent": {"replica": 2}}}, "replica"),
        ({"agents": {"router": {}}}, "router"),
        ({"nats": {"replicas": 2}}, "replicas"),
        ({"project": {"files": {"rules/../x": ""}}}, "rules/../x"),
        ({"project": {"files": {"agents.yaml": "a: ["}}}, "hyperframes check"),
        (OWN | {"agents": {"pricing_agent": {}}}, "set agents.pricing_agent.image"),
        ({"redis": {"external": {"url": "redis://me:secret@host"}}}, "url"),
        ({"redis": {"external": {"url": "redis://host"}}}, "redis.external.egress"),
        ({"nats": {"external": {"tlsSecret": "ours"}}}, "set nats.external.url"),
        ({"ingress": {"enabled": True}}, "ingress.host"),
    ],
)
def test_wrong_values_are_refused_by_name(values, words):
    assert words in template(values, status=1).stderr
