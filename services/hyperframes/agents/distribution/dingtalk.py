"""DingTalk's group robots: text only."""

import hmac
import time
from base64 import b64encode

from hyperframes.agents.distribution.journal import Journal, Route
from hyperframes.agents.distribution.messages import Sent
from hyperframes.agents.distribution.pacing import Rate
from hyperframes.agents.distribution.parcel import Parcel
from hyperframes.agents.distribution.settings import Dingtalk
from hyperframes.agents.distribution.web import Codes, Web, encode

_MAX_BODY_BYTES = 20_000
_CODES = Codes(
    field="errcode",
    # A robot that goes over its rate is blocked for ten minutes.
    throttled={130101: 600, 410100: 600},
    busy=(-1,),
    remedies={
        310000: "check the channel's secret and keyword, the robot's IP list and this machine's clock",
        400013: "the group is gone, so point this channel at another",
        400101: "check the access_token in the channel's URL",
        400102: "the robot is disabled, so enable it in the group",
        400106: "the robot is gone, so add one and use its URL",
        **dict.fromkeys(range(430101, 430105), "DingTalk does not accept this content, so reword it"),
    },
)


def sign(secret: str, milliseconds: int) -> str:
    return b64encode(hmac.digest(secret.encode(), f"{milliseconds}\n{secret}".encode(), "sha256")).decode()


async def send_dingtalk(channel: Dingtalk, parcel: Parcel, journal: Journal, web: Web) -> Sent:
    url = web.url(channel.url.read("url"))
    secret = channel.secret.read("secret") if channel.secret else None
    parcel.choose_files()
    # A text message has no markup, and mentions only those named in a field that is never sent.
    text = parcel.chat_text(str, lambda text: len(_body(text)) <= _MAX_BODY_BYTES, channel.keyword)

    async def post(key: str) -> None:
        now = int(time.time() * 1000)
        signed = url.copy_merge_params({"timestamp": now, "sign": sign(secret, now)}) if secret else url
        _CODES.require_success(await web.post(signed, _body(text)))

    await journal.send("message", Route(str(url), [Rate(20, 60)]), post)
    return Sent()


def _body(text: str) -> bytes:
    return encode({"msgtype": "text", "text": {"content": text}})
