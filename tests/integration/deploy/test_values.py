"""`hyperframes deploy values`."""

from base64 import b64decode
from random import Random

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from hyperframes.cli.deploy_values import MOST_BYTES, MOST_COMPRESSED_BYTES, as_yaml, values_of
from hyperframes.protocol.errors import HyperFramesError
from tests.projects import cli, write_project

AGENT = """
    agents:
      pricing_agent:
        responsibility_scope: Prices things.
        run: pricing:agent
        skills:
          quote:
            input_schema: {type: object}
            output_schema: {type: object, error_handling: {on_missing_input: structured_error}}
        env: %s
"""
ASKING = """
    id: ask
    llmConfig: {model: any}
    knowledgeBindings: {KNOWLEDGE: "%s"}
    activities: [{id: answer, type: LLM_AGENT, prompt: Hello}]
"""


def secret(agent, key, **more):
    return {"secretKeyRef": {"name": f"{agent}-env", "key": key, **more}}


def test_definitions_are_carried_and_nothing_else(tmp_path):
    carried = {
        "workflows/ask.yaml": ASKING % "policies",
        "policies/a b.md": "Be kind",
        "templates/report.md": "Hi",
    }
    left = {
        ".env": "A=1",
        ".hyperframes/keys/a": "1",
        "ledger.csv": "1",
        "pricing.py": "",
        "templates/.draft": "",
    }
    project = write_project(
        tmp_path / "project", carried | left | {"values.yaml": "{}", "policies/rows.db": ""}
    )
    (project / "templates/logo.png").write_bytes(b"\x89PNG\xff")
    (tmp_path / "outside.md").write_text("Private")
    (project / "policies/link.md").symlink_to(tmp_path / "outside.md")
    values = values_of(project, None)
    assert values["project"]["files"].keys() == carried.keys()
    assert b64decode(values["project"]["binaryFiles"]["templates/logo.png"]) == b"\x89PNG\xff"
    assert values["agents"]["llm-agent"] == {
        "env": {"OPENAI_API_KEY": secret("llm-agent", "OPENAI_API_KEY", optional=True)},
        "folders": ["policies"],
    }


@pytest.mark.parametrize("source", [".", "..", "../outside.md", ".hyperframes"])
def test_a_binding_carries_nothing_from_outside_or_hidden(tmp_path, source):
    project = write_project(
        tmp_path / "project", {"workflows/ask.yaml": ASKING % source, ".hyperframes/a.json": "{}"}
    )
    (tmp_path / "outside.md").write_text("Private")
    assert values_of(project, None)["project"]["files"].keys() == {"workflows/ask.yaml"}


def test_variables_become_references_to_secrets(tmp_path):
    files = {
        "agents.yaml": AGENT % "{REGION: eu, DSN: 'pg://me:${DB_PASSWORD}@db', API_KEY: $API_KEY}",
        "channels.yaml": "channels: {team: {type: slack, role: analyst, url: {env: SLACK_URL}}}",
        "sources.yaml": "sources: {erp: {type: http, url: 'https://erp', headers: {Authorization: 'Bearer ${ERP}'}}}",
        "models.yaml": "providers: {own: {base_url: 'https://llm/v1', api_key_env: OWN_KEY}}",
    }
    done = cli(write_project(tmp_path, files), "deploy", "values", "--image", "ours:1")
    agents = yaml.safe_load(done.stdout)["agents"]
    references = {name: secret("pricing-agent", name) for name in ("API_KEY", "DB_PASSWORD")}
    plain = {"REGION": "eu", "DSN": "pg://me:$(DB_PASSWORD)@db"}
    assert agents["pricing_agent"] == {"image": "ours:1", "env": plain | references}
    for agent, key in (
        ("distribution-agent", "SLACK_URL"),
        ("finance-agent", "ERP"),
        ("llm-agent", "OWN_KEY"),
    ):
        assert agents[agent] == {"env": {key: secret(agent, key)}}
    assert "pricing_agent needs the Secret pricing-agent-env, with API_KEY, DB_PASSWORD" in done.stderr


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("agents.yaml", AGENT % "{STRIPE_API_KEY: hunter2}", "STRIPE_API_KEY"),
        ("agents.yaml", AGENT % "{STRIPE_SECRET_KEY: hunter2}", "STRIPE_SECRET_KEY"),
        ("agents.yaml", AGENT % "{STRIPE_KEY: hunter2}", "STRIPE_KEY"),
        ("agents.yaml", AGENT % "{DB_PASS: hunter2}", "DB_PASS"),
        ("models.yaml", "providers: {own: {extra_body: {api_key: hunter2}}}", "api_key_env"),
        ("models.yaml", "providers: {own: {base_url: '${hunter2}'}}", "not filled in"),
        ("agents.yaml", AGENT % "{DSN: 'pg://me:hunter2@db'}", "DSN"),
        (
            "sources.yaml",
            "sources: {erp: {type: sql, url: 'pg://db', password: hunter2, query: q}}",
            "password",
        ),
        ("sources.yaml", "sources: {erp: {type: http, url: 'https://erp?api_key=hunter2'}}", "url"),
        (
            "channels.yaml",
            "channels: {team: {type: slack, role: analyst, url: 'https://a/hunter2'}}",
            "secret",
        ),
        ("rules/big orders.yaml", "[]", "rename it"),
        ("rules/broken.yaml", "a: [", "rules/broken.yaml:"),
        ("knowledge/all.md", "x" * (MOST_BYTES + 1), "knowledge/all.md"),
        ("knowledge/dense.md", Random(1).randbytes(MOST_COMPRESSED_BYTES).hex(), "once compressed"),
    ],
    ids=lambda value: value[:20],
)
def test_what_cannot_be_deployed_is_named_and_not_quoted(tmp_path, name, text, words):
    with pytest.raises(HyperFramesError) as refusal:
        values_of(write_project(tmp_path, {name: text}), None)
    assert words in refusal.value.message
    assert "hunter2" not in refusal.value.message


@given(st.text(st.sampled_from(" \t\r\n\x85\u2028\ufeff#:-'\"a发") | st.characters(codec="utf-8")))
def test_any_text_survives_being_written_as_values(text):
    assert yaml.safe_load(as_yaml({"file": text})) == {"file": text}
