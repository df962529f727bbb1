"""Git: the project's home repository on the daemon's machine, and the checkouts that hosts make from it."""
