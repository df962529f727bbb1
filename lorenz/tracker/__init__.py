"""The Tracker process, and the built-in providers.

A provider's `__init__.py` holds its options and its pack. Whatever loads a workflow imports that file, so it imports
the client and the tools, which need requests, only when they are asked for.
"""
