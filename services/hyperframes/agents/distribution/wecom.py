"""WeCom's group robots: a text, then each file."""

from functools import partial

import httpx

from hyperframes.agents.distribution.journal import Journal, Route
from hyperframes.agents.distribution.messages import Sent
from hyperframes.agents.distribution.outcomes import UnavailableError
from hyperframes.agents.distribution.pacing import Rate
from hyperframes.agents.distribution.parcel import Parcel, one_line, without_tags
from hyperframes.agents.distribution.settings import Wecom
from hyperframes.agents.distribution.web import Codes, Web, encode

_MAX_TEXT_BYTES = 2048
_CODES = Codes(
    field="errcode",
    throttled={45009: 60},
    busy=(-1,),
    remedies={93000: "check the key in the channel's URL, and that the robot is still in the group"},
)


async def send_wecom(channel: Wecom, parcel: Parcel, journal: Journal, web: Web) -> Sent:
    url = web.url(channel.url.read("url"))
    route = Route(str(url), [Rate(20, 60)])
    parcel.choose_files(smallest=6, largest=20_000_000)
    text = parcel.chat_text(without_tags, lambda text: len(text.encode()) <= _MAX_TEXT_BYTES)

    async def post(kind: str, content: dict[str, str], key: str) -> None:
        _CODES.require_success(await web.post(url, encode({"msgtype": kind, kind: content})))

    # Uploads show nothing in the group, so they go first: if one fails, nothing has been said yet.
    uploads = {
        name: await _upload(web, url, one_line(file.name), await parcel.read(file))
        for name, file in parcel.file_parts()
        if not journal.has_sent(name)
    }
    await journal.send("message", route, partial(post, "text", {"content": text}))
    for name, media_id in uploads.items():
        await journal.send(name, route, partial(post, "file", {"media_id": media_id}))
    return Sent()


async def _upload(web: Web, url: httpx.URL, name: str, content: bytes) -> str:
    target = url.join("upload_media").copy_with(params={"key": url.params.get("key"), "type": "file"})
    document = _CODES.require_success(await web.upload(target, {"media": (name, content)}, {}, {}))
    if not isinstance(media_id := document.get("media_id"), str):
        raise UnavailableError("its answer to an upload had no `media_id`")
    return media_id
