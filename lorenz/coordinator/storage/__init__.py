"""Writing the ledger, and letting go of what is old."""
