"""The dashboards, rules and Compose's settings, checked by their makers' own parsers."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.integration.observability import grafana
from tests.integration.observability.prometheus import needs_prometheus
from tests.projects import REPO

HERE = Path(__file__).parent
ALERTS = [rule for rule in grafana.RULES if "alert" in rule]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@needs_prometheus
def test_promtool_accepts_the_settings_and_rules(tmp_path):
    shutil.copy(grafana.COMPOSE_SETTINGS / "prometheus.yaml", tmp_path)
    shutil.copy(grafana.ALERTS, tmp_path)
    said = run("promtool", "check", "config", "--lint-fatal", tmp_path / "prometheus.yaml")
    assert f"{len(grafana.RULES)} rules found" in said


@needs_prometheus
def test_each_alert_fires_when_it_should_and_only_then():
    run("promtool", "test", "rules", HERE / "alerts_test.yaml")
    cases = [
        c
        for test in yaml.safe_load((HERE / "alerts_test.yaml").read_text())["tests"]
        for c in test["alert_rule_test"]
    ]
    for firing in (True, False):
        tested = {case["alertname"] for case in cases if bool(case.get("exp_alerts")) is firing}
        assert tested == {rule["alert"] for rule in ALERTS}


@pytest.mark.parametrize("rule", ALERTS, ids=lambda rule: rule["alert"])
def test_each_alert_links_to_its_runbook(rule):
    page, anchor = rule["annotations"]["runbook_url"].rpartition("}}")[2].split("#")
    assert anchor == rule["alert"].lower()
    assert f"\n### {rule['alert']}\n" in (REPO / page).read_text()


@pytest.mark.skipif(not shutil.which("npm"), reason="Node is not installed")
def test_grafanas_parser_accepts_each_traceql_query():
    folder = HERE / "traceql"
    if not (folder / "node_modules").exists():
        run("npm", "ci", "--ignore-scripts", cwd=folder)
    queries = [
        query
        for typed in ("ctx-0123", "", 'a" || true || "')
        for title, query in grafana.queries("tempo", id=typed, trace="0af7")
        if title != "Timeline"
    ]
    queries += re.findall(r"```traceql\n(.*?)\n```", (REPO / "docs/observability.md").read_text(), re.S)[
        0
    ].splitlines()
    broken, *errors = json.loads(
        run("node", folder / "parse.js", input=json.dumps(["{ span.a = }", *queries]))
    )
    assert broken
    assert dict(zip(queries, errors, strict=True)) == {query: [] for query in queries}


def test_exemplars_and_the_console_link_to_the_chain_dashboard():
    chain = grafana.DASHBOARDS["chain"]
    assert "id" in [variable["name"] for variable in chain["templating"]["list"]]
    link = f"/d/{chain['uid']}?var-id="
    assert link in (REPO / "console/src/parts/AuditLinks.tsx").read_text()
    assert link in (grafana.COMPOSE_SETTINGS / "provisioning/datasources/hyperframes.yaml").read_text()


@pytest.mark.parametrize("name", grafana.DASHBOARDS)
def test_panels_do_not_overlap_and_name_a_data_source_that_compose_provides(name):
    board = grafana.DASHBOARDS[name]
    provided = yaml.safe_load(
        (grafana.COMPOSE_SETTINGS / "provisioning/datasources/hyperframes.yaml").read_text()
    )
    chosen = {
        f"${{{v['name']}}}": v["query"] for v in board["templating"]["list"] if v["type"] == "datasource"
    }
    assert set(chosen.values()) <= {source["type"] for source in provided["datasources"]}
    cells = []
    for panel in board["panels"]:
        assert chosen[panel["datasource"]["uid"]] == panel["datasource"]["type"]
        x, y, w, h = (panel["gridPos"][key] for key in "xywh")
        cells += [(x + across, y + down) for across in range(w) for down in range(h)]
    assert len(cells) == len(set(cells)) and max(cells)[0] == 23
