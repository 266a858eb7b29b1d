"""The workflow engine: a pure state machine (`core`, `kinds`, `decide`) in a durable shell."""
