"""The peers' servers, on loopback, each syncing every commit to disk."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hyperframes.cli import servers


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def process(command: list[Any], **options: Any) -> Iterator[subprocess.Popen[str]]:
    """Ends with the block, along with whatever it started."""
    with subprocess.Popen(list(map(str, command)), start_new_session=True, text=True, **options) as child:
        try:
            yield child
        finally:
            os.killpg(child.pid, signal.SIGQUIT)
            time.sleep(0.3)
            os.killpg(child.pid, signal.SIGKILL)


@contextmanager
def _server(command: Callable[[str, int], list[Any]], **options: Any) -> Iterator[int]:
    port = _free_port()
    with (
        tempfile.TemporaryDirectory() as folder,
        process(command(folder, port), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options),
    ):
        for _ in range(300):
            time.sleep(0.1)
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
        time.sleep(2)
        yield port


@contextmanager
def postgres() -> Iterator[str]:
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    user = "postgres" if os.geteuid() == 0 else None

    def command(folder: str, port: int) -> list[Any]:
        if user:
            shutil.chown(folder, user)
        subprocess.run(
            [initdb, "-D", folder, "-U", "bench", "-A", "trust"],
            user=user,
            cwd="/",
            check=True,
            capture_output=True,
        )
        tuning = [
            "shared_buffers=1GB",
            "max_connections=200",
            "max_wal_size=4GB",
            "listen_addresses=127.0.0.1",
        ]
        return [
            Path(initdb).with_name("postgres"),
            "-D",
            folder,
            "-k",
            folder,
            "-p",
            port,
            *(f"--{t}" for t in tuning),
        ]

    with _server(command, user=user, cwd="/") as port:
        yield f"postgresql://bench@127.0.0.1:{port}/postgres"


@contextmanager
def temporal() -> Iterator[str]:
    home = servers.cache_folder() / "temporal"
    if not shutil.which("temporal") and not home.exists():
        subprocess.run(
            ["micromamba", "create", "-qy", "-p", home, "-c", "conda-forge", "temporalio-cli"], check=True
        )
    program = shutil.which("temporal") or home / "bin" / "temporal"

    def command(folder: str, port: int) -> list[Any]:
        storage = [
            "--db-filename",
            f"{folder}/db",
            "--sqlite-pragma",
            "journal_mode=WAL",
            "--sqlite-pragma",
            "synchronous=FULL",
        ]
        return [program, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", port, *storage]

    with _server(command) as port:
        yield f"127.0.0.1:{port}"


@contextmanager
def redis() -> Iterator[str]:
    server = servers.find(servers.REDIS, print)

    def command(folder: str, port: int) -> list[Any]:
        durable = ["--appendonly", "yes", "--appendfsync", "always", "--save", ""]
        return [server.program, "--bind", "127.0.0.1", "--port", port, "--dir", folder, *durable]

    with _server(command, env=os.environ | server.environment) as port:
        yield f"redis://127.0.0.1:{port}"
