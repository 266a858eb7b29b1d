"""What one channel is to receive: the message and files that its role allows, cut to its limits."""

import json
from bisect import bisect_right
from collections.abc import Callable
from fnmatch import fnmatch
from pathlib import Path

from hyperframes.agents.distribution.messages import Delivery, Omission, Reason
from hyperframes.agents.distribution.settings import Channel
from hyperframes.sdk import Artifact, Context

_NOT_ATTACHED = {
    "en": "Not attached: {files}",
    "zh": "未附上的文件：{files}",
}
_REFERENCE = {"en": "Reference: {id}", "zh": "编号：{id}"}
_RENDITIONS = (".md", ".html", ".json")
_MAX_TITLE = 200
_MAX_LISTING = 200


class Parcel:
    def __init__(self, request: Delivery, channel: Channel, ctx: Context) -> None:
        self._ctx = ctx
        self._channel = channel
        self._language = "zh" if (request.language or "").lower().startswith("zh") else "en"
        # An operator runs the system and sees no payloads, so is told only that something happened.
        self.sees_payloads = channel.role != "operator"
        self.title = one_line(request.title)[:_MAX_TITLE]
        self.text = request.text if self.sees_payloads else ""
        self.data = request.data if self.sees_payloads else None
        self.reference = ctx.frame.context_id
        self.time = ctx.frame.anchor_timestamp
        self.rows = request.rows
        self.shortened = False
        self.omitted: list[Omission] = []
        self.files = request.artifacts()
        self.keep(lambda file: self.sees_payloads and file.readable_by(channel.role), "role")

    def choose_files(self, *, smallest: int = 0, largest: float = 0, in_all: float = float("inf")) -> None:
        """Leave the files that the channel wants and can carry. With no `largest`, it carries none."""
        self.select(pdf_stands_for_all=True)
        if not largest:
            self.keep(lambda file: False, "unsupported")
        self.keep(lambda file: file.size >= smallest, "too_small")
        room = in_all
        for file in list(self.files):
            if file.size <= min(room, largest):
                room -= file.size
            else:
                self._omit(file, "too_large")

    def select(self, *, pdf_stands_for_all: bool) -> None:
        patterns = self._channel.attach
        if patterns is not None:
            self.keep(
                lambda file: any(fnmatch(file.name.lower(), p.lower()) for p in patterns), "not_selected"
            )
        elif pdf_stands_for_all and any(file.name.lower().endswith(".pdf") for file in self.files):
            self.keep(lambda file: not file.name.lower().endswith(_RENDITIONS), "not_selected")

    def file_parts(self) -> list[tuple[str, Artifact]]:
        """Each file under a name that stays the same if the channel's settings change between tries."""
        return [(f"file {one_line(file.name)[:100]} ({file.sha256[:8]})", file) for file in self.files]

    async def read(self, file: Artifact) -> bytes:
        """Read as the channel's role, so that the memory service has the last word."""
        return await self._ctx.artifacts.read(file, as_role=self._channel.role)

    async def download(self, file: Artifact) -> Path:
        return await self._ctx.artifacts.download(file, as_role=self._channel.role)

    def body(self) -> str:
        data = "" if self.data is None else json.dumps(self.data, ensure_ascii=False, indent=1)
        return _paragraphs(self.text, data)

    def footer(self) -> str:
        """Names files that the reader may have but did not get. Those above their role go unmentioned."""
        missing = [file.name for file in self.omitted if file.reason not in ("role", "not_selected")]
        listing = one_line(", ".join(missing))[:_MAX_LISTING]
        lines = [_NOT_ATTACHED[self._language].format(files=listing)] if missing else []
        return "\n".join([*lines, _REFERENCE[self._language].format(id=self.reference)])

    def chat_text(self, escape: Callable[[str], str], fits: Callable[[str], bool], keyword: str = "") -> str:
        """The longest text that fits. It is cut before it is escaped, so no escape is cut in half."""
        whole, footer = _paragraphs(f"{keyword} {self.title}", self.body()), self.footer()

        def cut(length: int) -> str:
            return escape(_paragraphs(whole if length == len(whole) else whole[:length] + "…", footer))

        if fits(text := cut(len(whole))):
            return text
        self.shortened = True
        return cut(
            max(0, bisect_right(range(len(whole)), False, key=lambda length: not fits(cut(length))) - 1)
        )

    def keep(self, wanted: Callable[[Artifact], bool], reason: Reason) -> None:
        for file in [file for file in self.files if not wanted(file)]:
            self._omit(file, reason)

    def _omit(self, file: Artifact, reason: Reason) -> None:
        self.files.remove(file)
        self.omitted.append(Omission(name=file.name, reason=reason))


def one_line(text: str) -> str:
    return "".join(filter(str.isprintable, " ".join(text.split())))


def without_tags(text: str) -> str:
    """Feishu and WeCom read mentions and links even in plain text, and have no way to escape them."""
    return text.replace("<", "＜").replace("](", "] (")


def _paragraphs(*parts: str) -> str:
    return "\n\n".join(part.strip() for part in parts if part.strip())
