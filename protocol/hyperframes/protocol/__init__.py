"""The protocol: frames, signatures, contracts, rules and workflows. Nothing here does I/O or reads a clock."""
