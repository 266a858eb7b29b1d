"""From the bytes of a file to grids of text cells. Nothing here knows what a ledger is."""
