"""Search by meaning, over an activity's knowledge and the context memory that the llm agent may read."""

import asyncio
import heapq
import json
import re
from contextlib import suppress
from datetime import timedelta
from itertools import pairwise
from math import sumprod
from typing import Any

from hyperframes.agents.llm import embeddings, providers
from hyperframes.agents.llm.knowledge import Document, headings
from hyperframes.agents.llm.messages import OldRound, Passage, Search
from hyperframes.sdk import Context, RejectedError

_PASSAGE_BYTES = 800
_ROUNDS_KEPT = 250
"""A context has room for 1,000 entries, and other agents need some."""
_ROUND_CHARACTERS = 40_000
_BREAKS = (r"(?<=\n\n)", r"(?<=\n)", r"(?<=[.!?;。！？；])", r"(?<=\s)", r"(?<=.)")


async def remember(old: OldRound, ctx: Context) -> None:
    """Keep a round that has left the model's window where its own searches will find it."""
    calls = [call["function"] for call in old.messages[0].get("tool_calls", ())]
    lines = [f"{call['name']} {call['arguments']}" for call in calls]
    text = "\n".join([*lines, *(message["content"] for message in old.messages if message.get("content"))])
    with suppress(RejectedError):  # A full memory must not stop the model.
        name = f"{old.conversation}/{old.number % _ROUNDS_KEPT}"
        await ctx.memory.put(name, text[:_ROUND_CHARACTERS], ttl=timedelta(days=30))


async def search(request: Search, known: list[Document], ctx: Context) -> list[Passage]:
    texts = [(document.source, document.text) for document in known]
    for (agent, name), value in (await ctx.memory.readable()).items():
        if agent != ctx.frame.receiver:
            texts.append((f"memory of {agent}: {name}", _as_text(value)))
        elif name.startswith(f"{request.conversation}/"):
            texts.append(("an earlier round", _as_text(value)))
    found = await asyncio.to_thread(lambda: [(source, p) for source, text in texts for p in passages(text)])
    if not found:
        return []
    query, vectors = await embeddings.embed(request.query, [p for _, p in found], providers.load(), ctx)
    scores = await asyncio.to_thread(lambda: [sumprod(query, vector) for vector in vectors])
    best = heapq.nlargest(request.limit, range(len(found)), key=scores.__getitem__)
    return [Passage(source=found[i][0], text=found[i][1], score=round(scores[i], 4)) for i in best]


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def passages(text: str) -> list[str]:
    """Pieces that an embedding model can read whole. Each Markdown heading starts a new one."""
    starts = [0, *(heading.start() for heading in headings(text)), len(text)]
    sections = [text[start:end] for start, end in pairwise(starts)]
    return [piece.strip() for section in sections for piece in _split(section, 0) if piece.strip()]


def _split(text: str, level: int) -> list[str]:
    if len(text.encode()) <= _PASSAGE_BYTES:
        return [text]
    pieces = [""]
    for part in re.split(_BREAKS[level], text):
        if len((pieces[-1] + part).encode()) <= _PASSAGE_BYTES:
            pieces[-1] += part
        else:
            pieces += _split(part, level + 1)
    return pieces
