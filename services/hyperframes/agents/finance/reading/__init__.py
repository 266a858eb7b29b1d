"""From grids of text to typed ledger rows, settled by evidence or refused with the option to pass."""
