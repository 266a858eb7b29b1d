import base64

import pytest
import yaml

from hyperframes.agents.distribution.agent import build
from hyperframes.agents.distribution.pacing import Pacer
from hyperframes.sdk.testing import Harness
from tests.integration.distribution.loopback import Server
from tests.integration.distribution.vendors import SECRET, WEBHOOK_KEY, Vendors


class Clock:
    """Shared by the agent and the vendors, so that a minute's rate limit passes at once."""

    def __init__(self):
        self.now = 1000.0

    def __call__(self):
        return self.now

    async def sleep(self, seconds):
        self.now += seconds + 1e-6


class Office:
    """A project folder with one channel, `team`, and a report to send to it."""

    PDF = b"%PDF-1.7 the report"
    ROWS = "vendor,amount,date\n华为,12.50,2024-06-01\n".encode()

    def __init__(self, folder, clock, url, monkeypatch):
        self.folder, self.url, self.monkeypatch = folder, url, monkeypatch
        self.harness = Harness(build(Pacer(clock, clock.sleep)), folder)
        self.report = {
            "title": "June spend",
            "text": "Total 12.50",
            "files": [
                self.harness.upload(self.PDF, name="report.pdf"),
                self.harness.upload(b"# June", name="report.md"),
            ],
            "rows": self.harness.upload(self.ROWS, name="data.csv", roles=["admin"]),
        }

    def write(self, **settings):
        (self.folder / "channels.yaml").write_text(yaml.safe_dump({"channels": {"team": settings}}))

    def configure(self, kind, role="analyst", **settings):
        (self.folder / "secret.txt").write_text(SECRET + "\n")
        self.monkeypatch.setenv("HOOK_KEY", "whsec_" + base64.b64encode(WEBHOOK_KEY).decode())
        secret = {"file": "secret.txt"}
        app = {"api_url": f"{self.url}/open-apis", "app_id": "cli_1", "app_secret": secret}
        path, usual = {
            "slack": ("/slack/T0KEN", {}),
            "webhook": ("/hook/T0KEN", {"secret": "${HOOK_KEY}"}),
            "dingtalk": ("/robot/send?access_token=T0KEN", {"secret": secret}),
            "wecom": ("/cgi-bin/webhook/send?key=T0KEN", {}),
            "feishu": ("/open-apis/bot/v2/hook/T0KEN", {"secret": secret}),
            "feishu_app": (None, {**app, "chat_id": "oc_1"}),
            "feishu_bitable": (
                None,
                {**app, "app_token": "app1", "table_id": "tbl1", "fields": {"Name": "title"}},
            ),
        }[kind]
        if path:
            self.monkeypatch.setenv("HOOK_URL", self.url + path)
            usual["url"] = {"env": "HOOK_URL"}
        self.write(**{"type": kind, "role": role, **usual, **settings})

    async def deliver(self, step="step", frame_id=None, **changes):
        payload = {"channel": "team", **self.report, **changes}
        return (await self.harness.call("deliver", payload, idempotency_key=step, frame_id=frame_id)).payload


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def vendors(clock):
    return Vendors(clock)


@pytest.fixture
def server(vendors):
    with Server(vendors) as server:
        yield server


@pytest.fixture
def office(tmp_path, clock, server, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    return Office(tmp_path, clock, server.url, monkeypatch)
