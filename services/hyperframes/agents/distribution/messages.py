"""What the distribution agent is asked, and what it answers."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from hyperframes.sdk import Artifact

Reason = Literal["role", "not_selected", "unsupported", "too_large", "too_small"]


class _Message(BaseModel):
    title: str
    text: str = ""
    files: list[Artifact] = Field(default=[], max_length=50)
    rows: Artifact | None = Field(default=None, description="The row-level CSV, for roles that may read it.")

    def artifacts(self) -> list[Artifact]:
        everything = [*self.files, *([self.rows] if self.rows else [])]
        return list({(file.artifact_id, file.name): file for file in everything}.values())


class Handover(_Message):
    note: str | None = Field(default=None, description="A last line, which a router rule may set by role.")


class HandedOver(BaseModel):
    message: str
    files: list[Artifact]


class Delivery(_Message):
    channel: str = Field(description="A name in channels.yaml.")
    data: Any = Field(default=None, description="JSON to send along with the text.")
    language: str | None = Field(default=None, description="Of the footer: en or zh.")


class Omission(BaseModel):
    name: str
    reason: Reason


class SentFile(BaseModel):
    name: str
    sha256: str


class Receipt(BaseModel):
    channel: str
    type: str
    role: str
    status: Literal["delivered", "partial"] = Field(description="Partial: some addresses were refused.")
    delivery_id: str
    delivered_at: datetime
    message_id: str | None = Field(description="What the receiving system calls the message, if anything.")
    files: list[SentFile]
    omitted: list[Omission]
    shortened: bool = Field(description="Whether the text was cut to the channel's limit.")
    refused_recipients: list[str]
    rows_written: int | None


class Sent(BaseModel):
    """A channel's own part of the receipt."""

    message_id: str | None = None
    refused_recipients: list[str] = []
    rows_written: int | None = None
