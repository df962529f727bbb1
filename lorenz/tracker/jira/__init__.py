"""Jira Cloud and Jira Data Center, through the REST API or through an MCP server."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

from lorenz.model.issue import state_key
from lorenz.model.json_values import Json
from lorenz.sdk import Tool, ToolPack, TrackerClient, TrackerProvider, TrackerSettings
from lorenz.tracker.jira import atlassian
from lorenz.tracker.jira.jql import split_order
from lorenz.tracker.jira.mcp_arguments import TOOLS
from lorenz.tracker.jira.starter import MCP_STARTER, REST_STARTER
from lorenz.tracker.options import Options
from lorenz.tracker.tools import in_scope

LINK_TYPES = ("blocks", "relates")


class JiraProvider(TrackerProvider):
    option_keys = (
        *("base_url", "email", "deployment", "cloud_id", "project_keys", "jql", "issue_type", "mcp"),
        *("create_fields", "transition_fields", "link_types", "users", "public_comments"),
    )
    packs = ("jira",)

    def board_url(self, settings: TrackerSettings) -> str | None:
        base, keys = settings.options["base_url"], settings.options["project_keys"]
        projects = "projects" if settings.options.get("deployment") == "data_center" else "jira/software/c/projects"
        return f"{base}/{projects}/{quote(keys[0], safe='')}/issues" if base and keys else None


class RestProvider(JiraProvider):
    secret_keys = ("email",)
    fallback_env = {"base_url": "JIRA_BASE_URL", "email": "JIRA_EMAIL", "api_key": "JIRA_API_KEY"}
    starter = REST_STARTER

    def configure(self, settings: TrackerSettings, environ: Mapping[str, str]) -> Json:
        options = Options(settings.options, environ)
        site = _site(options)
        site |= _deployment(options, site)
        for key, variable in self.fallback_env.items():
            if key != "email" or site["deployment"] == "cloud":
                ending = f" for jira tracker. Set it, or export {variable}."
                options.require(key, site.get(key, settings.api_key), ending)
        return options.finish(site | _issues(options) | _comments(options))

    def connect(self, settings: TrackerSettings) -> TrackerClient:
        from lorenz.tracker.jira.cloud import CloudClient
        from lorenz.tracker.jira.data_center import DataCenterClient

        return (CloudClient if settings.options["deployment"] == "cloud" else DataCenterClient)(settings)


class McpProvider(JiraProvider):
    secret_keys = ("email", "mcp.email", "mcp.token", "mcp.headers")
    fallback_env = {"base_url": "JIRA_BASE_URL"}
    starter = MCP_STARTER

    def configure(self, settings: TrackerSettings, environ: Mapping[str, str]) -> Json:
        options = Options(settings.options, environ)
        return options.finish(_site(options) | {"mcp": _server(options)} | _issues(options) | _comments(options))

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


def _deployment(options: Options, site: Json) -> Json:
    """Only Cloud signs in with an email address."""
    cloud_id, named = options.resolved(options.text("cloud_id")) or None, options.text("deployment")
    is_cloud = site["email"] or cloud_id or atlassian.is_cloud_site(site["base_url"] or "")
    deployment = re.sub(r"[ _-]?center", "_center", named.lower()) if named else "cloud" if is_cloud else "data_center"
    if deployment not in ("cloud", "data_center"):
        options.fail("deployment", "tracker.deployment must be cloud or data_center")
    elif cloud_id and deployment != "cloud":
        options.fail("cloud_id", "tracker.cloud_id would send a Data Center's token to Atlassian. Remove it.")
    return {"deployment": deployment, "cloud_id": cloud_id}


def _comments(options: Options) -> Json:
    is_public = options.given.get("public_comments", False)
    if not isinstance(is_public, bool):
        options.fail("public_comments", "tracker.public_comments must be true or false")
    return {"users": options.texts("users") if "users" in options.given else None, "public_comments": is_public}


def _issues(options: Options) -> Json:
    keys, jql = options.texts("project_keys"), options.text("jql")
    if not keys and not split_order(jql or "")[0]:
        options.fail("project_keys", "tracker.jql or tracker.project_keys is required for jira trackers")
    by_status = options.map("transition_fields")
    if not all(isinstance(values, dict) for values in by_status.values()):
        example = "{Done: {resolution: {name: Fixed}}}"
        options.fail("transition_fields", f"tracker.transition_fields must map each status to fields, as in {example}")
    options.section("link_types", LINK_TYPES)
    return {
        "project_keys": keys,
        "jql": jql,
        "issue_type": options.text("issue_type") or "Task",
        "create_fields": options.map("create_fields"),
        "transition_fields": {str(status): values for status, values in by_status.items()},
        "link_types": {kind: options.text(f"link_types.{kind}") for kind in LINK_TYPES},
    }


def _server(options: Options) -> Json:
    options.section("mcp", ("url", "email", "token", "headers", "tools", "arguments", "transitions"))
    url, headers = options.resolved(options.text("mcp.url")), options.map("mcp.headers", "a map of strings")
    options.require("mcp.url", url, " for jira-mcp tracker")
    if empty := [name for name, value in headers.items() if value is None]:
        options.fail("mcp.headers", f"tracker.mcp.headers.{empty[0]} has no value. If it names a variable, export it.")
    targets = options.map("mcp.transitions", "a map of strings")
    for key, values in (("mcp.headers", headers), ("mcp.transitions", targets)):
        if not all(isinstance(value, str) for value in values.values()):
            options.fail(key, f"tracker.{key} must be a map of strings")
    return {
        "url": options.url("mcp.url", url),
        "email": options.text("mcp.email"),
        "token": options.text("mcp.token"),
        "headers": headers,
        "tools": {job: options.text(f"mcp.tools.{job}") or "" for job in options.section("mcp.tools", TOOLS)},
        "arguments": options.map("mcp.arguments"),
        "transitions": {state_key(str(name)): status for name, status in targets.items()},
    }


provider, mcp_provider, pack = RestProvider(), McpProvider(), JiraPack()
