"""Ledgers that are fetched rather than uploaded. Each source leaves a file that is read like any other."""
