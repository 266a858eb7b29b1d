"""A real Kubernetes API server on etcd, with nothing behind it."""

import json
import secrets
import ssl

import httpx
import trustme

from tests.integration.deploy.host import Host, free_port, run, tool
from tests.projects import REPO, eventually

CHART = REPO / "deploy" / "helm"
STRICT = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}


class Cluster:
    def __init__(self, folder):
        self.host, self.folder, self.port = Host(folder), folder, free_port()
        etcd, server, self._helm, self._kubectl = map(tool, ("etcd", "kube-apiserver", "helm", "kubectl"))
        authority, token = trustme.CA(), secrets.token_hex(16)
        self.authority = authority.cert_pem.bytes().decode()
        authority.cert_pem.write_to_path(folder / "ca.crt")
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
        authority.private_key_pem.write_to_path(folder / "accounts.key")
        (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        store, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self.host.start(
            "etcd",
            [
                *(
                    etcd,
                    "--data-dir=etcd",
                    f"--listen-client-urls={store}",
                    f"--advertise-client-urls={store}",
                ),
                *(f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"),
                f"--initial-cluster=default={peer}",
            ],
        )
        self.host.start(
            "api",
            [
                *(
                    server,
                    f"--etcd-servers={store}",
                    "--bind-address=127.0.0.1",
                    f"--secure-port={self.port}",
                ),
                *("--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--cert-dir=."),
                *("--tls-cert-file=server.pem", "--tls-private-key-file=server.pem"),
                *("--token-auth-file=tokens.csv", "--authorization-mode=RBAC"),
                *(
                    "--service-account-key-file=accounts.key",
                    "--service-account-signing-key-file=accounts.key",
                ),
                *("--service-account-issuer=test", "--service-cluster-ip-range=10.96.0.0/16"),
            ],
        )
        url = f"https://127.0.0.1:{self.port}"
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": url, "certificate-authority": "ca.crt"}}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        }
        (folder / "kubeconfig").touch(0o600)
        (folder / "kubeconfig").write_text(json.dumps(config))
        self.environment = {"KUBECONFIG": str(folder / "kubeconfig"), "HOME": str(folder)}
        self.api = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {token}"},
            verify=ssl.create_default_context(cadata=self.authority),
            timeout=60,
            trust_env=False,
        )

    def wait_ready(self):
        def ready():
            try:
                return self.api.get("/readyz").is_success
            except httpx.TransportError:
                return False

        eventually(ready, 120)

    def add_namespace(self, name):
        self.api.post(
            "/api/v1/namespaces", json={"metadata": {"name": name, "labels": STRICT}}
        ).raise_for_status()
        authority = {"metadata": {"name": "kube-root-ca.crt"}, "data": {"ca.crt": self.authority}}
        self.api.post(f"/api/v1/namespaces/{name}/configmaps", json=authority).raise_for_status()

    def helm(self, *arguments, status=0):
        return run(self._helm, *arguments, env=self.environment, status=status)

    def kubectl(self, *arguments, **options):
        return run(self._kubectl, *arguments, env=self.environment, **options)

    def close(self):
        self.api.close()
        self.host.close()
