"""What a project's local stack consists of: its ports, its servers' configuration and its processes."""

import json
import os
import random
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from hyperframes.cli import servers
from hyperframes.cli.children import Child
from hyperframes.protocol import names
from hyperframes.protocol.contracts import AgentContract, Team
from hyperframes.protocol.errors import SetupError
from hyperframes.provisioner import accounts
from hyperframes.provisioner.keystore import KeyStore, write_private
from hyperframes.sdk.settings import Settings
from hyperframes.sdk.stack import module_command

LOOPBACK = "127.0.0.1"
# Below the range that the system hands to outgoing connections, one of which could take a restarting server's port.
_PORTS = range(20_000, 32_000)
# These would point a child at somebody else's keys, data or deployment.
_NOT_INHERITED = (
    *(
        "URL",
        "TOKEN",
        "SENDER",
        "SECRETS",
        "SIGNING_KEY",
        "BUS_KEY",
        "TRUST_FILE",
        "DATA",
        "PORT",
        "GRPC_PORT",
    ),
    *("REDIS_PASSWORD", "TOKEN_SECRET", "NATS_CREDS", "NATS_CA_FILE", "NATS_CERT_FILE", "NATS_KEY_FILE"),
)


def _listen(port: int) -> socket.socket:
    return socket.create_server((LOOPBACK, port), backlog=4096)


class Plan:
    def __init__(self, settings: Settings, say: Callable[[str], None]) -> None:
        self._settings, self._state = settings, settings.state
        self._keys = KeyStore(self._state / "keys", self._state / "trust.json")
        self._nats, self._redis = (
            servers.find(kind, say, settings.environment) for kind in (servers.NATS, servers.REDIS)
        )
        saved = self._state / "ports.json"
        self._last_ports: dict[str, int] = json.loads(saved.read_bytes()) if saved.exists() else {}
        self._ports: dict[str, int] = {}
        self._logins: dict[str, str] = {}
        # The supervisor holds the gateway's socket, so requests wait through a restart instead of failing.
        self._http = self._claim("http", "PORT")
        self.url = f"http://{LOOPBACK}:{self._ports['http']}"
        self.grpc = f"{LOOPBACK}:{self.port('grpc', 'GRPC_PORT')}"
        self.nats_url = f"nats://{LOOPBACK}:{self.port('nats')}"
        self.redis_url = f"redis://{LOOPBACK}:{self.port('redis')}"
        write_private(saved, json.dumps(self._ports))
        hidden = {f"HYPERFRAMES_{name}" for name in _NOT_INHERITED}
        self.environment = {
            name: value for name, value in settings.environment.items() if name not in hidden
        } | {
            "HYPERFRAMES_NATS_URL": self.nats_url,
            "HYPERFRAMES_REDIS_URL": self.redis_url,
            "HYPERFRAMES_SERVER_DISK": str(self._state / "data"),
            "HYPERFRAMES_HOST": LOOPBACK,
            "HYPERFRAMES_OPS_PORT": "0",
        }

    def port(self, purpose: str, setting: str | None = None) -> int:
        if purpose not in self._ports:
            self._claim(purpose, setting).close()
        return self._ports[purpose]

    def _claim(self, purpose: str, setting: str | None) -> socket.socket:
        """The port that was asked for, or else the one used last time, or else any that is free."""
        if asked := setting and self._settings.get(setting):
            try:
                listener = _listen(int(asked))
            except (OSError, ValueError, OverflowError) as error:
                cause = (
                    os.strerror(error.errno) if isinstance(error, OSError) and error.errno else "not a port"
                )
                message = f"cannot listen on port {asked} ({cause}); choose another, or leave it out to get a free one"
                raise SetupError(message, code="port_busy") from error
            self._ports[purpose] = listener.getsockname()[1]
            return listener
        for port in (self._last_ports.get(purpose), *random.sample(_PORTS, 100)):
            with suppress(OSError):
                if port and port not in self._ports.values():
                    listener, self._ports[purpose] = _listen(port), port
                    return listener
        raise SetupError("found no free port on loopback; close some programs", code="port_busy")

    def configure(self, team: Team) -> bool:
        """Write keys and the servers' configuration. Says whether NATS has to reload."""
        self._logins = self._keys.enrol(team)
        jetstream = {"store_dir": str(self._state / "data" / "nats")}
        config = {
            "listen": f"{LOOPBACK}:{self._ports['nats']}",
            "max_payload": accounts.MAX_BUS_PAYLOAD,
            "jetstream": jetstream | ({"sync_interval": "always"} if self._nats.version >= (2, 10) else {}),
            "accounts": accounts.nats_accounts(self._logins, team.agents),
        }
        path, text = self._state / "nats.conf", json.dumps(config, indent=1, ensure_ascii=False)
        changed = not path.exists() or path.read_text() != text
        write_private(path, text)
        data = self._state / "data" / "redis"
        data.mkdir(parents=True, exist_ok=True)
        place = [
            f"bind {LOOPBACK}",
            f"port {self._ports['redis']}",
            f"dir {json.dumps(str(data), ensure_ascii=False)}",
        ]
        lines = [*place, *accounts.redis_settings(self._keys.redis_passwords())]
        write_private(self._state / "redis.conf", "\n".join(lines) + "\n")
        return changed

    def children(self, team: Team) -> dict[str, Child]:
        http = self._http.fileno()
        gateway = {"HYPERFRAMES_HTTP_FD": str(http), "HYPERFRAMES_GRPC_PORT": str(self._ports["grpc"])}
        children = [
            self._child(
                "nats", [self._nats.program, "-c", str(self._state / "nats.conf")], self._nats.environment
            ),
            self._child(
                "redis", [self._redis.program, str(self._state / "redis.conf")], self._redis.environment
            ),
            self._child(names.GATEWAY, module_command("serve", names.GATEWAY), gateway, (http,)),
            *(self._child(name, module_command("serve", name), {}) for name in names.CORE),
            *(
                self._agent(name, contract)
                for name, contract in team.agents.items()
                if contract.run and name in self._logins
            ),
        ]
        customised = {name for name, contract in team.agents.items() if contract.python or contract.env}
        for child in children[2:]:
            child.forkable = sys.platform == "linux" and child.name not in customised
        return {child.name: child for child in children}

    def _agent(self, name: str, contract: AgentContract) -> Child:
        python = os.path.expanduser(contract.python) if contract.python else sys.executable  # noqa: PTH111 - stays text
        environment = {key: os.path.expandvars(value) for key, value in contract.env.items()}
        # A change of `run` must restart the agent, and children are compared by command and environment.
        environment["HYPERFRAMES_RUN"] = contract.run or ""
        if contract.mcp:
            environment["HYPERFRAMES_MCP"] = contract.mcp.model_dump_json()
        return self._child(name, module_command("serve", name, python=python), environment)

    def _child(
        self, name: str, command: list[str], environment: dict[str, str], fds: tuple[int, ...] = ()
    ) -> Child:
        return Child(name, command, self.environment | environment, self._state / "logs" / f"{name}.log", fds)


def prepare_state(state: Path) -> None:
    """The folder holds keys, so it is private to the user and keeps itself out of git."""
    state.mkdir(mode=0o700, exist_ok=True)
    state.chmod(0o700)
    (state / "logs").mkdir(exist_ok=True)
    (state / ".gitignore").write_text("*\n")
