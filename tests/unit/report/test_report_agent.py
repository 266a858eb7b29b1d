import json
from io import BytesIO

import pytest
from pypdf import PdfReader

from hyperframes.agents.report.agent import agent
from hyperframes.sdk import BadInputError, HyperFramesError
from hyperframes.sdk.testing import Harness
from tests.unit.report.summaries import assert_shown, campaign, pages, spend_of

GOOD = {"data_quality_score": 0.85}


@pytest.fixture
def render(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    harness = Harness(agent, tmp_path)

    async def call(request, **metadata):
        result = await harness.call("render", request, metadata={**GOOD, **metadata})
        return result.payload, {file["name"]: harness.read(file) for file in result.payload["files"]}

    return call


async def test_the_reply_holds_four_files_and_a_headline(render):
    reply, files = await render(campaign())
    assert list(files) == ["report.pdf", "summary.json", "report.md", "report.html"]
    assert reply["pdf"] == reply["files"][0]
    assert reply["title"].startswith("Campaign report: PROMO-2024-SUMMER")
    assert reply["headline"] == "Spend £5,499,500.25, revenue £8,000,000.00, ROI 45.5%."


async def test_the_frame_id_is_on_every_page_in_the_metadata_and_in_the_summary(render):
    _, files = await render(campaign())
    frame_id = json.loads(files["summary.json"])["frame_id"]
    assert frame_id.startswith("HF-")
    assert PdfReader(BytesIO(files["report.pdf"])).metadata["/Keywords"] == f"hyperframes:frame_id={frame_id}"
    assert [frame_id in page for page in pages(files["report.pdf"])] == [True, True]
    assert_shown(files, f"hyperframes trace {frame_id}")


async def test_poor_data_is_refused_with_a_remedy(render):
    with pytest.raises(HyperFramesError, match="Correct the amounts and dates"):
        await render(campaign(), data_quality_score=0.84)


async def test_test_and_cached_data_are_marked_everywhere(render):
    request = campaign()
    request["finance"]["test_data"] = True
    reply, files = await render(request, cached_at="2024-09-30T23:15:00+08:00")
    assert_shown(files, "TEST DATA", "CACHED DATA", "30 Sep 2024 15:15 UTC")
    assert all("TESTDATA" in page and "CACHEDDATA" in page for page in pages(files["report.pdf"]))
    assert reply["title"].startswith("[TEST DATA] [CACHED DATA] ")
    summary = json.loads(files["summary.json"])
    assert (summary["test_data"], summary["cached_at"]) == (True, "2024-09-30T23:15:00+08:00")


@pytest.mark.parametrize(
    ("metadata", "why"), [({}, "budget over"), ({"report_depth": "full"}, "failed or was")]
)
async def test_a_comparison_that_did_not_run_is_explained(render, metadata, why):
    request = {
        "finance": spend_of({"A": "1.00"}),
        "competitive": None,
        "competitor_urls": ["https://a.example"],
    }
    _, files = await render(request, **metadata)
    assert_shown(files, "No prices were compared for the 1 page given", why)
    assert json.loads(files["summary.json"])["competitors_compared"] is False


async def test_an_unknown_language_names_the_choices(render):
    with pytest.raises(BadInputError, match="en or zh"):
        await render({**campaign(), "language": "fr"})


async def test_templates_come_from_the_project_folder(render, tmp_path):
    (tmp_path / "templates").mkdir()
    (tmp_path / "templates" / "report.md").write_text("We spent {{ summary.spend.total }}")
    _, files = await render(campaign())
    assert files["report.md"].endswith(b"We spent 5499500.25")
