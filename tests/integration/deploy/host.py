"""Runs a container's own command, environment and files as a local process.

Three things are changed, as text: a mount's path moves under the container's folder, 0.0.0.0 becomes the
container's own loopback address, and so does each host name. Images, users and network rules play no part.
"""

import os
import random
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from hyperframes.cli import servers

TOOLS = servers.cache_folder() / "tools" / "bin"


def tool(name):
    if found := shutil.which(name, path=f"{TOOLS}{os.pathsep}{os.environ['PATH']}"):
        return found
    pytest.skip(f"{name} is missing; scripts/install-deploy-tools.sh gets it where it can be had")


def run(*command, status=0, timeout=170, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=timeout, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def listens(address, port):
    with socket.socket() as probe:
        return probe.connect_ex((address, port)) == 0


class Host:
    """Owns a block of loopback addresses, and every process that it started."""

    def __init__(self, folder):
        if sys.platform != "linux":
            pytest.skip("only Linux has a whole block of loopback addresses")
        self.folder = folder
        self._block = "127.{}.{}".format(*random.SystemRandom().sample(range(10, 250), 2))
        self._addresses = {}
        self._processes = []
        redis = servers.find(servers.REDIS, print)
        programs = [Path(sys.executable).parent, TOOLS, Path(redis.program).parent, os.environ["PATH"]]
        self._image = {"PATH": os.pathsep.join(map(str, programs)), "HOME": str(folder), **redis.environment}

    def address(self, name):
        return self._addresses.setdefault(name, f"{self._block}.{len(self._addresses) + 1}")

    def localise(self, text, name, mounts, resolve):
        """`resolve` gives the container that a host name leads to, or None."""
        paths = "|".join(map(re.escape, mounts)) or "$^"
        text = re.sub(
            rf"(?<![\w/.:-])({paths})(?![\w.-])", lambda found: f"{self.folder / name}{found[1]}", text
        )
        text = text.replace("0.0.0.0", self.address(name))

        def host(found):
            return self.address(target) if (target := resolve(found[0])) else found[0]

        return re.sub(r"(?<=[/@\"])[a-z][a-z0-9.-]*(?=:\d)", host, text)

    def start(self, name, command, environment=None, cwd=None):
        with self.log(name).open("ab") as log:
            process = subprocess.Popen(
                list(map(str, command)),
                env=self._image | (environment or {}),
                cwd=cwd or self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._processes.append(process)
        return process

    def execute(self, command, environment, status=0):
        return run(*command, env=self._image | environment, cwd=self.folder, status=status).stdout.strip()

    def log(self, name):
        return self.folder / f"{name}.log"

    def close(self):
        for process in self._processes:
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            process.wait()
