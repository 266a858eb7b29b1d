"""The finance and competitive agents' real replies, on the demo's data, make a complete report."""

import json
from urllib.parse import urlsplit

from hyperframes.agents.competitive.agent import agent as competitive
from hyperframes.agents.finance.agent import agent as finance
from hyperframes.agents.report.agent import agent as report
from hyperframes.cli.samples import serve_competitors, write_samples
from hyperframes.sdk.testing import Harness
from tests.unit.report.summaries import assert_shown


async def test_the_demos_data_fills_every_section(tmp_path, monkeypatch):
    samples = write_samples(tmp_path)
    harness = Harness(finance, tmp_path)
    uploads = {name: harness.upload(path) for name, path in samples.files.items()}
    analysis = await harness.call("analyse", {**samples.input, **uploads})
    with serve_competitors() as urls:
        monkeypatch.setenv("HYPERFRAMES_COMPETITIVE_ALLOW_HOSTS", urlsplit(urls[0]).netloc)
        comparison = await Harness(competitive, tmp_path).call("compare", {"target_urls": urls})

    harness = Harness(report, tmp_path)
    request = {"finance": analysis.payload["summary"], "competitive": comparison.payload}
    reply = await harness.call("render", request, metadata=analysis.metadata)

    files = {file["name"]: harness.read(file) for file in reply.payload["files"]}
    assert_shown(files, "$5,663,431.93", "43.1%", "2024-Q3 against 2024-Q2", "Repeat buyers", "119.95 EUR")
    summary = json.loads(files["summary.json"])
    assert analysis.payload["summary"].items() <= summary.items()
    assert [rival["converted_currency"] for rival in summary["competitors"]] == ["USD"] * 3
