"""Supervised actors in separate processes, linked by ZeroMQ."""
