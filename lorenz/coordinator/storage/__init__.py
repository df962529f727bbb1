"""Writing the ledger, and deleting old records."""
