"""The auditor: the index of the ledger, its checkpoints, lineage, evidence and erasure."""
