"""The Compose file as Compose itself reads it, and its containers run as processes."""

import json
import os
import re
import shutil
import tempfile
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from hyperframes.protocol import names
from hyperframes.protocol.team import load_team
from hyperframes.sdk.watch import read_files
from tests.integration.deploy.host import Host, run, tool
from tests.integration.deploy.jobs import gateway_of, main_job, succeed
from tests.integration.deploy.manual import documented
from tests.projects import REPO, cli, eventually

pytestmark = pytest.mark.timeout(400)

NOT_RUN = ("tempo", "prometheus", "grafana")


def services_of(project, *overrides):
    files = [part for file in (REPO / "docker-compose.yml", *overrides) for part in ("-f", file)]
    environment = {"HYPERFRAMES_PROJECT": str(project), "HOME": str(project)}
    return json.loads(run(tool("docker-compose"), *files, "config", "--format=json", env=environment).stdout)[
        "services"
    ]


class Compose:
    def __init__(self, folder):
        self.host, self.processes, self.services = Host(folder), {}, {}

    def up(self, services):
        """Like Compose, it runs again what has ended, and leaves alone what is running."""
        self.services, done = services, set(NOT_RUN)
        while waiting := [name for name in services if name not in done]:
            name = next(name for name in waiting if done >= services[name].get("depends_on", {}).keys())
            if name not in self.processes or self.processes[name].poll() is not None:
                self.processes[name] = self._start(name)
            if services[name]["restart"] == "no":
                assert self.processes[name].wait(120) == 0, self.host.log(name).read_text()
            done.add(name)

    def local(self, name, text):
        service = self.services[name]
        mounts = [volume["target"] for volume in service["volumes"]]
        mounts += ["/volumes"] if name == "keys" else []
        mounts += [each.partition(":")[0] for each in service.get("tmpfs", ())]

        def resolve(host):
            assert service["networks"].keys() & self.services[host]["networks"].keys(), (
                f"{name} cannot reach {host}"
            )
            return host

        return self.host.localise(text, name, mounts, resolve)

    def environment(self, name):
        return {
            key: self.local(name, value) for key, value in self.services[name].get("environment", {}).items()
        }

    def run(self, name, *command):
        """As `docker compose run`. Gives the exit status."""
        return self._start(name, command).wait(120)

    def _start(self, name, command=None):
        service, root = self.services[name], self.host.folder / name
        (root / "tmp").mkdir(parents=True, exist_ok=True)
        for volume in sorted(service["volumes"], key=lambda volume: volume["target"]):
            source, target = (
                self.host.folder / "volumes" / volume["source"],
                root / volume["target"].lstrip("/"),
            )
            target.parent.mkdir(parents=True, exist_ok=True)
            if source.is_file():
                text = source.read_text()
                target.write_text(self.local(name, text) if source.suffix == ".conf" else text)
            elif not target.is_symlink():
                source.mkdir(parents=True, exist_ok=True)
                target.symlink_to(source)
        command = [self.local(name, word) for word in command or service["entrypoint"] or service["command"]]
        code = {"PYTHONPATH": service["build"]["context"]} if name != "keys" and "build" in service else {}
        cwd = self.local(name, service.get("working_dir", "")) or None
        return self.host.start(name, command, self.environment(name) | code, cwd)

    def wait_healthy(self):
        for name in self.services.keys() - NOT_RUN:
            if check := self.services[name].get("healthcheck"):
                command = [word.replace("127.0.0.1", self.host.address(name)) for word in check["test"][1:]]
                eventually(lambda command=command: self.host.start("checks", command).wait() == 0, 120)


class Collector(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.paths.add(self.path)
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def compose():
    tool("nats-server")
    # The containers' user must be able to reach it, which pytest's own folders do not allow.
    with tempfile.TemporaryDirectory() as folder, closing((made := Compose(Path(folder))).host):
        Path(folder).chmod(0o711)
        with ThreadingHTTPServer((made.host.address("tempo"), 4318), Collector) as made.collector:
            made.collector.paths = set()
            threading.Thread(target=made.collector.serve_forever).start()
            yield made
            made.collector.shutdown()


def test_each_identity_has_a_confined_container_with_only_its_own_keys(tmp_path):
    services = services_of(tmp_path)
    agents = load_team(read_files(tmp_path)).agents.keys()
    assert services.keys() == {*names.SERVICES, *agents, *NOT_RUN, "keys", "streams", "nats", "redis"}
    for name, service in services.items():
        assert (service["read_only"], service["cap_drop"]) == (True, ["ALL"])
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ()))
        assert not [
            key for key in service.get("environment", ()) if key.endswith(("PASSWORD", "SECRET", "KEY"))
        ]
        assert all(
            Path(volume["source"]).exists() for volume in service["volumes"] if volume["type"] == "bind"
        )
        if name != "keys":
            assert not service["user"].startswith("0")
            held = {volume["source"] for volume in service["volumes"] if volume["source"].endswith("keys")}
            assert held <= {"provisioner-keys" if name == "streams" else f"{name}-keys"}
    assert {name for name, service in services.items() if "state" in service.get("networks", ())} == {
        "redis",
        "engine",
        "memory",
    }


