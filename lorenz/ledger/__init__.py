"""What Lorenz stores: the ledger (SQLite) and the event log (JSON Lines)."""
