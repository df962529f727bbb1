"""A live run: its reports, its orders, its hand-off and its end."""
