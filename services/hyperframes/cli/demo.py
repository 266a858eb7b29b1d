"""`demo`."""

import os
import tempfile
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import typer

from hyperframes.cli import results, run
from hyperframes.cli.connection import connect
from hyperframes.cli.display import Json, plain, say
from hyperframes.cli.samples import serve_competitors, write_samples
from hyperframes.protocol.names import LOCAL
from hyperframes.sdk.settings import Settings
from hyperframes.sdk.stack import Stack


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the report.")] = Path("out"),
    as_json: Json = False,
) -> None:
    """Turn a sample ledger into a report. Needs no network and no API key."""
    results.prepare_folder(out)
    run.stop_on_terminate()
    for setting in ("HYPERFRAMES_URL", "HYPERFRAMES_TOKEN"):
        os.environ.pop(setting, None)
    here = Settings.of(LOCAL)
    # Only a stack that ends with this run may fetch the sample pages from loopback, so one that is up won't do.
    project = here.state / "demo" if here.stack_is_locked() else here.project
    project.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="hyperframes-demo-") as folder, serve_competitors() as urls:
        samples = write_samples(Path(folder))
        say("Starting NATS, Redis, the services and the four experts")
        allowed = {"HYPERFRAMES_COMPETITIVE_ALLOW_HOSTS": urlsplit(urls[0]).netloc}
        with Stack(project, allowed), connect(project) as gateway:
            given = {**samples.input, "competitor_urls": urls}
            outcome = run.run_and_save(gateway, "campaign-report", given, samples.files, out)
    try:
        run.report(outcome, as_json)
    finally:
        if outcome.run.status == "COMPLETED":
            where = "" if project == here.project else f"HYPERFRAMES_PROJECT={os.path.relpath(project)} "
            say(plain(f"See where its figures came from: {where}hyperframes trace {out / 'report.pdf'}"))
