"""From a real report back to the lines of the real ledger."""

import json

from tests.projects import cli, shared


def test_each_total_in_a_report_is_traced_to_its_lines_and_proved(example_stack, tmp_path):
    ledger, pdf = shared("data", "uk_qcda_spend_2010_04.csv"), tmp_path / "report.pdf"

    def run(*arguments):
        return cli(example_stack.project, *arguments)

    ran = run(
        "run",
        "campaign-report",
        "--file",
        f"ledger={ledger}",
        "--input",
        '{"currency": "GBP"}',
        "--out",
        tmp_path,
    )
    assert ran.returncode == 0, ran.stderr
    spend = json.loads((tmp_path / "summary.json").read_text())["spend"]
    for option, share in (("--vendor", spend["top_vendors"][1]), ("--category", spend["by_category"][0])):
        found = json.loads(run("trace", pdf, option, share["name"], "--json").stdout)
        assert found["total"] == share["total"]
    shown = run("trace", pdf, "--vendor", "edexcel ltd").stdout
    assert "Edexcel Ltd: 2445434.50 GBP from 2 of 2 lines" in shown
    assert "CONVERTED" not in shown
    source = ledger.read_bytes().splitlines()
    assert all(b"Edexcel" in source[int(row.split()[0]) - 1] for row in shown.splitlines()[1:3])

    assert "would overwrite" in run("evidence", pdf, "--out", pdf).stderr
    run("evidence", pdf, "--out", tmp_path / "e.zip")
    run("trust", "--out", tmp_path / "trust.json")
    verify = "verify", tmp_path / "e.zip", "--trust", tmp_path / "trust.json", pdf
    assert "which report-agent made" in run(*verify).stdout
    pdf.write_bytes(pdf.read_bytes() + b"\n")
    assert "it was changed after" in run(*verify).stdout
    assert "Beware" in run("trace", pdf).stderr
    assert "Erased the data" in run("forget", pdf, "--yes").stdout
