"""The `lorenz` command."""
