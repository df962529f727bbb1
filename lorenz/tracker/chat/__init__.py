"""What Slack and Discord share: a thread is an issue, and its state is folded from its messages.

`posts`, `fold` and `text` are pure. `mirror` keeps a copy of the threads, and `client` serves the daemon from it.
"""
