"""The Dispatcher starts jobs, finds them again after a restart, and reports when each has ended."""
