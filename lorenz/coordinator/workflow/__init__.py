"""Which workflow is in force."""