@pytest.fixture
def admin(compose, tmp_path):
    """The environment of a command line, once everything is up."""
    compose.up(services_of(tmp_path))
    compose.wait_healthy()
    host, gateway = compose.host, compose.environment("gateway")
    token = host.execute(["hyperframes", "token", "ana", "--role", "admin"], gateway)
    url = f"http://{host.address('gateway')}:8080"
    return os.environ | {"HYPERFRAMES_URL": url, "HYPERFRAMES_TOKEN": token}


def test_the_main_job_runs_and_an_agent_is_added_as_documented(compose, admin, tmp_path):
    host = compose.host
    main_job(host.folder, admin)
    eventually(lambda: compose.collector.paths == {"/v1/traces"})
    volumes = host.folder / "volumes"
    written = [
        path for name in ("router-keys", "shared", "grafana-config") for path in (volumes / name).rglob("*")
    ]
    assert {path.stat().st_uid for path in written} == {os.geteuid() or 10001}
    assert len((volumes / "grafana-config/admin.password").read_text()) == 64

    key, running = (volumes / "router-keys/signing.key").read_text(), dict(compose.processes)
    assert cli(tmp_path, "init").returncode == 0
    (tmp_path / "compose.yaml").write_text(documented("deployment.md", "yaml", "extends"))
    compose.up(services_of(tmp_path, tmp_path / "compose.yaml"))
    with gateway_of(admin) as web:
        eventually(lambda: '"quote"' in web.get("/v1/workflows").text)
    quote = succeed(
        tmp_path, admin, "run", "quote", "--input", '{"quantity": 3, "unit_price": "2"}', "--json"
    )
    assert json.loads(quote)["output"] == {"total": "6"}
    assert {name for name in running if running[name] is not compose.processes[name]} == {"keys", "streams"}
    assert (volumes / "router-keys/signing.key").read_text() == key
    assert not (volumes / "shared/project/pricing.py").exists()
    assert [v["source"] for v in compose.services["pricing-agent"]["volumes"]] == [
        "shared",
        "pricing-agent-keys",
    ]


@pytest.mark.long
def test_keys_are_rotated_and_revoked_as_documented(compose, admin, tmp_path):
    def keys_of(owner):
        return [key for key in json.loads(succeed(tmp_path, admin, "trust"))["keys"] if key["owner"] == owner]

    rotate, revoke = (
        line.removeprefix("docker compose run --rm ").split()
        for line in documented("operations.md", "sh", "deploy volumes").splitlines()
    )
    [old], process = keys_of("finance-agent"), compose.processes["finance-agent"]
    assert compose.run(*rotate, "--rotate", "finanse-agent") == compose.run(*revoke) == 2
    assert "did you mean 'finance-agent'" in compose.host.log("keys").read_text()
    assert keys_of("finance-agent") == [old]

    assert compose.run(*rotate, "--rotate", "router") == 0
    main_job(compose.host.folder, admin)
    assert (len(keys_of("finance-agent")), len(keys_of("router")), process.poll()) == (2, 2, None)

    assert compose.run(*revoke[:-1], old["key_id"]) == 0
    process.wait(60)
    compose.up(compose.services)
    main_job(compose.host.folder, admin)
    assert [key["key_id"] for key in keys_of("finance-agent") if key["revoked_at"]] == [old["key_id"]]
    succeed(tmp_path, admin, "audit")


def test_the_image_is_built_from_files_that_are_let_in():
    let_in = re.findall(r"^!(.+)", (REPO / ".dockerignore").read_text(), re.M)
    copied = re.findall(r"^COPY (?!--)(.+) \S+$", (REPO / "Dockerfile").read_text(), re.M)
    assert sorted(" ".join(copied).split()) == sorted(let_in)


@pytest.mark.long
@pytest.mark.timeout(900)
def test_the_build_stage_makes_a_working_command(tmp_path):
    dockerfile = (REPO / "Dockerfile").read_text().replace("\\\n", " ")
    for path in re.findall(r"^!(.+)", (REPO / ".dockerignore").read_text(), re.M):
        (shutil.copytree if (REPO / path).is_dir() else shutil.copy)(REPO / path, tmp_path / path)
    step = re.search(r"^RUN (.+)", dockerfile, re.M)[1].replace("/opt/hyperframes", str(tmp_path / "venv"))
    run("sh", "-c", step, cwd=tmp_path, timeout=800)
    run(tmp_path / "venv/bin/hyperframes", "demo", cwd=tmp_path)
    assert (tmp_path / "out/report.pdf").exists()
