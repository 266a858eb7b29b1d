"""Stands in for the controllers and the kubelet of one namespace: what the API server holds is run as processes."""

import re
import shutil
import signal
import threading
import time
from base64 import b64decode
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from secrets import token_hex

import httpx

from tests.integration.deploy.host import Host, listens
from tests.projects import eventually

GROUPS = {"deployments": "apis/apps/v1", "statefulsets": "apis/apps/v1", "jobs": "apis/batch/v1"}
KINDS = ("deployments", "statefulsets", "jobs", "pods", "services", "secrets", "configmaps")


class _NoSuchHostError(Exception):
    """Helm has not yet made what a pod names. It is tried again at the next look."""


@dataclass
class Pod:
    name: str
    kind: str
    owner: dict
    template: dict
    process: object = None
    environment: dict = None
    starts: int = 0
    done: bool = False

    @property
    def container(self):
        [container] = self.template["spec"]["containers"]
        return container


class Kubelet:
    def __init__(self, cluster, namespace, folder, *, only=None):
        """With `only`, just the pods whose names match it are run."""
        self.cluster, self.namespace, self.host = cluster, namespace, Host(folder)
        self.pods, self.objects, self._held, self.code = {}, {}, set(), {}
        self._only, self._mounted, self._stop, self._error = only or "", {}, threading.Event(), None
        cluster.add_namespace(namespace)
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    def close(self):
        self._stop.set()
        self._thread.join()
        self.host.close()
        if self._error:
            raise self._error

    def path(self, kind):
        return f"/{GROUPS.get(kind, 'api/v1')}/namespaces/{self.namespace}/{kind}"

    def read(self, kind):
        found = self.cluster.api.get(self.path(kind), params={"labelSelector": "owner!=helm"})
        return {each["metadata"]["name"]: each for each in found.raise_for_status().json()["items"]}

    def files(self, kind, name):
        return _files(self.read(kind)[name], kind)

    def pids(self):
        return {pod.name: pod.process.pid for pod in list(self.pods.values()) if pod.kind in KINDS[:2]}

    def probe(self, pod, which):
        probe, address = pod.container[which], self.host.address(pod.name)
        ports = {port["name"]: port["containerPort"] for port in pod.container["ports"]}
        if web := probe.get("httpGet"):
            try:
                return httpx.get(
                    f"http://{address}:{ports[web['port']]}{web['path']}", trust_env=False
                ).is_success
            except httpx.TransportError:
                return False
        return listens(address, ports[probe["tcpSocket"]["port"]])

    def wait_started(self):
        """Until every pod of every workload passes its startup probe, and every Job has ended."""
        wanted = {name for name, *_ in self._wanted({kind: self.read(kind) for kind in KINDS[:4]})}

        def started(name):
            assert not self._error, self._error
            pod = self.pods.get(name)
            return pod and (self.probe(pod, "startupProbe") if pod.kind in KINDS[:2] else pod.done)

        for name in sorted(wanted):
            try:
                eventually(lambda name=name: started(name) or time.sleep(0.2), 120)
            except AssertionError as error:
                raise AssertionError(f"{name} did not start; see {self.host.log(name)}") from error

    @contextmanager
    def killed(self, name):
        """The pod's process is dead while the block lasts."""
        self._held.add(name)
        try:
            self.pods[name].process.kill()
            self.pods[name].process.wait()
            yield
        finally:
            self._held.remove(name)
        self.wait_started()

    def _run(self):
        try:
            while not self._stop.wait(0.3):
                self.objects = {kind: self.read(kind) for kind in KINDS}
                with suppress(_NoSuchHostError):
                    self._reconcile()
        except Exception as error:
            self._error = error

    def _wanted(self, objects):
        for kind in KINDS[:4]:
            for name, owner in objects[kind].items():
                template = owner if kind == "pods" else owner["spec"]["template"]
                pods = [f"{name}-{n}" for n in range(owner["spec"].get("replicas", 1))]
                for pod in pods if kind in KINDS[:2] else [name]:
                    if re.search(self._only, pod):
                        yield pod, kind, owner, template

    def _reconcile(self):
        wanted = {name: Pod(name, *rest) for name, *rest in self._wanted(self.objects)}
        for name, pod in list(self.pods.items()):
            new = wanted.get(name)
            if not new or _identity(new) != _identity(pod):
                if pod.process and pod.process.poll() is None:
                    pod.process.send_signal(signal.SIGTERM)
                else:
                    del self.pods[name]
                wanted.pop(name, None)
        for name, new in wanted.items():
            pod = self.pods.setdefault(name, new)
            if pod.done or name in self._held or not self._mount(pod):
                continue
            status = pod.process.poll() if pod.process else None
            policy = pod.template["spec"]["restartPolicy"]
            if status is not None and (policy == "Never" or (policy == "OnFailure" and status == 0)):
                self._finish(pod, succeeded=status == 0)
            elif pod.process is None or status is not None:
                self._start(pod)

    def _resolve(self, host):
        """A Service's name leads to the first pod that it selects, and POD.SERVICE to that pod."""
        *named, service = host.split(".")
        if not host.startswith("hyperframes-"):
            return None
        if service not in self.objects["services"]:
            raise _NoSuchHostError
        selector = self.objects["services"][service]["spec"]["selector"].items()
        pods = [
            name
            for name, *_, pod in self._wanted(self.objects)
            if selector <= pod["metadata"]["labels"].items()
        ]
        if found := [name for name in pods if named in ([], [name])]:
            return found[0]
        raise _NoSuchHostError

    def _local(self, pod, text):
        mounts = [mount["mountPath"] for mount in pod.container["volumeMounts"]]
        return self.host.localise(text, pod.name, mounts, self._resolve)

    def _start(self, pod):
        given = {}

        def expand(text):
            return re.sub(r"\$\((\w+)\)", lambda found: given.get(found[1], found[0]), text)

        for entry in pod.container.get("env", ()):
            source = entry.get("valueFrom", {})
            if reference := source.get("secretKeyRef"):
                files = _files(self.objects["secrets"].get(reference["name"], {}), "secrets")
                if reference["key"] in files:
                    given[entry["name"]] = files[reference["key"]].decode()
                elif not reference.get("optional"):
                    return
            else:
                given[entry["name"]] = pod.name if source else expand(entry.get("value", ""))
        pod.environment = {name: self._local(pod, value) for name, value in given.items()} | {
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT": str(self.cluster.port),
            "PYTHONPATH": str(self.code.get(pod.container["image"], "")),
        }
        command = [self._local(pod, expand(word)) for word in pod.container["command"]]
        cwd = self._local(pod, pod.container.get("workingDir", "")) or None
        pod.process, pod.starts = self.host.start(pod.name, command, pod.environment, cwd), pod.starts + 1

    def _mount(self, pod):
        """Bring the volumes up to date, by a swap of links as a kubelet does. False while one cannot be had."""
        volumes = {volume["name"]: volume for volume in pod.template["spec"]["volumes"]}
        for mount in pod.container["volumeMounts"]:
            folder = self.host.folder / pod.name / mount["mountPath"].lstrip("/")
            folder.mkdir(parents=True, exist_ok=True)
            volume = volumes.get(mount["name"], {})
            if mount["name"] == "account" and pod.process:
                continue
            files = {}
            for source in volume.get("projected", {}).get("sources", [volume]):
                if (more := self._project(pod, source)) is None:
                    return False
                files |= more
            if "nats.conf" in files:
                files["nats.conf"] = self._local(pod, files["nats.conf"].decode()).encode()
            if self._mounted.get(folder, {}) != files:
                _swap(folder, files)
                self._mounted[folder] = files
        return True

    def _project(self, pod, source):
        if "serviceAccountToken" in source:
            account = pod.template["spec"]["serviceAccountName"]
            issued = self.cluster.api.post(f"{self.path('serviceaccounts')}/{account}/token", json={})
            return {"token": issued.raise_for_status().json()["status"]["token"].encode()}
        if "downwardAPI" in source:
            return {"namespace": self.namespace.encode()}
        for field, kind in (("secret", "secrets"), ("configMap", "configmaps")):
            if reference := source.get(field):
                if not (found := self.objects[kind].get(reference.get("name") or reference["secretName"])):
                    return None
                files = _files(found, kind)
                items = reference.get("items") or [{"key": key, "path": key} for key in files]
                if not all(item["key"] in files for item in items):
                    return None
                return {item["path"]: files[item["key"]] for item in items}
        return {}

    def _finish(self, pod, *, succeeded):
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        if pod.kind == "pods":
            status = {"phase": "Succeeded" if succeeded else "Failed"}
        else:
            kinds = ("SuccessCriteriaMet", "Complete") if succeeded else ("FailureTarget", "Failed")
            status = {"startTime": now, "conditions": [{"type": kind, "status": "True"} for kind in kinds]}
            status |= {"succeeded": 1, "completionTime": now} if succeeded else {"failed": 1}
        headers = {"Content-Type": "application/merge-patch+json"}
        url = f"{self.path(pod.kind)}/{pod.name}/status"
        self.cluster.api.patch(url, json={"status": status}, headers=headers).raise_for_status()
        pod.done = True


def _identity(pod):
    return pod.owner["metadata"]["uid"], None if pod.kind == "pods" else pod.template


def _files(found, kind):
    text, encoded = ({}, found.get("data", {}))
    if kind == "configmaps":
        text, encoded = found.get("data", {}), found.get("binaryData", {})
    return {key: value.encode() for key, value in text.items()} | {
        k: b64decode(v) for k, v in encoded.items()
    }


def _swap(folder, files):
    version, link = folder / f"..{token_hex(4)}", folder / "..data"
    version.mkdir()
    for name, content in files.items():
        (version / name).parent.mkdir(parents=True, exist_ok=True)
        (version / name).write_bytes(content)
    old = link.resolve() if link.exists() else None
    (folder / "..draft").symlink_to(version.name)
    (folder / "..draft").replace(link)
    for path in version.iterdir():
        if not (folder / path.name).is_symlink():
            (folder / path.name).symlink_to(f"..data/{path.name}")
    for path in folder.iterdir():
        if not path.exists():
            path.unlink()
    if old:
        shutil.rmtree(old)
