"""The console's page and its files. They hold no data, so they need no token."""

import gzip
import mimetypes
from functools import cache
from html import escape
from pathlib import Path
from secrets import token_urlsafe
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Route

from hyperframes.gateway.gateway import Gateway
from hyperframes.gateway.problems import problem
from hyperframes.protocol import wire
from hyperframes.protocol.errors import NotFoundError

_STATIC = Path(__file__).parent / "static"
# The nonce is for the theme's and the editor's style elements. Blobs are previews of PDF files and images.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'nonce-{nonce}'; img-src 'self' blob: data:; "
    "connect-src 'self'{issuer}; frame-src blob:; object-src blob:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'"
)


def mounts(gateway: Gateway) -> list[BaseRoute]:
    @cache
    def compressed(path: Path) -> bytes:
        return gzip.compress(path.read_bytes(), 6)

    async def page(_: Request) -> Response:
        nonce, oidc = token_urlsafe(16), await _oidc(gateway)
        html = (_STATIC / "index.html").read_text(encoding="utf-8")
        html = html.replace("{nonce}", nonce).replace("{oidc}", escape(wire.to_json(oidc).decode()))
        issuer = urlsplit(oidc["token_endpoint"]) if oidc else None
        origin = f" {issuer.scheme}://{issuer.netloc}" if issuer else ""
        headers = {
            "Content-Security-Policy": _POLICY.format(nonce=nonce, issuer=origin),
            "Cache-Control": "no-store",
            "Referrer-Policy": "no-referrer",
            "Cross-Origin-Opener-Policy": "same-origin",
            "X-Content-Type-Options": "nosniff",
        }
        return HTMLResponse(html, headers=headers)

    async def asset(request: Request) -> Response:
        path = next((p for p in _STATIC.glob("assets/*") if p.name == request.path_params["name"]), None)
        if path is None:
            return problem(NotFoundError("the console has no such file; reload the page"))
        # A file's name holds the hash of its content.
        headers = {
            "Cache-Control": "public, max-age=31536000, immutable",
            "Vary": "Accept-Encoding",
            "X-Content-Type-Options": "nosniff",
        }
        media_type = mimetypes.guess_type(path.name)[0]
        if "gzip" in request.headers.get("accept-encoding", ""):
            return Response(compressed(path), 200, headers | {"Content-Encoding": "gzip"}, media_type)
        return Response(path.read_bytes(), 200, headers, media_type)

    return [Route("/", page), Route("/assets/{name}", asset)]


async def _oidc(gateway: Gateway) -> dict[str, str] | None:
    """What a browser needs for the code flow, if the console is registered with an issuer that answers."""
    settings, issuer = gateway.node.settings, gateway.sign_in.issuer
    if not issuer or not (client_id := settings.get("OIDC_CLIENT_ID")):
        return None
    if not issuer.discovery:
        await issuer.refresh()
    endpoints = {
        name: str(issuer.discovery.get(name)) for name in ("authorization_endpoint", "token_endpoint")
    }
    if not all(
        url.startswith(("https://", f"{urlsplit(issuer.url).scheme}://")) for url in endpoints.values()
    ):
        return None
    return endpoints | {
        "client_id": client_id,
        "audience": settings.get("OIDC_AUDIENCE") or "",
        "scope": settings.get("OIDC_SCOPE") or "openid profile email",
    }
