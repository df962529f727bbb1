"""The Web service: the API, the dashboard and /mcp. It stores nothing of its own."""
