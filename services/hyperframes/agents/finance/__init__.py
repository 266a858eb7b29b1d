"""The finance agent: reads a ledger and orders, and answers with exact figures."""
