"""Jira Cloud, through its REST API or through an MCP server."""

from lorenz.tracker.jira.providers import McpProvider, RestProvider
from lorenz.tracker.jira.tools import JiraPack

provider = RestProvider()
mcp_provider = McpProvider()
pack = JiraPack()
