"""The options and starters of `jira` and `jira-mcp`."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from lorenz.sdk import Starter, TrackerClient, TrackerProvider, TrackerSettings
from lorenz.tracker.jira.jql import split_order
from lorenz.tracker.jira.mcp_arguments import TOOLS
from lorenz.tracker.remote.options import Options
from lorenz.workflow.reader import snake_case
from lorenz.workflow.values import VARIABLE

SCOPE = """\
project_keys: [ENG]  # Or `jql:` with a filter of your own.
# An issue runs only if it has the label `agent` and is assigned to this account, or to `assignee:`.
active_states: [To Do, In Progress]
terminal_states: [Done]
"""
INSTRUCTIONS = """\
Move {{ issue.identifier }} to "In Progress" with `jira_update_status` when you begin.
Report in one comment: write it with `jira_comment`, and keep it current with `jira_update_comment`.
When the work is finished and checked, move the issue to "Done".
"""
FIRST_ISSUE = "Then give an issue the label `agent`, and assign it to that account."


class JiraProvider(TrackerProvider):
    option_keys = ("base_url", "email", "project_keys", "jql", "issue_type", "mcp")
    packs = ("jira",)

    def configure(self, settings: TrackerSettings, environ: Mapping[str, str]) -> dict[str, Any]:
        options = Options(settings.options)
        values: dict[str, Any] = {
            "base_url": (options.text("base_url") or "").rstrip("/") or None,
            "email": options.text("email"),
            "project_keys": options.texts("project_keys"),
            "jql": options.text("jql"),
            "issue_type": options.text("issue_type") or "Task",
        }
        options.url("base_url", values["base_url"])
        values |= self.configure_access(settings, values, options, environ)
        if not values["project_keys"] and not split_order(values["jql"] or "")[0]:
            options.fail("project_keys", "tracker.jql or tracker.project_keys is required for jira trackers")
        options.finish()
        return values

    def board_url(self, settings: TrackerSettings) -> str | None:
        base, keys = settings.options["base_url"], settings.options["project_keys"]
        return f"{base}/jira/software/c/projects/{quote(keys[0], safe='')}/issues" if base and keys else None

    def configure_access(
        self, settings: TrackerSettings, values: dict[str, Any], options: Options, environ: Mapping[str, str]
    ) -> dict[str, Any]:
        raise NotImplementedError


class RestProvider(JiraProvider):
    secret_keys = ("email",)
    fallback_env = {"base_url": "JIRA_BASE_URL", "email": "JIRA_EMAIL", "api_key": "JIRA_API_KEY"}
    starter = Starter(
        settings=(
            "base_url: $JIRA_BASE_URL  # Such as https://example.atlassian.net.\n"
            "email: $JIRA_EMAIL\n"
            "api_key: $JIRA_API_KEY  # Agents don't see it; they use the jira_* tools.\n" + SCOPE
        ),
        instructions=INSTRUCTIONS,
        next_steps=(
            "Create an API token at https://id.atlassian.com/manage-profile/security/api-tokens, export JIRA_BASE_URL, "
            f"JIRA_EMAIL and JIRA_API_KEY, and put your project's key in project_keys. {FIRST_ISSUE}"
        ),
    )

    def configure_access(
        self, settings: TrackerSettings, values: dict[str, Any], options: Options, environ: Mapping[str, str]
    ) -> dict[str, Any]:
        for key, variable in self.fallback_env.items():
            if not (settings.api_key if key == "api_key" else values[key]):
                options.fail(key, f"tracker.{key} is required for jira tracker. Set it, or export {variable}.")
        return {}

    def connect(self, settings: TrackerSettings) -> TrackerClient:
        from lorenz.tracker.jira.rest import RestClient  # Only the Tracker pays for importing an HTTP client.

        return RestClient(settings)


class McpProvider(JiraProvider):
    secret_keys = ("email", "mcp.token")
    fallback_env = {"base_url": "JIRA_BASE_URL"}
    starter = Starter(
        settings=(
            "mcp:\n"
            "  url: $JIRA_MCP_URL  # The server's Streamable HTTP address.\n"
            "  token: $JIRA_MCP_TOKEN  # Sent as a bearer token, if it is set.\n"
            "  # arguments: {cloudId: example.atlassian.net}  # Atlassian's own server needs this.\n" + SCOPE
        ),
        instructions=INSTRUCTIONS,
        next_steps=(
            "Export JIRA_MCP_URL, and JIRA_MCP_TOKEN if the server asks for one, and put your project's key in "
            f"project_keys. The server signs in to Jira with an account of its own. {FIRST_ISSUE}"
        ),
    )

    def configure_access(
        self, settings: TrackerSettings, values: dict[str, Any], options: Options, environ: Mapping[str, str]
    ) -> dict[str, Any]:
        def fail(message: str) -> None:
            options.fail("mcp", message)

        def section(given: Any, path: str, known: tuple[str, ...]) -> dict[str, Any]:
            if not isinstance(given, dict | None):
                fail(f"{path} must be a map")
                return {}
            found = {snake_case(str(key)): value for key, value in (given or {}).items() if value is not None}
            if unknown := [key for key in found if key not in known]:
                fail(f"unsupported {path} key(s): {', '.join(unknown)} (known keys: {', '.join(known)})")
            return found

        mcp = section(settings.options.get("mcp"), "tracker.mcp", ("url", "token", "headers", "tools", "arguments"))
        tools = section(mcp.get("tools"), "tracker.mcp.tools", tuple(TOOLS))
        headers, fixed = mcp.get("headers", {}), mcp.get("arguments", {})
        if not isinstance(headers, dict) or not all(isinstance(value, str) for value in headers.values()):
            fail("tracker.mcp.headers must be a map of strings")
        if not isinstance(fixed, dict):
            fail("tracker.mcp.arguments must be a map")
        texts = {key: mcp.get(key, "") for key in ("url", "token")} | {f"tools.{job}": tools[job] for job in tools}
        if mistyped := [key for key, value in texts.items() if not isinstance(value, str)]:
            fail(f"tracker.mcp.{mistyped[0]} must be a string")
            return {}
        url, token = texts["url"], texts["token"]
        if reference := VARIABLE.fullmatch(url):
            url = environ.get(reference[1], "")
        if not url.strip():
            fail("tracker.mcp.url is required for jira-mcp tracker")
        options.url("mcp.url", url.strip())
        return {
            "mcp": {"url": url.strip(), "token": token.strip(), "headers": headers, "tools": tools, "arguments": fixed}
        }

    def connect(self, settings: TrackerSettings) -> TrackerClient:
        from lorenz.tracker.jira.mcp import McpClient  # Only the Tracker pays for importing an HTTP client.

        return McpClient(settings)
