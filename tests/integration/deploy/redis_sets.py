"""Redis under Sentinel and as a Cluster, on loopback, with the provisioner's own settings and users."""

from contextlib import suppress
from secrets import token_hex

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.integration.deploy.host import free_port, listens
from tests.projects import eventually


class RedisSet:
    def __init__(self, host, settings):
        self.host, self.password = host, token_hex(16)
        self.servers = {}
        self._settings = [
            *settings,
            f"user operator on >{self.password} ~* &* +@all",
            f"masteruser operator\nmasterauth {self.password}\nrepl-diskless-sync-delay 0",
        ]

    def client(self, port):
        return redis.Redis(
            "127.0.0.1", port, username="operator", password=self.password, retry=Retry(NoBackoff(), 0)
        )

    def start(self, lines, *arguments):
        port = free_port()
        folder = self.host.folder / f"redis-{port}"
        folder.mkdir()
        (folder / "redis.conf").write_text("\n".join(["bind 127.0.0.1", f"port {port}", *lines, ""]))
        process = self.host.start(
            folder.name, ["redis-server", folder / "redis.conf", *arguments], cwd=folder
        )
        eventually(lambda: listens("127.0.0.1", port))
        return port, process

    def add_server(self, *lines):
        port, process = self.start([*self._settings, *lines])
        self.servers[port] = process
        return port

    def primaries(self):
        return [port for port in self.servers if self.info(port)["role"] == "master"]

    def info(self, port):
        with self.client(port) as client:
            return client.info()

    def kill(self, port):
        process = self.servers.pop(port)
        process.kill()
        process.wait()

    def wait_replicated(self):
        eventually(lambda: all("online" in str(self.info(port).get("slave0")) for port in self.primaries()))

    def stored(self):
        """Every byte that the servers have on disk."""
        found = b""
        for path in self.host.folder.glob("redis-*/**/*.*"):
            with suppress(FileNotFoundError):
                found += path.read_bytes()
        return found


class Sentinels(RedisSet):
    def __init__(self, host, settings):
        super().__init__(host, settings)
        primary, self.sentinel_password = self.add_server(), token_hex(16)
        self.add_server(f"replicaof 127.0.0.1 {primary}")
        self.wait_replicated()
        watch = [
            f"requirepass {self.sentinel_password}",
            f"sentinel monitor frames 127.0.0.1 {primary} 1",
            f"sentinel auth-user frames operator\nsentinel auth-pass frames {self.password}",
            "sentinel down-after-milliseconds frames 3000",
        ]
        port, _ = self.start(watch, "--sentinel")
        # The first is one that has died.
        dead, process = self.start([], "--sentinel")
        process.kill()
        self.environment = {
            "HYPERFRAMES_REDIS_URL": f"redis+sentinel://127.0.0.1:{dead},127.0.0.1:{port}/frames",
            "HYPERFRAMES_SENTINEL_PASSWORD": self.sentinel_password,
        }


class Shards(RedisSet):
    def __init__(self, host, settings):
        super().__init__(host, settings)
        buses = [free_port() for _ in range(6)]
        ports = [
            self.add_server(f"cluster-enabled yes\ncluster-port {bus}\ncluster-node-timeout 3000")
            for bus in buses
        ]
        for port, slots in zip(ports, ((0, 5460), (5461, 10922), (10923, 16383)), strict=False):
            self._ask(port, "ADDSLOTSRANGE", *slots)
        for port in ports:
            for other, bus in zip(ports, buses, strict=True):
                self._ask(port, "MEET", "127.0.0.1", other, bus)
        for primary, replica in zip(ports[:3], ports[3:], strict=True):
            name = self._ask(primary, "MYID")
            eventually(lambda name=name, replica=replica: name in self._ask(replica, "NODES"))
            self._ask(replica, "REPLICATE", name)
        self.wait_replicated()
        eventually(lambda: all(b"cluster_state:ok" in self._ask(port, "INFO") for port in ports))
        eventually(lambda: all(self._ask(port, "NODES").count(b"slave") == 3 for port in ports))
        self.environment = {
            "HYPERFRAMES_REDIS_URL": f"redis+cluster://127.0.0.1:{ports[0]},127.0.0.1:{ports[1]}"
        }

    def _ask(self, port, *command):
        with self.client(port) as client:
            return client.execute_command("CLUSTER", *command)
