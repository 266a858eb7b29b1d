"""The llm agent: the one process that knows the model providers' addresses and keys."""
