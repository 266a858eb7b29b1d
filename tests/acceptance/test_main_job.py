import json
import socket
from functools import partial

import pytest
from pypdf import PdfReader

from tests.acceptance.conftest import install, runner
from tests.projects import REPO, shared

INPUT = '{"campaign_id": "PROMO-2024-SUMMER", "budget": 6000000, "currency": "GBP"}'
LEDGER, ORDERS = "uk_qcda_spend_2010_04.csv", "uci_online_retail_2011_01_19_to_02_17.csv"


def main_job():
    files = [f"--file=ledger={shared('data', LEDGER)}", f"--file=orders={shared('data', ORDERS)}"]
    return ["hyperframes", "run", "campaign-report", "--out", "out", *files, "--input", INPUT]


def text_of(pdf):
    return "\n".join(page.extract_text() for page in PdfReader(pdf).pages)


@pytest.fixture(scope="module")
def project(installed, tmp_path_factory):
    """An empty project whose stack is up."""
    folder = tmp_path_factory.mktemp("project")
    sh = runner(installed, folder)
    sh("hyperframes", "up", "--detach")
    yield folder
    sh("hyperframes", "down")


@pytest.fixture
def in_project(sh, project):
    return partial(sh, "env", f"HYPERFRAMES_PROJECT={project}")


def test_a_real_ledger_gives_the_expected_figures_and_an_auditable_report(sh, in_project, tmp_path):
    in_project(*main_job())
    expected = {entry["file"]: entry for entry in json.loads(shared("data", "expected.json").read_text())}
    ledger, orders = expected[LEDGER], expected[ORDERS]
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    spend, top = summary["spend"], summary["spend"]["top_vendors"][0]
    for figure in ("rows", "total", "first_date", "last_date"):
        assert spend[figure] == ledger[figure]
    assert (top["name"], top["total"]) == (ledger["top_vendor"], ledger["top_vendor_total"])
    assert summary["revenue"]["total"] == orders["total"]
    assert {r["name"]: r["total"] for r in summary["revenue"]["by_region"]} == orders["extra"][
        "revenue_by_country"
    ]
    assert summary["roi"] == -0.9672
    text = text_of(tmp_path / "out/report.pdf")
    assert all(part in text for part in ("16,616,002.03", "545,079.32", "Edexcel Ltd", summary["frame_id"]))

    frames = json.loads(in_project("hyperframes", "trace", "out/report.pdf", "--json").stdout)["frames"]
    agents = {f"{name}-agent" for name in ("finance", "competitive", "report", "distribution")}
    assert {frame["sender"] for frame in frames} == {"gateway", "engine", "router", *agents}
    assert len({(frame["context_id"], frame["anchor_timestamp"]) for frame in frames}) == 1
    [render] = [frame for frame in frames if frame["receiver"] == "report-agent"]
    assert render["metadata"]["report_depth"] == "full"
    assert "PBAC/00125378" in (tmp_path / "out/data.csv").read_text()
    assert "PBAC/" not in json.dumps(render)

    in_project("hyperframes", "evidence", summary["frame_id"], "--out", "pack.zip")
    in_project("hyperframes", "trust", "--out", "root.json")
    sh("hyperframes", "verify", "pack.zip", "--trust", "root.json")
    assert not (tmp_path / ".hyperframes").exists()


def test_an_analyst_gets_the_report_without_the_rows(in_project, tmp_path):
    token = in_project("hyperframes", "token", "someone", "--role", "analyst").stdout.strip()
    in_project(f"HYPERFRAMES_TOKEN={token}", *main_job())
    saved = {path.name for path in (tmp_path / "out").iterdir()}
    assert {"report.pdf", "summary.json"} <= saved
    assert "data.csv" not in saved


def test_the_demo_compares_competitors_and_leaves_nothing_running(sh, tmp_path):
    assert "out/report.pdf" in sh("hyperframes", "demo").stderr
    competitors = json.loads((tmp_path / "out/summary.json").read_text())["competitors"]
    assert len(competitors) == 3
    assert all(competitor["name"] in text_of(tmp_path / "out/report.pdf") for competitor in competitors)
    sh("hyperframes", "status", status=1)


def test_a_new_project_checks_runs_and_passes_its_own_tests(sh):
    sh("hyperframes", "init")
    sh("hyperframes", "check")
    done = sh("hyperframes", "run", "quote", "--input", '{"quantity": 3, "unit_price": "19.99"}', "--json")
    assert json.loads(done.stdout)["output"] == {"total": "59.97"}
    assert "2 passed" in sh("pytest").stdout
    assert "would be overwritten" in sh("hyperframes", "init", status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["campaign-report", "--file", "ledger=absent.csv"], ["absent.csv"]),
        (["campaign-report", "--input", "{budget: 1}"], ["--input", "JSON"]),
        (["campain-report"], ["did you mean 'campaign-report'"]),
        (
            ["campaign-report", "--file", "ledger=no-amounts.csv", "--input", '{"currency": "GBP"}'],
            ["amount", "columns"],
        ),
    ],
    ids=["missing file", "invalid JSON", "unknown workflow", "no amount column"],
)
def test_bad_input_gets_one_clear_message(in_project, tmp_path, arguments, words):
    (tmp_path / "no-amounts.csv").write_text("Date,Supplier\n2024-01-31,Paper Ltd\n")
    said = in_project("hyperframes", "run", *arguments, status=2).stderr
    [message] = [line for line in said.splitlines() if line.startswith("error: ")]
    assert all(word in message for word in words), message


def test_a_gateway_that_is_down_is_named(sh):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{reserved.getsockname()[1]}"
        said = sh("env", f"HYPERFRAMES_URL={url}", "HYPERFRAMES_TOKEN=a.b.c", "hyperframes", "runs", status=1)
    assert url in said.stderr


def test_help_lists_every_command(sh):
    listed = sh("hyperframes", "--help").stdout
    assert all(
        command in listed for command in ("demo", "run", "trace", "drill", "bench", "backup", "deploy")
    )


@pytest.mark.long
@pytest.mark.timeout(900)
def test_it_installs_from_a_git_url(tmp_path):
    programs = install(tmp_path / "venv", f"hyperframes-runtime @ git+{REPO.as_uri()}")
    runner(programs, tmp_path)(*main_job())
    assert (tmp_path / "out/report.pdf").exists()
