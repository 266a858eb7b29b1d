"""A stack whose data is on a small file system of its own, which the test fills."""

import asyncio
import shutil
import subprocess
from contextlib import suppress

import pytest

from hyperframes.protocol.errors import UnavailableError
from hyperframes.sdk import Client
from hyperframes.sdk.stack import Stack, copy_project
from tests.chaos.site import HERE
from tests.projects import cli, newer_nats


@pytest.fixture
def disk(tmp_path):
    folder = copy_project(HERE / "project", tmp_path) / ".hyperframes" / "data"
    folder.mkdir(parents=True)
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256m", "tmpfs", folder]).returncode:
        pytest.skip("this user may not mount a file system")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def fill(path, megabytes_left):
    with suppress(OSError), path.open("wb", buffering=0) as ballast:
        while shutil.disk_usage(path).free >= megabytes_left << 20:
            ballast.write(bytes(1 << 20))


async def start(client, workflow, n):
    return (await client.start(workflow, {"n": n}, idempotency_key=f"{workflow} {n}")).run_id


@pytest.mark.long
@pytest.mark.timeout(400)
@pytest.mark.parametrize(("nats", "megabytes_left"), [(dict, 8), (newer_nats, 0)])
async def test_a_full_disk_refuses_new_work_and_loses_none(disk, tmp_path, nats, megabytes_left):
    with Stack(tmp_path, nats()):
        async with Client.connect(project=tmp_path) as client:
            waiting = await start(client, "listen", 0)
            accepted = {n: await start(client, "chain", n) for n in range(20)}
            await asyncio.to_thread(fill, disk / "ballast", megabytes_left)
            with pytest.raises(UnavailableError) as refusal:
                for n in range(20, 2000):
                    accepted[n] = (await client.start("chain", {"n": n})).run_id
            assert refusal.value.code == "ledger_full"
            with pytest.raises(UnavailableError, match="make room"):
                await client.upload(b"a file")
            await asyncio.sleep(5)

            (disk / "ballast").unlink()
            for n, run_id in accepted.items():
                assert (await client.wait(run_id, timeout=90)).output == {"n": n + 3}
            for n in (1, 2):
                await client.signal(waiting, "count", {"n": n})
            assert (await client.wait(waiting, timeout=60)).output == {"n": 2, "second": 2}
            assert (await client.run("chain", {"n": 7}, timeout=60)).output == {"n": 10}
        audit = cli(tmp_path, "audit")
        assert audit.returncode == 0, audit.stdout + audit.stderr
