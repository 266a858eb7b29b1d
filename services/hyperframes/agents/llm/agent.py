"""The llm agent's skills. It starts with every stack, so the HTTP client and embeddings load on first use."""

import asyncio
from importlib import import_module

from hyperframes.agents.llm import knowledge, providers
from hyperframes.agents.llm.messages import (
    Answer,
    Binding,
    Chat,
    Passages,
    Quote,
    QuoteRequest,
    Quotes,
    Search,
)
from hyperframes.sdk import Agent, Context

agent = Agent("llm-agent")


async def _documents(bindings: list[Binding]) -> list[knowledge.Document]:
    return await asyncio.to_thread(knowledge.documents, bindings) if bindings else []


@agent.skill
async def quote(request: QuoteRequest) -> Quotes:
    """Checks an activity's models and knowledge, and gives what the engine needs to reserve a budget."""
    models = providers.load()
    size = len(knowledge.prefix("", "", await _documents(request.knowledge)).encode())
    if request.recall:
        (await asyncio.to_thread(import_module, "hyperframes.agents.llm.embeddings")).check(models)
    quotes = []
    for choice in request.models:
        endpoint = providers.Endpoint(choice.provider, models)
        price = endpoint.price(choice.model)
        quotes.append(
            Quote(
                **dict(choice),
                output_cap=choice.max_tokens or endpoint.settings.max_output_tokens,
                knowledge_bytes=size,
                input_price=price.input if price else None,
                output_price=price.output if price else None,
            )
        )
    return Quotes(quotes=quotes)


@agent.skill
async def chat(request: Chat, ctx: Context) -> Answer:
    """Asks a model once, and streams its text to whoever watches."""
    from hyperframes.agents.llm.completion import Completion

    traced = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": request.provider[:256],
        "gen_ai.request.model": request.model[:256],
        "gen_ai.request.max_tokens": request.max_tokens,
        "gen_ai.request.temperature": request.temperature,
    }
    ctx.metadata |= {key: fact for key, fact in traced.items() if fact is not None}
    endpoint = providers.Endpoint(request.provider, providers.load())
    static = [binding for binding in request.knowledge if binding.layer != knowledge.SEARCHED_ONLY]
    prefix = knowledge.prefix(request.system, request.process, await _documents(static))
    if static:
        ctx.add_step("static_context", data=prefix.encode())
    if request.remember:
        from hyperframes.agents.llm.recall import remember

        await remember(request.remember, ctx)
    return await Completion(request, endpoint, ctx).run(prefix)


@agent.skill
async def recall(request: Search, ctx: Context) -> Passages:
    """Finds the passages of the knowledge, and of the memory shared with it, that are nearest in meaning."""
    from hyperframes.agents.llm.recall import search

    return Passages(passages=await search(request, await _documents(request.knowledge), ctx))
