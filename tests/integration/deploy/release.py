"""A release of the chart in a namespace of its own, driven as an operator would."""

import json
import os

from tests.integration.deploy.cluster import CHART
from tests.integration.deploy.kubelet import Kubelet
from tests.projects import cli, write_project

IMAGE = "team/agents:1"
KEYS_JOB = "hyperframes-keys"


class Release:
    def __init__(self, cluster, folder, *, only=None):
        self.cluster, self.namespace = cluster, folder.name.lower().replace("_", "-")
        self.project = write_project(folder / "project", {"agents.yaml": "agents: {}"})
        self.kubelet = Kubelet(cluster, self.namespace, folder, only=only)
        self.kubelet.code[IMAGE] = self.project
        self.folder, self.values = folder, {"keys": {"settleSeconds": 3}}

    def helm(self, verb, *arguments, status=0):
        done = self.cluster.helm(
            verb, "hyperframes", *arguments, "--namespace", self.namespace, status=status
        )
        # Helm's Kubernetes client sometimes warns of its own watch as that is closed.
        assert status or "warn" not in done.stderr.lower().replace("warning: watch ended", ""), done.stderr
        return done

    def deploy(self, *arguments, status=0):
        made = cli(self.project, "deploy", "values", "--image", IMAGE)
        assert made.returncode == 0, made.stderr
        (self.folder / "project.yaml").write_text(made.stdout)
        (self.folder / "own.json").write_text(json.dumps(self.values))
        files = ("-f", self.folder / "project.yaml", "-f", self.folder / "own.json")
        return self.helm("upgrade", CHART, "--install", *files, *arguments, status=status)

    def add_secret(self, name, files):
        secret = {"metadata": {"name": name}, "stringData": files}
        self.cluster.api.post(self.kubelet.path("secrets"), json=secret).raise_for_status()

    def key_secrets(self):
        found = self.kubelet.read("secrets").items()
        return {name: secret["data"] for name, secret in found if name.startswith("hyperframes-keys-")}

    def trusted(self, owner):
        trust = json.loads(self.kubelet.files("configmaps", "hyperframes-trust")["trust.json"])
        return [key for key in trust["keys"] if key["owner"] == owner]

    def log(self, pod):
        return self.kubelet.host.log(pod).read_text()

    def sign_in(self):
        """The environment of a command line, with a token that was made as the chart's notes say."""
        host, gateway = self.kubelet.host, self.kubelet.pods["hyperframes-gateway-0"]
        token = host.execute(["hyperframes", "token", "ana", "--role", "admin"], gateway.environment)
        url = f"http://{host.address(gateway.name)}:8080"
        return os.environ | {"HYPERFRAMES_URL": url, "HYPERFRAMES_TOKEN": token}

    def close(self):
        self.kubelet.close()
