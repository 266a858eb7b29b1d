"""The skill under its contract: uploads, file sources, the sandbox and configuration."""

from datetime import UTC, datetime

import pytest

from hyperframes.agents.finance.agent import warm_up
from hyperframes.sdk import BadInputError, SkillError

HEADER = "Date,Ref,Vendor,Amount\n"
FILES = {"erp": {"type": "file", "path": "ledgers/{period}.*"}}


@pytest.fixture(autouse=True)
def ledgers(tmp_path):
    folder = tmp_path / "ledgers"
    folder.mkdir()
    (folder / "2024-05.csv").write_text(HEADER + "2024-05-02,1,Acme,40\n")
    (folder / "2024-06.tsv").write_text(HEADER + "2024-06-02,2,Acme,50\n")
    (tmp_path / "play.csv").write_text(HEADER + "2024-06-02,3,Toy,1\n")
    return folder


async def test_an_upload_gives_figures_provenance_and_rows_for_an_admin_only(harness):
    warm_up()
    ledger = harness.upload(f"{HEADER}2024-03-01,INV-77,Acme,$108.13\n".encode(), name="march.csv")
    request = {"ledger": ledger, "currency": "eur", "budget": 6000000, "language": "zh", "deliver_to": ["x"]}
    result = await harness.call("analyse", request, roles=["analyst"])

    summary, rows = result.payload["summary"], result.payload["rows"]
    assert (summary["spend"]["total"], summary["revenue"], summary["roi"]) == ("100.00", None, None)
    assert "INV-77" not in str(summary)
    assert b"INV-77" in harness.read(rows)
    assert (rows["roles"], rows["agents"]) == (["admin"], ["distribution-agent"])
    assert [step.step for step in result.steps] == ["source_fetch", "currency_convert", "validate_rows"]
    assert result.steps[0].data_hash.endswith(ledger.sha256)
    assert (result.metadata["data_quality_score"], result.metadata["validation_passed"]) == (1, True)


@pytest.mark.parametrize(
    ("scheduled", "total"), [({}, "40.00"), ({"scheduled_time": "2024-07-01T06:00:00+08:00"}, "50.00")]
)
async def test_last_month_follows_the_scheduled_time_or_else_the_anchor(ask, harness, scheduled, total):
    await ask(FILES)
    request = {"currency": "EUR", "period": "last-month"} | scheduled
    result = await harness.call("analyse", request, anchor=datetime(2024, 6, 30, 22, tzinfo=UTC))
    assert result.payload["summary"]["spend"]["total"] == total


async def test_a_pattern_finds_both_months_of_a_comparison(ask):
    summary = await ask(FILES, source="erp", compare="previous")
    assert (summary["comparison"]["total"]["change"], summary["files"][0]["name"]) == ("10.00", "2024-06.tsv")
    first = await ask(FILES, period="2024-05", compare="previous")
    assert "no_previous_period" in [note["code"] for note in first["notes"]]


async def test_a_missing_or_doubled_file_is_a_structured_error(ask, ledgers):
    (ledgers / "2024-06.csv").write_text(HEADER)
    for period, code in [("2024-07", "source_empty"), ("2024-06", "source_ambiguous")]:
        with pytest.raises(SkillError) as failure:
            await ask(FILES, period=period)
        assert failure.value.code == code


async def test_a_campaign_id_cannot_leave_the_folder(ask):
    with pytest.raises(SkillError, match="file name"):
        await ask({"erp": {"type": "file", "path": "ledgers/{campaign_id}.csv"}}, campaign_id="../play")


async def test_a_test_campaign_reads_the_sandbox_or_nothing(ask):
    sources = FILES | {"sandbox": {"type": "file", "path": "play.csv"}}
    test, real = [await ask(sources, source="erp", campaign_id=name) for name in ("TEST-1", "PROMO")]
    assert (test["spend"]["total"], test["test_data"], test["source"]) == ("1.00", True, "sandbox")
    assert (real["spend"]["total"], real["test_data"]) == ("50.00", False)
    assert (await ask(sources, source="sandbox"))["test_data"]
    with pytest.raises(BadInputError, match="no source 'sandbox'"):
        await ask(FILES, campaign_id="TEST-1")


async def test_a_source_carries_its_own_layout(ask):
    summary = await ask({"erp": FILES["erp"] | {"columns": {"amount": "Ref"}}})
    assert summary["spend"]["total"] == "2.00"


@pytest.mark.parametrize(
    ("sources", "asked", "message"),
    [
        ({}, {}, "--file ledger=PATH"),
        (FILES, {"source": "sap"}, "no source 'sap'. It has: erp"),
        (FILES, {"period": None}, "Add a period"),
        ({"erp": {"type": "file", "pth": "x"}}, {}, "path: Field required"),
        ({"erp": {"type": "file", "path": "${NO_SUCH_FOLDER}/x"}}, {}, "needs NO_SUCH_FOLDER"),
        ({"erp": FILES["erp"] | {"roles": ["controller"]}}, {"roles": ["analyst"]}, "only for the roles"),
    ],
)
async def test_bad_configuration_names_its_remedy(ask, sources, asked, message):
    with pytest.raises(BadInputError, match=message):
        await ask(sources, **asked)
