"""A deployment on loopback: three NATS servers, Redis, and two replicas of each service and of the agent.

Every second replica reaches the servers through a relay, so that its connections can be cut.
"""

import asyncio
import json
import signal
import sys
import time
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import httpx
import nats.errors
from nats.js.errors import APIError

from hyperframes.cli.children import Child
from hyperframes.cli.plan import Plan, prepare_state
from hyperframes.protocol import names, tokens
from hyperframes.protocol.project import load_project
from hyperframes.provisioner import streams
from hyperframes.sdk.node import Node
from hyperframes.sdk.settings import TOKEN_SECRET, Settings
from hyperframes.sdk.stack import copy_project, module_command
from hyperframes.sdk.watch import read_files

HERE = Path(__file__).parent
AGENT = "tally"
REPLICATED = (*names.SERVICES, AGENT)


class Site:
    def __init__(self, folder, environment):
        self.project = copy_project(HERE / "project", folder)
        settings = Settings.of(names.PROVISIONER, folder)
        settings = Settings(settings.name, {**settings.environment, **environment})
        prepare_state(settings.state)
        self._plan, self._state = Plan(settings, print), settings.state
        team = load_project(read_files(folder))
        self._plan.configure(team)
        self._single = self._plan.children(team)
        self.children = {"redis": self._single["redis"]}
        self.nats_url = self._urls("nats")
        self.gateways = [f"http://127.0.0.1:{self._plan.port(f'http {copy}')}" for copy in (1, 2)]
        for number in range(3):
            self._add_server(number)
        for name in REPLICATED:
            for copy in (1, 2):
                self._add_replica(name, copy)
        ports = [f"{self._plan.port(f'to {p}')}:{self._plan.port(p)}" for p in ("redis", *self._servers())]
        self._add("relay", [sys.executable, "-P", str(HERE / "relay.py"), *ports], {})

    def _servers(self):
        return [f"nats {number}" for number in range(3)]

    def _urls(self, purpose):
        return ",".join(f"nats://127.0.0.1:{self._plan.port(f'{purpose} {n}')}" for n in range(3))

    def _add(self, name, command, environment):
        log = self._state / "logs" / f"{name}.log"
        self.children[name] = Child(name, command, self._plan.environment | environment, log)

    def _add_server(self, number):
        config = json.loads((self._state / "nats.conf").read_text())
        config["server_name"] = f"n{number}"
        config["listen"] = f"127.0.0.1:{self._plan.port(f'nats {number}')}"
        config["jetstream"]["store_dir"] += str(number)
        config["cluster"] = {
            "name": "chaos",
            "listen": f"127.0.0.1:{self._plan.port(f'route {number}')}",
            "routes": self._urls("route").split(","),
            "no_advertise": True,
        }
        (path := self._state / f"nats{number}.conf").write_text(json.dumps(config, indent=1))
        single = self._single["nats"]
        self._add(f"nats {number}", [single.command[0], "-c", str(path)], single.environment)

    def _add_replica(self, name, copy):
        way, port = "to " if copy == 2 else "", self._plan.port
        environment = {
            "NATS_URL": self._urls(f"{way}nats"),
            "REDIS_URL": f"redis://127.0.0.1:{port(f'{way}redis')}",
            "OPS_PORT": port(f"ops {name} {copy}"),
            "PORT": port(f"http {copy}"),
            "GRPC_PORT": port(f"grpc {copy}"),
        }
        given = {f"HYPERFRAMES_{key}": str(value) for key, value in environment.items()}
        self._add(f"{name} {copy}", module_command("serve", name), given)

    def settings(self, name):
        return Settings(name, self._plan.environment | {"HYPERFRAMES_NATS_URL": self.nats_url})

    def token(self, user, *roles):
        secret = self.settings(names.GATEWAY).secret(TOKEN_SECRET)
        return tokens.issue(secret, tokens.NewToken(user, roles), now_seconds=int(time.time())).token

    def signal(self, name, number):
        if process := self.children[name].process:
            process.send_signal(number)

    async def tend(self):
        """Start whatever is not running, as a container runtime would."""
        while True:
            for child in self.children.values():
                if child.reap() is not None:
                    child.start_at = time.monotonic() + 1
                if child.process is None and time.monotonic() >= child.start_at:
                    child.start()
            await asyncio.sleep(0.05)

    async def provision(self):
        node = await Node.connect(self.settings(names.PROVISIONER), patience=60)
        while True:
            with suppress(APIError, nats.errors.Error, TimeoutError):
                await streams.provision(node.js, [AGENT], replicas=3)
                return await node.close()
            await asyncio.sleep(0.5)

    async def ready(self, *replicas):
        async with httpx.AsyncClient(trust_env=False) as http:
            for replica in replicas or [f"{name} {copy}" for name in REPLICATED for copy in (1, 2)]:
                while True:
                    with suppress(httpx.TransportError):
                        url = f"http://127.0.0.1:{self._plan.port(f'ops {replica}')}/readyz"
                        if (await http.get(url)).is_success:
                            break
                    await asyncio.sleep(0.2)


@asynccontextmanager
async def running_site(folder, environment):
    site = Site(folder, environment)
    tending = asyncio.create_task(site.tend())
    try:
        async with asyncio.timeout(170):
            await site.provision()
            await site.ready()
        yield site
    finally:
        tending.cancel()
        for name, child in site.children.items():
            site.signal(name, signal.SIGKILL)
            if child.process:
                child.process.wait()
