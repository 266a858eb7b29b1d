"""What the engine and the llm agent say to each other. No address or key has a place here."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Binding(_Request):
    source: str
    layer: str = "KNOWLEDGE"
    keys: list[str] = []


class Choice(_Request):
    provider: str
    model: str
    temperature: float | None = None
    max_tokens: int | None = None


class QuoteRequest(_Request):
    models: list[Choice]
    knowledge: list[Binding] = []
    recall: bool = False


class Quote(Choice):
    output_cap: int
    knowledge_bytes: int
    input_price: float | None
    output_price: float | None


class Quotes(BaseModel):
    quotes: list[Quote]


class OldRound(_Request):
    conversation: str
    number: int
    messages: list[dict[str, Any]]


class Chat(Choice):
    task: str
    system: str = ""
    process: str = ""
    knowledge: list[Binding] = []
    tools: list[dict[str, Any]] = []
    rounds: list[list[dict[str, Any]]] = []
    may_call: bool = True
    answer_schema: dict[str, Any] | None = None
    remember: OldRound | None = None


class ToolCall(BaseModel):
    id: str = ""
    name: str = ""
    arguments: str = ""


class Answer(BaseModel):
    text: str
    tool_calls: list[ToolCall]
    finish_reason: str
    refusal: str | None
    reasoning: str | None


class Search(_Request):
    query: str = Field(min_length=1, max_length=2000)
    knowledge: list[Binding] = []
    conversation: str | None = None
    limit: int = Field(default=5, ge=1, le=50)


class Passage(BaseModel):
    source: str
    text: str
    score: float


class Passages(BaseModel):
    passages: list[Passage]
