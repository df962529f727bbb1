"""The routes of the HTTP API. Each asks for what it needs, and has a view shape the reply."""
