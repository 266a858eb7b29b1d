"""`hyperframes deploy`: values for the chart, and what the chart's and Compose's own jobs run."""

import os
import tempfile
import time
from pathlib import Path
from typing import Annotated

import typer

from hyperframes.cli.display import Json, plain, print_json, say
from hyperframes.protocol import names
from hyperframes.protocol.errors import SetupError, UnavailableError
from hyperframes.sdk.settings import TOKEN_SECRET, Settings

_JOBS = "Run by the chart and by Compose"
_PATIENCE_SECONDS = 600
_TEST_TOKEN_SECONDS = 900

deploy = typer.Typer(help="Deploy with Helm or Compose.", no_args_is_help=True)


@deploy.command()
def values(
    folder: Annotated[
        Path | None, typer.Argument(exists=True, file_okay=False, help="The project. By default this folder.")
    ] = None,
    image: Annotated[str | None, typer.Option(help="The image that holds your own agents' code.")] = None,
    as_json: Json = False,
) -> None:
    """Print this project as values for the Helm chart. They hold no secret."""
    from hyperframes.cli.deploy_values import as_yaml, values_of

    found = values_of(Settings.of(names.LOCAL, folder).project, image)
    for name, entry in found["agents"].items():
        wanted = [value["secretKeyRef"] for value in entry.get("env", {}).values() if isinstance(value, dict)]
        if wanted:
            say(
                plain(
                    f"{name} needs the Secret {wanted[0]['name']}, with {', '.join(w['key'] for w in wanted)}."
                )
            )
    return print_json(found) if as_json else print(as_yaml(found), end="")


@deploy.command(rich_help_panel=_JOBS)
def volumes(
    folder: Annotated[Path, typer.Argument(help="Where the volumes are mounted.")],
    owner: Annotated[int, typer.Option(help="The user id of the other containers.")] = 10001,
    rotate: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Give this identity a new signing key.")
    ] = None,
    revoke: Annotated[
        list[str] | None, typer.Option(metavar="KEY_ID", help="Refuse this key, and cut its bus login.")
    ] = None,
) -> None:
    """Make missing keys, and put them, the project and the servers' configuration in Compose's volumes."""
    from hyperframes.provisioner.volumes import fill

    fill(folder, Settings.of(names.PROVISIONER).project, owner, rotate=rotate or (), revoke=revoke or ())
    say("The keys and the project are in place.")


@deploy.command(rich_help_panel=_JOBS)
def secrets(
    order: Annotated[Path, typer.Argument(help="What the chart asks for, as JSON.")],
    account: Annotated[Path, typer.Option(help="The folder with the service account's token.")],
) -> None:
    """Make, rotate and revoke the keys in a Helm release's Secrets."""
    import msgspec

    from hyperframes.protocol.team import load_team
    from hyperframes.provisioner.kubernetes import Namespace
    from hyperframes.provisioner.release import Order, Release
    from hyperframes.sdk.watch import read_files

    try:
        wanted = msgspec.json.decode(order.read_bytes(), type=Order)
    except msgspec.DecodeError as error:
        raise SetupError(
            f"{order} is not understood ({error}); use the chart of this image's version"
        ) from None
    team = load_team(read_files(Settings.of(names.PROVISIONER).project))
    with tempfile.TemporaryDirectory() as work:
        Release(wanted, team, Namespace(account, os.environ, wanted.labels), Path(work), say).provide()


@deploy.command(rich_help_panel=_JOBS)
def streams(
    partitions: Annotated[int, typer.Option(min=1, max=256, help="Fixed at the first start.")] = 4,
    replicas: Annotated[int, typer.Option(min=1, max=5, help="Copies of each stream.")] = 1,
    max_bytes: Annotated[int, typer.Option(min=-1, help="A bound on each stream.")] = -1,
) -> None:
    """Wait for NATS, then make the streams and each agent's consumers."""
    import asyncio

    stored = asyncio.run(_make_streams(Settings.of(names.PROVISIONER), partitions, replicas, max_bytes))
    say(f"The ledger has {stored} partitions{'' if stored == partitions else ', as at its first start'}.")


async def _make_streams(settings: Settings, partitions: int, replicas: int, max_bytes: int) -> int:
    import asyncio

    import nats.errors

    from hyperframes.protocol.team import load_team
    from hyperframes.provisioner.streams import provision
    from hyperframes.sdk.bus import Bus
    from hyperframes.sdk.logs import Log
    from hyperframes.sdk.watch import read_files

    agents, log = load_team(read_files(settings.project)).agents, Log(settings.name)
    bus, deadline = Bus(log, lambda: None), time.monotonic() + _PATIENCE_SECONDS
    await bus.connect(settings, _PATIENCE_SECONDS)
    try:
        while True:
            try:
                js = bus.client.jetstream()
                return await provision(
                    js, agents, partitions=partitions, replicas=replicas, max_bytes=max_bytes
                )
            # A cluster that is still forming refuses in many ways, some of which look final.
            except (nats.errors.Error, TimeoutError) as error:
                if time.monotonic() > deadline:
                    raise UnavailableError(
                        f"NATS would not make the ledger ({error}); see its log"
                    ) from error
                log.warning("provisioning_failed", error=str(error))
                await asyncio.sleep(0.5)
    finally:
        await bus.close()


@deploy.command(rich_help_panel=_JOBS)
def test() -> None:
    """Run the main job on sample data through the gateway at HYPERFRAMES_URL."""
    from hyperframes.cli import run
    from hyperframes.cli.connection import connect
    from hyperframes.cli.samples import write_samples
    from hyperframes.protocol import tokens

    settings = Settings.of(names.GATEWAY)
    if secret := settings.get("SECRETS") and settings.secret(TOKEN_SECRET):
        wanted = tokens.NewToken("deploy-test", ("analyst",), lifetime_seconds=_TEST_TOKEN_SECONDS)
        os.environ["HYPERFRAMES_TOKEN"] = tokens.issue(secret, wanted, now_seconds=int(time.time())).token
    with tempfile.TemporaryDirectory() as work, connect() as gateway:
        samples = write_samples(Path(work))
        run.report(
            run.run_and_save(gateway, "campaign-report", samples.input, samples.files, Path(work, "out")),
            False,
        )
