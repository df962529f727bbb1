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
from lorenz.tracker.jira.starter import MCP_STARTER, REST_STARTER
from lorenz.tracker.pack_scope import only_scope
from lorenz.tracker.tools import in_scope
from lorenz.workflow import provider_keys
from lorenz.workflow.option_faults import OptionFaults
from lorenz.workflow.provider_keys import BuiltIn, variable_of
from lorenz.workflow.values import unique_texts


class JiraProvider(TrackerProvider, BuiltIn):
    packs = ("jira",)

    def board_url(self, settings: TrackerSettings) -> str | None:
        base, keys = settings.options["base_url"], settings.options["project_keys"]
        projects = "projects" if settings.options.get("deployment") == "data_center" else "jira/software/c/projects"
        return f"{base}/{projects}/{quote(keys[0], safe='')}/issues" if base and keys else None


class RestProvider(JiraProvider):
    schema = provider_keys.JIRA
    starter = REST_STARTER

    def configure(self, settings: TrackerSettings, environ: Mapping[str, str]) -> Json:
        options, faults = settings.options, OptionFaults("tracker")
        site = _site(options, faults)
        site |= _deployment(options, site, faults)
        needed = {"base_url": site["base_url"], "api_key": settings.api_key}
        if site["deployment"] == "cloud":
            needed["email"] = site["email"]
        for key, value in needed.items():
            faults.require(key, value, f" for jira tracker. Set it, or export {variable_of(self.schema, key)}.")
        checked = site | _issues(options, faults) | _comments(options)
        faults.raise_any()
        return checked

    def connect(self, settings: TrackerSettings) -> TrackerClient:
        from lorenz.tracker.jira.cloud import CloudClient
        from lorenz.tracker.jira.data_center import DataCenterClient

        return (CloudClient if settings.options["deployment"] == "cloud" else DataCenterClient)(settings)


class McpProvider(JiraProvider):
    schema = provider_keys.JIRA_MCP
    starter = MCP_STARTER

    def configure(self, settings: TrackerSettings, environ: Mapping[str, str]) -> Json:
        options, faults = settings.options, OptionFaults("tracker")
        checked = _site(options, faults) | _issues(options, faults) | _comments(options)
        checked["mcp"] = _server(options["mcp"], faults)
        faults.raise_any()
        return checked

    def connect(self, settings: TrackerSettings) -> TrackerClient:
        from lorenz.tracker.jira.mcp import McpClient

        return McpClient(settings)


class JiraPack(ToolPack, BuiltIn):
    schema = provider_keys.PACK
    skills = (Path(__file__).with_name("lorenz-jira"),)

    def configure(self, options: Json, tracker: TrackerSettings, environ: Mapping[str, str]) -> Json:
        return only_scope("jira", options, has_issues=tracker.provider in ("jira", "jira-mcp"))

    def tools(self, options: Json, tracker: TrackerSettings, client: TrackerClient) -> Sequence[Tool]:
        from lorenz.tracker.jira.tools import JiraTools

        return in_scope(JiraTools(client).tools(), options, client)


def _site(options: Json, faults: OptionFaults) -> Json:
    base_url = (options["base_url"] or "").rstrip("/") or None
    faults.check_url("base_url", base_url)
    return {"base_url": base_url, "email": options["email"] or None}


def _deployment(options: Json, site: Json, faults: OptionFaults) -> Json:
    cloud_id = options["cloud_id"] or None
    if named := options["deployment"]:
        deployment = re.sub(r"[ _-]?center", "_center", named.lower())
    else:  # Only Cloud signs in with an email address.
        is_cloud = site["email"] or cloud_id or atlassian.is_cloud_site(site["base_url"] or "")
        deployment = "cloud" if is_cloud else "data_center"
    if deployment not in ("cloud", "data_center"):
        faults.add("deployment", "tracker.deployment must be cloud or data_center")
    elif cloud_id and deployment != "cloud":
        faults.add("cloud_id", "tracker.cloud_id would send a Data Center's token to Atlassian. Remove it.")
    return {"deployment": deployment, "cloud_id": cloud_id}


def _comments(options: Json) -> Json:
    users = options["users"]
    return {"users": None if users is None else unique_texts(users), "public_comments": options["public_comments"]}


def _issues(options: Json, faults: OptionFaults) -> Json:
    keys, jql = unique_texts(options["project_keys"]), options["jql"] or None
    if not keys and not split_order(jql or "")[0]:
        faults.add("project_keys", "tracker.jql or tracker.project_keys is required for jira trackers")
    if not all(isinstance(values, dict) for values in options["transition_fields"].values()):
        example = "{Done: {resolution: {name: Fixed}}}"
        faults.add("transition_fields", f"tracker.transition_fields must map each status to fields, as in {example}")
    link_types = {kind: name or None for kind, name in options["link_types"].items()}
    as_given = {key: options[key] for key in ("issue_type", "create_fields", "transition_fields")}
    return as_given | {"project_keys": keys, "jql": jql, "link_types": link_types}


def _server(mcp: Json, faults: OptionFaults) -> Json:
    faults.require("mcp.url", mcp["url"], " for jira-mcp tracker")
    faults.check_url("mcp.url", mcp["url"])
    if empty := [name for name, value in mcp["headers"].items() if value is None]:
        faults.add("mcp.headers", f"tracker.mcp.headers.{empty[0]} has no value. If it names a variable, export it.")
    if None in mcp["transitions"].values():
        faults.add("mcp.transitions", "tracker.mcp.transitions must be a map of strings")
    return mcp | {
        "email": mcp["email"] or None,
        "token": mcp["token"] or None,
        "tools": {job: name for job, name in mcp["tools"].items() if name is not None},  # A blank turns it off.
        "transitions": {state_key(name): status for name, status in mcp["transitions"].items()},
    }


provider, mcp_provider, pack = RestProvider(), McpProvider(), JiraPack()
