"""Reads and writes the Secrets and ConfigMaps of one namespace, as a pod's service account."""

import ssl
from base64 import b64decode, b64encode
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import httpx

from hyperframes.protocol.errors import SetupError, UnavailableError

Kind = Literal["Secret", "ConfigMap"]

_SILENCE_SECONDS = 30.0


class Namespace:
    def __init__(self, account: Path, environment: Mapping[str, str], labels: dict[str, str]) -> None:
        if not (host := environment.get("KUBERNETES_SERVICE_HOST")):
            raise SetupError("this runs in the chart's own Job; use `helm install` or `helm upgrade`")
        path = f"/api/v1/namespaces/{(account / 'namespace').read_text().strip()}/"
        self._labels = labels
        self._seen: dict[tuple[Kind, str], dict[str, Any]] = {}
        self._api = httpx.Client(
            base_url=httpx.URL(
                scheme="https", host=host, port=int(environment["KUBERNETES_SERVICE_PORT"]), path=path
            ),
            headers={"Authorization": f"Bearer {(account / 'token').read_text().strip()}"},
            verify=ssl.create_default_context(cafile=account / "ca.crt"),
            timeout=_SILENCE_SECONDS,
            trust_env=False,
        )

    def read(self, kind: Kind, name: str) -> dict[str, bytes]:
        """An object's files. One that does not exist has none."""
        found = self._ask("GET", f"{kind.lower()}s/{name}")
        self._seen[kind, name] = found
        decode = b64decode if kind == "Secret" else str.encode
        return {file: decode(text) for file, text in found.get("data", {}).items()}

    def write(self, kind: Kind, name: str, files: Mapping[str, bytes]) -> None:
        """Set the files of an object that was read. It fails if somebody else has written it since."""
        data = {file: (b64encode(raw) if kind == "Secret" else raw).decode() for file, raw in files.items()}
        seen = self._seen[kind, name]
        if data == seen.get("data", {}):
            return
        if seen:
            self._seen[kind, name] = self._ask("PUT", f"{kind.lower()}s/{name}", seen | {"data": data})
        else:
            new = {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "labels": self._labels}}
            self._seen[kind, name] = self._ask("POST", f"{kind.lower()}s", new | {"data": data})

    def _ask(self, method: str, path: str, body: object = None) -> dict[str, Any]:
        try:
            answer = self._api.request(method, path, json=body)
        except httpx.TransportError as error:
            raise UnavailableError(f"the Kubernetes API does not answer ({error}); try again") from error
        if answer.status_code == httpx.codes.NOT_FOUND and method == "GET":
            return {}
        if answer.is_error:
            raise SetupError(f"Kubernetes refused {method} {path}: {answer.text[:500]}")
        return dict(answer.json())
