"""A real Prometheus with Compose's settings and rules, which scrapes a local stack."""

import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress

import httpx
import pytest
import yaml

from tests.integration.observability.grafana import ALERTS, COMPOSE_SETTINGS
from tests.projects import eventually

needs_prometheus = pytest.mark.skipif(not shutil.which("promtool"), reason="Prometheus is not installed")


class Prometheus:
    def __init__(self, http):
        self._http = http

    def get(self, path, **parameters):
        answer = self._http.get(f"/api/v1/{path}", params=parameters)
        assert answer.is_success, answer.text
        return answer.json()["data"]

    def values(self, query, *by):
        """The result's numbers, by the values of these labels."""
        found = self.get("query", query=query)["result"]
        return {
            " ".join(each["metric"].get(label, "") for label in by): float(each["value"][1]) for each in found
        }

    def is_ready(self):
        with suppress(httpx.TransportError):
            return self._http.get("/-/ready").is_success
        return False


@contextmanager
def scraping(stack, folder):
    settings = yaml.safe_load((COMPOSE_SETTINGS / "prometheus.yaml").read_text())
    settings["global"] = {"scrape_interval": "2s", "evaluation_interval": "1s"}
    (job,) = settings["scrape_configs"]
    del job["dns_sd_configs"]
    job["file_sd_configs"] = [{"files": [str(stack.settings.state / "scrape-targets.json")]}]
    (folder / "prometheus.yaml").write_text(yaml.safe_dump(settings))
    shutil.copy(ALERTS, folder)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    flags = ["--config.file=prometheus.yaml", "--storage.tsdb.path=data", "--enable-feature=exemplar-storage"]
    with (
        (folder / "log").open("wb") as log,
        subprocess.Popen(
            ["prometheus", *flags, f"--web.listen-address={address}"], cwd=folder, stderr=log
        ) as server,
        httpx.Client(base_url=f"http://{address}", trust_env=False, timeout=30) as http,
    ):
        try:
            prometheus = Prometheus(http)
            eventually(prometheus.is_ready, 60)
            yield prometheus
        finally:
            server.kill()
