"""The Web service: the API, the dashboard and /mcp. It owns nothing."""
