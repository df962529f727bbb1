"""Which issue starts next, and where."""
