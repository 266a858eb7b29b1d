"""The memory service: artifacts and context memory, behind the grants that seals carry."""
