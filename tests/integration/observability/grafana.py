"""The committed dashboards and rules, and their queries as Grafana would send them."""

import json
import re

import yaml

from tests.projects import REPO

ALERTS = REPO / "deploy/helm/files/alerts.yaml"
COMPOSE_SETTINGS = REPO / "deploy/grafana"
DASHBOARDS = {path.stem: json.loads(path.read_text()) for path in ALERTS.parent.glob("dashboards/*.json")}
RULES = [rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]]

_BUILT_IN = {"__range": "3600s", "__rate_interval": "1m"}


def queries(source, **typed):
    """Each query for a type of data source, with its panel's title. Variables are at their defaults or as `typed`."""
    for dashboard in DASHBOARDS.values():
        values = {each["name"]: each.get("allValue") for each in dashboard["templating"]["list"]}
        values = _BUILT_IN | {name: typed.get(name, value) for name, value in values.items()}
        for panel in dashboard["panels"]:
            for target in panel["targets"] if panel["datasource"]["type"] == source else ():
                yield panel["title"], _fill(target.get("expr") or target["query"], values)


def _fill(query, values):
    def value(found):
        text = values[found[1] or found[3]]
        return json.dumps(text) if found[2] else text

    return re.sub(r"\$\{(\w+)(:doublequote)?\}|\$(\w+)", value, query)
