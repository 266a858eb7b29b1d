"""The contracts, rules and workflows that every project has unless it overrides them."""
