"""Lorenz as a client of the Agent Client Protocol. Start reading at `agent.py`."""
