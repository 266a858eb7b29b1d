"""Texts as unit vectors, from a provider's endpoint or a local ONNX model."""

import asyncio
import math
from array import array
from collections import OrderedDict
from collections.abc import Sequence
from contextlib import nullcontext
from functools import cache, lru_cache
from hashlib import blake2b
from importlib.util import find_spec
from pathlib import Path

import msgspec

from hyperframes.agents.llm import transport
from hyperframes.agents.llm.providers import FILE_NAME, Embeddings, Endpoint, Models
from hyperframes.sdk import BadInputError, Context, SkillError

Vector = Sequence[float]

_BATCH = 64
_REMEMBERED = 50_000
_LOCAL_TOKENS = 256
_LOCAL_LIBRARIES = ("onnxruntime", "tokenizers", "huggingface_hub")


class _Embedding(msgspec.Struct):
    embedding: list[float]
    index: int = 0


class _Response(msgspec.Struct):
    data: list[_Embedding]
    usage: dict[str, object] | None = None


def check(models: Models) -> Embeddings:
    if (choice := models.embeddings) is None:
        remedy = "`embeddings: {local: Xenova/all-MiniLM-L6-v2}` or `embeddings: {provider: ..., model: ...}`"
        raise BadInputError(f"recall needs embeddings; add {remedy} to {FILE_NAME}")
    if choice.provider:
        Endpoint(choice.provider, models)
    elif not all(map(find_spec, _LOCAL_LIBRARIES)):
        raise BadInputError("local embeddings need the `recall` extra; install HyperFrames with [recall]")
    return choice


@cache
def _known() -> OrderedDict[bytes, Vector]:
    """By the hash of model and text, so it holds no text and can only save work."""
    return OrderedDict()


@lru_cache(maxsize=1)
def _indexing(_: asyncio.AbstractEventLoop) -> asyncio.Lock:
    return asyncio.Lock()


async def embed(query: str, texts: list[str], models: Models, ctx: Context) -> tuple[Vector, list[Vector]]:
    """Searches that start together take turns at the texts that are new, so that each is paid for once."""
    choice, known = repr(check(models)), _known()
    keys = {text: blake2b(f"{choice} {text}".encode(), digest_size=16).digest() for text in (query, *texts)}
    indexed = all(keys[text] in known for text in texts)
    async with nullcontext() if indexed else _indexing(asyncio.get_running_loop()):
        vectors = await _vectors(keys, models, ctx)
    return vectors[query], [vectors[text] for text in texts]


async def _vectors(keys: dict[str, bytes], models: Models, ctx: Context) -> dict[str, Vector]:
    choice, known = check(models), _known()
    vectors = {text: known[key] for text, key in keys.items() if key in known}
    # Texts of one length share a batch, since a batch is padded to its longest.
    new = sorted(keys.keys() - vectors.keys(), key=lambda text: (len(text), text))
    for start in range(0, len(new), _BATCH):
        batch = new[start : start + _BATCH]
        if choice.local:
            raw = await asyncio.to_thread(_embed_locally, choice.local, batch)
        else:
            raw = await _ask(Endpoint(str(choice.provider), models), str(choice.model), batch, ctx)
        for text, numbers in zip(batch, raw, strict=True):
            length = math.hypot(*numbers) or 1
            vectors[text] = known[keys[text]] = array("f", [number / length for number in numbers])
        while len(known) > _REMEMBERED:
            known.popitem(last=False)
        if len(new) > _BATCH:
            ctx.progress("Indexing the knowledge", start / len(new))
    return vectors


async def _ask(endpoint: Endpoint, model: str, texts: list[str], ctx: Context) -> list[list[float]]:
    ctx.metadata |= {
        "gen_ai.operation.name": "embeddings",
        "gen_ai.provider.name": endpoint.name,
        "gen_ai.request.model": model[:256],
    }
    body = {"model": model, "input": texts, "encoding_format": "float"}
    async with transport.post(endpoint, "/embeddings", body, ctx.progress) as response:
        content = await transport.read(endpoint, response)
    try:
        answer = msgspec.json.decode(content, type=_Response)
    except ValueError:
        answer = _Response([])
    if len(answer.data) != len(texts):
        message = f"{endpoint.name} gave no embedding for each text; check that {model} makes embeddings"
        raise SkillError(message, code="provider_error")
    reported, price = (answer.usage or {}).get("prompt_tokens"), endpoint.price(model)
    tokens = reported if isinstance(reported, int) else sum(map(len, texts)) // 3
    # However many batches it takes, a search counts as the one call that the engine reserved.
    calls = 0 if "usage_calls" in ctx.metadata else 1
    ctx.report_usage(input_tokens=tokens, cost=tokens * price.input / 1e6 if price else 0, calls=calls)
    return [item.embedding for item in sorted(answer.data, key=lambda item: item.index)]


def _embed_locally(name: str, texts: list[str]) -> list[list[float]]:
    try:
        model = _local_model(name)
    except Exception as error:  # The hub, the tokenizer and the runtime share no narrower class.
        message = (
            f"{name} cannot be loaded ({type(error).__name__}); it needs tokenizer.json and onnx/model.onnx"
        )
        raise SkillError(message, code="no_embedding_model") from error
    return model.embed(texts)


class _LocalModel:
    def __init__(self, name: str) -> None:
        import onnxruntime  # type: ignore[import-untyped]
        from huggingface_hub import hf_hub_download
        from tokenizers import Padding, Tokenizer, Truncation

        tokenizer, weights = (
            str(Path(name, file)) if Path(name).is_dir() else hf_hub_download(name, file)
            for file in ("tokenizer.json", "onnx/model.onnx")
        )
        settings = Tokenizer.from_file(tokenizer)
        settings.truncation, settings.padding = Truncation(_LOCAL_TOKENS), Padding()
        self._tokenizer = settings.compile()
        self._session = onnxruntime.InferenceSession(weights, providers=["CPUExecutionProvider"])

    def embed(self, texts: list[str]) -> list[list[float]]:
        """The sum of each text's token vectors, which points the same way as their mean."""
        import numpy

        encoded = self._tokenizer.encode_batch(texts)
        ids = numpy.array([text.ids for text in encoded], dtype=numpy.int64)
        mask = numpy.array([text.attention_mask for text in encoded], dtype=numpy.int64)
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": numpy.zeros_like(ids)}
        states = self._session.run(None, {i.name: inputs[i.name] for i in self._session.get_inputs()})[0]
        vectors: list[list[float]] = (states * mask[:, :, None]).sum(axis=1).tolist()
        return vectors


_local_model = lru_cache(maxsize=1)(_LocalModel)
