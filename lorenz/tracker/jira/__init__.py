"""Jira Cloud, through its REST API or through an MCP server."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

from lorenz.remote.loose import Json
from lorenz.sdk import Tool, ToolPack, TrackerClient, TrackerProvider, TrackerSettings
from lorenz.tracker.jira.jql import split_order
from lorenz.tracker.jira.mcp_arguments import TOOLS
from lorenz.tracker.jira.starter import MCP_STARTER, REST_STARTER
from lorenz.tracker.options import Options
from lorenz.tracker.tools import in_scope


class JiraProvider(TrackerProvider):
    option_keys = ("base_url", "email", "project_keys", "jql", "issue_type", "mcp")
    packs = ("jira",)

    def board_url(self, settings: TrackerSettings) -> str | None:
        base, keys = settings.options["base_url"], settings.options["project_keys"]
        return f"{base}/jira/software/c/projects/{quote(keys[0], safe='')}/issues" if base and keys else None


class RestProvider(JiraProvider):
    secret_keys = ("email",)
    fallback_env = {"base_url": "JIRA_BASE_URL", "email": "JIRA_EMAIL", "api_key": "JIRA_API_KEY"}
    starter = REST_STARTER

    def configure(self, settings: TrackerSettings, environ: Mapping[str, str]) -> Json:
        options = Options(settings.options, environ)
        site = _site(options)
        for key, variable in self.fallback_env.items():
            options.require(key, site.get(key, settings.api_key), f" for jira tracker. Set it, or export {variable}.")
        return options.finish(site | _issues(options))

    def connect(self, settings: TrackerSettings) -> TrackerClient:
        from lorenz.tracker.jira.rest import RestClient

        return RestClient(settings)


class McpProvider(JiraProvider):
    secret_keys = ("email", "mcp.token")
    fallback_env = {"base_url": "JIRA_BASE_URL"}
    starter = MCP_STARTER

    def configure(self, settings: TrackerSettings, environ: Mapping[str, str]) -> Json:
        options = Options(settings.options, environ)
        return options.finish(_site(options) | {"mcp": _server(options)} | _issues(options))

    def connect(self, settings: TrackerSettings) -> TrackerClient:
        from lorenz.tracker.jira.mcp import McpClient

        return McpClient(settings)


class JiraPack(ToolPack):
    option_keys = ("scope",)
    skills = (Path(__file__).with_name("lorenz-jira"),)

    def configure(self, options: Json, tracker: TrackerSettings, environ: Mapping[str, str]) -> Json:
        given = Options(options, environ, "tools.jira")
        return given.finish({"scope": given.scope(tracker.provider in ("jira", "jira-mcp"))})

    def tools(self, options: Json, tracker: TrackerSettings, client: TrackerClient) -> Sequence[Tool]:
        from lorenz.tracker.jira.tools import JiraTools

        return in_scope(JiraTools(client).tools(), options, client)


def _site(options: Options) -> Json:
    base_url = (options.text("base_url") or "").rstrip("/") or None
    return {"base_url": options.url("base_url", base_url), "email": options.text("email")}


def _issues(options: Options) -> Json:
    keys, jql = options.texts("project_keys"), options.text("jql")
    if not keys and not split_order(jql or "")[0]:
        options.fail("project_keys", "tracker.jql or tracker.project_keys is required for jira trackers")
    return {"project_keys": keys, "jql": jql, "issue_type": options.text("issue_type") or "Task"}


def _server(options: Options) -> Json:
    options.section("mcp", ("url", "token", "headers", "tools", "arguments"))
    url, headers = options.resolved(options.text("mcp.url")), options.map("mcp.headers", "a map of strings")
    options.require("mcp.url", url, " for jira-mcp tracker")
    if not all(isinstance(value, str) for value in headers.values()):
        options.fail("mcp.headers", "tracker.mcp.headers must be a map of strings")
    return {
        "url": options.url("mcp.url", url),
        "token": options.text("mcp.token"),
        "headers": headers,
        "tools": {job: options.text(f"mcp.tools.{job}") or "" for job in options.section("mcp.tools", TOOLS)},
        "arguments": options.map("mcp.arguments"),
    }


provider, mcp_provider, pack = RestProvider(), McpProvider(), JiraPack()
