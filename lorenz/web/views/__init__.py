"""The replies, as plain data. The command line uses them with no daemon, so Tornado stays out of here."""
