"""The `hyperframes` command and the local stack."""
