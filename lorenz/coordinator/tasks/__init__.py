"""What becomes of a task: its phase, its messages, and what the tracker and people do to it."""
