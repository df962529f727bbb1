"""Issues, settings, runs, and the messages between actors. Data only."""
