"""Lorenz as a client of the Agent Client Protocol. `agent` is the way in."""
