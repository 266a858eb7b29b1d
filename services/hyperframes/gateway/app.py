"""The HTTP application: every endpoint of every route module."""

from collections import defaultdict
from importlib import import_module
from types import ModuleType

from starlette.routing import BaseRoute, Route, Router
from starlette.types import Receive, Scope, Send

from hyperframes.gateway.endpoints import Endpoint, Resource
from hyperframes.gateway.gateway import Gateway
from hyperframes.gateway.problems import problem
from hyperframes.protocol.errors import NotFoundError

# A module's endpoints are served in this order. Then come the routes of its `mounts(gateway)`, if it has one.
ROUTE_MODULES = (
    "run_routes",
    "event_routes",
    "artifact_routes",
    "token_routes",
    "service_routes",
    "audit_routes",
    "mcp_routes",
    "dead_letter_routes",
    "console_definitions",
    "console_team",
    "console_files",
)


def all_endpoints() -> list[Endpoint]:
    return [found for module in _modules() for found in vars(module).values() if isinstance(found, Endpoint)]


def build(gateway: Gateway) -> Router:
    by_path: dict[str, list[Endpoint]] = defaultdict(list)
    for each in all_endpoints():
        by_path[each.path].append(each)
    routes: list[BaseRoute] = [Route(path, Resource(gateway, found)) for path, found in by_path.items()]
    routes += [
        route for module in _modules() if hasattr(module, "mounts") for route in module.mounts(gateway)
    ]
    return Router(routes, redirect_slashes=False, default=_no_such_path)


def _modules() -> list[ModuleType]:
    return [import_module(f"hyperframes.gateway.{name}") for name in ROUTE_MODULES]


async def _no_such_path(scope: Scope, receive: Receive, send: Send) -> None:
    await problem(NotFoundError("there is no such path; /openapi.json lists them"))(scope, receive, send)
