"""Lorenz turns tracker issues into coding-agent runs. The public Python surface is `lorenz.sdk`."""

__version__ = "0.2.0"
