"""Feishu and Lark: a group's custom bot (text), and an app that posts to a chat (text and files)."""

import hmac
import time
from base64 import b64encode
from datetime import timedelta
from functools import partial
from typing import Any

from hyperframes.agents.distribution.feishu_api import CODES, Api
from hyperframes.agents.distribution.journal import Journal, Route
from hyperframes.agents.distribution.messages import Sent
from hyperframes.agents.distribution.pacing import Rate
from hyperframes.agents.distribution.parcel import Parcel, one_line, without_tags
from hyperframes.agents.distribution.settings import FeishuBot, FeishuChat
from hyperframes.agents.distribution.web import Web, encode

_MAX_BOT_BODY_BYTES = 20_000
_MAX_APP_BODY_BYTES = 150_000
# Room for the fields beside the text: a signature, or a chat id and a key.
_ENVELOPE_BYTES = 300
# A `uuid` is honoured for an hour. The margin covers a slow request and replicas' clocks.
_UUID_LIFE = timedelta(minutes=55)


def sign(secret: str, seconds: int) -> str:
    return b64encode(hmac.digest(f"{seconds}\n{secret}".encode(), b"", "sha256")).decode()


async def send_bot(channel: FeishuBot, parcel: Parcel, journal: Journal, web: Web) -> Sent:
    url = web.url(channel.url.read("url"))
    secret = channel.secret.read("secret") if channel.secret else None
    parcel.choose_files()
    room = _MAX_BOT_BODY_BYTES - _ENVELOPE_BYTES
    text = parcel.chat_text(without_tags, lambda text: len(encode(text)) <= room, channel.keyword)

    async def post(key: str) -> None:
        now = int(time.time())
        signature = {"timestamp": str(now), "sign": sign(secret, now)} if secret else {}
        body = encode({**signature, "msg_type": "text", "content": {"text": text}})
        CODES.require_success(await web.post(url, body))

    await journal.send("message", Route(str(url), [Rate(5, 1), Rate(100, 60)]), post)
    return Sent()


async def send_chat(channel: FeishuChat, parcel: Parcel, journal: Journal, web: Web) -> Sent:
    api = Api(channel, web)
    route = Route(channel.chat_id, [Rate(5, 1)], _UUID_LIFE)
    parcel.choose_files(smallest=1, largest=30_000_000)
    room = _MAX_APP_BODY_BYTES - _ENVELOPE_BYTES
    # `content` is JSON inside a JSON string, so the text is escaped twice.
    text = parcel.chat_text(without_tags, lambda text: len(encode(encode(text).decode())) <= room)

    async def post(kind: str, content: dict[str, Any], key: str) -> str | None:
        message = {
            "receive_id": channel.chat_id,
            "msg_type": kind,
            "content": encode(content).decode(),
            "uuid": key,
        }
        data = await api.post("im/v1/messages", {"receive_id_type": "chat_id"}, message)
        return str(data.get("message_id") or "") or None

    await api.sign_in()
    uploads = {
        name: await api.upload(one_line(file.name), await parcel.read(file))
        for name, file in parcel.file_parts()
        if not journal.has_sent(name)
    }
    message_id = await journal.send("message", route, partial(post, "text", {"text": text}))
    for name, file_key in uploads.items():
        await journal.send(name, route, partial(post, "file", {"file_key": file_key}))
    return Sent(message_id=message_id)
