class StartupError(Exception):
    """The daemon cannot start. The message is for the user."""
