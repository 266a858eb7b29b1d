"""Stand-ins that hold requests to each vendor's documented rules, and record what readers would see."""

import base64
import hashlib
import hmac
import json
import re
import time
from email import message_from_bytes, policy
from uuid import UUID

from tests.integration.distribution.loopback import Reply

SECRET = "bot-signing-secret"
WEBHOOK_KEY = bytes(range(32))


def mac(key, message):
    return base64.b64encode(hmac.new(key, message, hashlib.sha256).digest()).decode()


def form(request):
    head = f"Content-Type: {request.headers['content-type']}\r\n\r\n".encode()
    parts = message_from_bytes(head + request.body, policy=policy.HTTP).iter_parts()
    return {part.get_param("name", header="content-disposition"): part for part in parts}


class Vendors:
    """`script` holds what to do with the next messages: a Reply in place of taking one, or `hang_up` after."""

    def __init__(self, clock):
        self.clock = clock
        self.texts, self.files, self.records, self.events = [], [], [], []
        self.script = []
        self.uploads, self.keys, self.times = {}, set(), []
        self.token = "t-1"

    def __call__(self, request):
        routes = {
            "/slack/T0KEN": self.slack,
            "/hook/T0KEN": self.webhook,
            "/robot/send": self.dingtalk,
            "/cgi-bin/webhook/send": self.wecom,
            "/open-apis/bot/v2/hook/T0KEN": self.feishu_bot,
            "/open-apis/im/v1/messages": self.feishu_message,
            "/open-apis/bitable/v1/apps/app1/tables/tbl1/records/batch_create": self.bitable,
        }
        if request.path.endswith("/auth/v3/tenant_access_token/internal"):
            known = request.json == {"app_id": "cli_1", "app_secret": SECRET}
            return Reply(
                {"code": 0, "tenant_access_token": self.token, "expire": 7200} if known else {"code": 10014}
            )
        if (
            re.match("/open-apis/(im|bitable)/", request.path)
            and request.headers["authorization"] != f"Bearer {self.token}"
        ):
            return Reply({"code": 99991663}, 400)
        if request.path == "/open-apis/im/v1/files":
            return self.feishu_upload(request)
        if request.path == "/cgi-bin/webhook/upload_media":
            return self.wecom_upload(request)
        if request.path not in routes or "application/json" not in request.headers["content-type"]:
            return Reply("channel_not_found", 404)
        step = self.script.pop(0) if self.script else None
        if isinstance(step, Reply):
            return step
        reply = routes[request.path](request)
        return step(reply) if step else reply

    def over(self, *limits):
        now = self.clock()
        self.times.append(now)
        return any(sum(now - then < seconds for then in self.times) > count for count, seconds in limits)

    def is_repeat(self, key):
        seen = key in self.keys
        self.keys.add(key)
        return seen

    def slack(self, request):
        if self.over((1, 1)):
            return Reply("rate_limited", 429, {"Retry-After": 1})
        if not 0 < len(request.json["text"]) <= 40_000:
            return Reply("invalid_payload", 400)
        self.texts.append(request.json["text"])
        return Reply("ok")

    def webhook(self, request):
        key, stamp = request.headers["webhook-id"], request.headers["webhook-timestamp"]
        expected = "v1," + mac(WEBHOOK_KEY, f"{key}.{stamp}.".encode() + request.body)
        fresh = abs(time.time() - int(stamp)) < 300
        if "." in key or not fresh or expected not in request.headers["webhook-signature"].split():
            return Reply(status=401)
        if not self.is_repeat(key):
            self.events.append(request.json)
            self.texts.append(request.json["data"]["text"])
        return Reply(status=204)

    def dingtalk(self, request):
        stamp = request.query.get("timestamp", "0")
        signed = request.query.get("sign") == mac(SECRET.encode(), f"{stamp}\n{SECRET}".encode())
        if request.query.get("access_token") != "T0KEN":
            return Reply({"errcode": 400101})
        if not signed or abs(time.time() - int(stamp) / 1000) > 3600:
            return Reply({"errcode": 310000, "errmsg": f"sign not match {request.query}"})
        if len(request.body) > 20_000:
            return Reply({"errcode": 460101})
        if self.over((20, 60)):
            return Reply({"errcode": 130101})
        self.texts.append(request.json[request.json["msgtype"]]["content"])
        return Reply({"errcode": 0})

    def wecom(self, request):
        if request.query.get("key") != "T0KEN":
            return Reply({"errcode": 93000})
        if self.over((20, 60)):
            return Reply({"errcode": 45009})
        if request.json["msgtype"] == "file":
            self.files.append(self.uploads[request.json["file"]["media_id"]])
        elif len(request.json["text"]["content"].encode()) > 2048:
            return Reply({"errcode": 40058})
        else:
            self.texts.append(request.json["text"]["content"])
        return Reply({"errcode": 0})

    def wecom_upload(self, request):
        part = form(request)["media"]
        content = part.get_payload(decode=True)
        if request.query != {"key": "T0KEN", "type": "file"} or not 5 < len(content) <= 20 * 2**20:
            return Reply({"errcode": 40058})
        return Reply({"errcode": 0, "media_id": self.store(part.get_filename(), content)})

    def store(self, name, content):
        self.uploads[key := f"upload{len(self.uploads)}"] = (name, content)
        return key

    def feishu_bot(self, request):
        stamp = request.json.get("timestamp", "0")
        signed = request.json.get("sign") == mac(f"{stamp}\n{SECRET}".encode(), b"")
        if not signed or not isinstance(stamp, str) or abs(time.time() - int(stamp)) > 3600:
            return Reply({"code": 19021, "StatusCode": 0})
        if len(request.body) > 20_000 or request.json["msg_type"] != "text":
            return Reply({"code": 9499})
        if self.over((5, 1), (100, 60)):
            return Reply({"code": 11232})
        self.texts.append(request.json["content"]["text"])
        return Reply({"code": 0})

    def feishu_upload(self, request):
        fields = {name: part.get_payload(decode=True) for name, part in form(request).items()}
        kind = b"pdf" if fields["file_name"].endswith(b".pdf") else b"stream"
        if fields["file_type"] != kind or not 0 < len(fields["file"]) <= 30 * 2**20:
            return Reply({"code": 234001}, 400)
        return Reply(
            {"code": 0, "data": {"file_key": self.store(fields["file_name"].decode(), fields["file"])}}
        )

    def feishu_message(self, request):
        message = request.json
        addressed = (request.query["receive_id_type"], message["receive_id"]) == ("chat_id", "oc_1")
        if not addressed or len(message["uuid"]) > 50 or len(request.body) > 150_000:
            return Reply({"code": 230001}, 400)
        if self.over((5, 1)):
            return Reply({"code": 99991400}, 429, {"x-ogw-ratelimit-reset": 1})
        if not self.is_repeat(message["uuid"]):
            content = json.loads(message["content"])
            if message["msg_type"] == "file":
                self.files.append(self.uploads[content["file_key"]])
            else:
                self.texts.append(content["text"])
        return Reply({"code": 0, "data": {"message_id": "om_1"}})

    def bitable(self, request):
        columns = {"Name": str, "Amount": float, "Day": int}
        records = [record["fields"] for record in request.json["records"]]
        if UUID(request.query["client_token"]).version != 4:
            return Reply({"code": 1254037}, 400)
        if len(records) > 500:
            return Reply({"code": 1254104})
        if any(record.keys() - columns.keys() for record in records):
            return Reply({"code": 1254045})
        if any(not isinstance(value, columns[name]) for record in records for name, value in record.items()):
            return Reply({"code": 1254061})
        if not self.is_repeat(request.query["client_token"]):
            self.records += records
        return Reply({"code": 0, "data": {}})


def hang_up(reply):
    return None
