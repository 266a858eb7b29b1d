"""The connection to Redis, for the two services that have a login. HYPERFRAMES_REDIS_URL says which kind:

redis://host:6379                              one server
redis+sentinel://one:26379,two:26379/primary   the primary that these Sentinels know by that name
redis+cluster://one:6379,two:6379              a Cluster

`rediss` in place of `redis` turns on TLS. Options such as `?ssl_ca_certs=FILE` are redis-py's.
"""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, cast
from urllib.parse import urlsplit

from redis.asyncio import BlockingConnectionPool, Redis, RedisCluster
from redis.asyncio.cluster import ClusterNode
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.asyncio.sentinel import Sentinel, SentinelConnectionPool
from redis.backoff import NoBackoff
from redis.exceptions import RedisClusterException, RedisError

from hyperframes.protocol.errors import SetupError
from hyperframes.sdk.settings import REDIS_PASSWORD, Settings

OUTAGE = (RedisError, RedisClusterException, OSError)
SENTINEL_PASSWORD = "sentinel.password"

_DEFAULT_PORTS = {"": 6379, "sentinel": 26379, "cluster": 6379}
_SENTINEL_SECONDS = 1.0
# A Cluster's pools refuse instead of waiting, so each must have room for every call that a node serves at once.
_MOST_CLUSTER_CONNECTIONS = 4096


class _WaitingSentinelPool(SentinelConnectionPool, BlockingConnectionPool):  # type: ignore[misc]  # Only one is annotated.
    """Waits for a free connection, as the pool of a single server does."""


def connect(settings: Settings) -> Redis:
    """A client that repeats no command by itself: the engine has to hear of every outage."""
    kind, places, name, options = _parse(settings)
    once = Retry(NoBackoff(), 0)
    if kind == "cluster":
        nodes = [ClusterNode(*place) for place in places]
        cluster = RedisCluster(
            startup_nodes=nodes, retry=once, max_connections=_MOST_CLUSTER_CONNECTIONS, **options
        )
        # It has the same commands, and every script and command of ours keeps to one hash tag.
        return cast(Redis, cluster)
    if kind == "sentinel":
        asking = {option: value for option, value in options.items() if option.startswith("ssl")} | {
            "password": settings.find_secret(SENTINEL_PASSWORD),
            "socket_timeout": _SENTINEL_SECONDS,
            "socket_connect_timeout": _SENTINEL_SECONDS,
            "retry": once,
        }
        sentinels = Sentinel(places, sentinel_kwargs=asking)
        pool = _WaitingSentinelPool(name, sentinels, **options)  # type: ignore[no-untyped-call]  # It has no annotations.
        return Redis(connection_pool=pool)
    login = {"username": options["username"], "password": options["password"]}
    return Redis(connection_pool=BlockingConnectionPool.from_url(settings.redis_url, **login))


@asynccontextmanager
async def primaries(redis: Redis, settings: Settings) -> AsyncIterator[list[Redis]]:
    """A client for each server that takes writes."""
    client: object = redis
    if not isinstance(client, RedisCluster):
        yield [redis]
        return
    await client.initialize()
    async with AsyncExitStack() as opened:
        yield [
            await opened.enter_async_context(one_server(settings, node.host, int(node.port)))
            for node in client.get_primaries()
        ]


def one_server(settings: Settings, host: str, port: int) -> Redis:
    """A client for one member of the set, with the same login and TLS."""
    return Redis(host=host, port=port, retry=Retry(NoBackoff(), 0), **_parse(settings)[3])


def _parse(settings: Settings) -> tuple[str, list[tuple[str, int]], str, dict[str, Any]]:
    try:
        scheme, _, rest = settings.redis_url.partition("://")
        plain, _, kind = scheme.partition("+")
        url = urlsplit(f"//{rest}")
        login, at, hosts = url.netloc.rpartition("@")
        addresses = [urlsplit(f"//{host.strip()}") for host in hosts.split(",")]
        places = [(address.hostname or "", address.port or _DEFAULT_PORTS[kind]) for address in addresses]
        name = url.path.strip("/")
        given = dict(parse_url(f"{plain}://{login}{at}?{url.query}"))
        if kind not in _DEFAULT_PORTS or (kind == "sentinel" and not name) or (not kind and len(places) > 1):
            raise ValueError(kind)
    except ValueError, KeyError:
        raise SetupError(
            "HYPERFRAMES_REDIS_URL is not understood; write redis://HOST:PORT, "
            "redis+sentinel://HOST:PORT,HOST:PORT/PRIMARY or redis+cluster://HOST:PORT,HOST:PORT"
        ) from None
    options = {"username": settings.name, "password": settings.find_secret(REDIS_PASSWORD), **given}
    if options.pop("connection_class", None):
        options["ssl"] = True
    return kind, places, name, options
