"""Keys, accounts, streams and consumers: the same for the local stack and for every deployment."""
