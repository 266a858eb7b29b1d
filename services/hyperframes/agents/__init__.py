"""The built-in agents. Each uses only the public SDK, as a project's own would."""
