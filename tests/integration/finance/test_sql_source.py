"""The SQL source, against a PostgreSQL server of the test's own."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest

from hyperframes.sdk import SkillError

PASSWORD = "p@ss/word"
QUERY = "SELECT * FROM spend WHERE paid_on BETWEEN :start AND :end AND vendor LIKE '%'"


@pytest.fixture(scope="module")
def database():
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), *filter(None, [shutil.which("initdb")])]
    if not found:
        pytest.skip("PostgreSQL is not installed")
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *arguments):
            command = [Path(found[0]).resolve().with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
        run(
            "initdb",
            "-U",
            "erp",
            "-A",
            "scram-sha-256",
            "--pwfile",
            "password",
            "--no-sync",
            "-E",
            "UTF8",
            "--no-locale",
        )
        run("pg_ctl", "-w", "-l", "log", "-o", f"-p {port} -h 127.0.0.1 -k '' -F", "start")
        try:
            url = f"postgresql://erp@127.0.0.1:{port}/postgres"
            with psycopg.connect(url, password=PASSWORD) as connection:
                connection.execute(
                    "CREATE TABLE spend AS SELECT date '2024-05-01' + n % 61 AS paid_on, '供应商' || n % 7 AS vendor,"
                    " 'A' AS campaign, 1000000000.001::numeric AS amount FROM generate_series(1, 24400) AS n"
                )
            yield url
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


@pytest.fixture
def erp(database, monkeypatch):
    monkeypatch.setenv("ERP_PASSWORD", PASSWORD)
    defaults = {"type": "sql", "url": database, "password": "${ERP_PASSWORD}", "query": QUERY}
    return lambda **settings: {"erp": defaults | settings}


async def test_a_query_gives_exact_totals_for_both_periods(ask, erp):
    summary = await ask(erp(), compare="previous")
    assert (summary["spend"]["rows"], summary["spend"]["total"]) == (12000, "12000000000012.00")
    assert summary["comparison"]["total"]["previous"] == "12400000000012.40"
    assert summary["spend"]["top_vendors"][0]["name"].startswith("供应商")


async def test_a_campaign_id_is_a_value_not_sql(ask, erp):
    source = erp(query=QUERY + " AND campaign = :campaign_id")
    assert (await ask(source, campaign_id="A"))["spend"]["rows"] == 12000
    with pytest.raises(SkillError) as failure:
        await ask(source, campaign_id="' OR ''='")
    assert failure.value.code == "source_empty"


@pytest.mark.parametrize(
    ("settings", "code"),
    [
        ({"password": "wrong"}, "source_denied"),
        ({"query": "SELECT * FROM nowhere"}, "source_invalid"),
        ({"query": "DELETE FROM spend RETURNING *"}, "source_invalid"),
        ({"query": "SELECT pg_sleep(5)", "timeout_seconds": 0.1}, "source_unavailable"),
        ({"url": "not a url"}, "source_invalid"),
    ],
)
async def test_failures_are_structured_and_keep_the_password(ask, erp, settings, code):
    with pytest.raises(SkillError) as failure:
        await ask(erp(**settings))
    assert failure.value.code == code
    assert PASSWORD not in str(failure.value)
