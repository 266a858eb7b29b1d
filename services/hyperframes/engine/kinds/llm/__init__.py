"""LLM_AGENT: the engine drives the loop, so that each model call and each tool call is a durable, signed step."""
