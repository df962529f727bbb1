"""The options of the built-in trackers, tool packs, forges and worker drivers: the rest of keys.py's schema."""

from collections.abc import Iterator

from lorenz.workflow.forge_clis import FORGE_CLIS
from lorenz.workflow.keys import Key, Table
from lorenz.workflow.redaction import names_a_secret
from lorenz.workflow.values import ANY, BOOL, ID, LINE, LIST, MAP, NUMBER, TEXT, text_map


class BuiltIn:
    """A provider whose options are declared here. Its `configure` gets each of them, of its type or as its default.

    A plug-in declares only names, in `option_keys`, and gets the values as they were written.
    """

    schema: Table


def _api_key(variable: str) -> Key:
    return Key(TEXT, None, "The tracker's credential.", secret=True, variable=variable)


# fmt: off
def _repository(prefix: str) -> dict[str, Key | Table]:
    return {
        "api_key": _api_key(f"{prefix}_TOKEN"),
        "repo": Key(TEXT, None, "The repository whose issues run.", variable=f"{prefix}_REPO"),
        "label": Key(TEXT, "agent", "Only issues with this label count."),
    }


def _chat(prefix: str, marker: str) -> dict[str, Key | Table]:
    return {
        "api_key": _api_key(f"{prefix}_BOT_TOKEN"),
        "bot_user_id": Key(ID, None, "The bot's own user.", variable=f"{prefix}_BOT_USER_ID"),
        "channels": Key(LIST, (), "The channels in which a mention makes an issue.", expands=True),
        "users": Key(LIST, None, "Whose mentions and replies count. Unset: everyone's.", expands=True),
        "emoji_states": Key(text_map("a mapping of emoji to state names"), {}, "Reactions that show a state."),
        "marker_emoji": Key(TEXT, marker, "The reaction that marks a message as an issue."),
        "scan_lookback_days": Key(NUMBER, 0, "How far back a channel is read. 0: all of it."),
    }


PACK = Table({"scope": Key(TEXT, None, "`all`: the tools may change any issue. `issue`: only the run's own.")})

LOCAL = Table({
    "path": Key(TEXT, None, "The board's folder."),
    "id_prefix": Key(TEXT, None, "What stands before the number of a card."),
    "format": Key(TEXT, None, "The tool whose board it is. Unset: what the folder shows."),
})
LOCAL_PACK = Table(LOCAL.keys | PACK.keys)

LINEAR = Table({
    "api_key": _api_key("LINEAR_API_KEY"),
    "assignee": Key(TEXT, None, "Only issues assigned to this user run.", variable="LINEAR_ASSIGNEE"),
    "project_slug": Key(TEXT, None, "The project, by its slug or address.", expands=True),
    "project_slugs": Key(LIST, (), "Several projects.", expands=True),
    "project_labels": Key(LIST, (), "Every project that has one of these labels."),
    "client_id": Key(TEXT, None, "The OAuth application to sign in as.", expands=True),
    "client_secret": Key(TEXT, None, "That application's secret.", secret=True),
    "scopes": Key(LIST, (), "What that application asks for."),
})
LINEAR_PACK = Table({
    "api_key": Key(TEXT, None, "A credential in place of the tracker's.", secret=True),
    "endpoint": Key(TEXT, None, "The API's address, in place of the tracker's."),
    **PACK.keys,
})

JIRA_MCP_TOOLS = (
    "search", "read_issue", "update_status", "list_transitions", "list_comments", "comment", "update_comment",
    "create_issue", "link_issues", "search_projects", "find_service_desk", "download_attachments",
)
JIRA_MCP = Table({
    "base_url": Key(TEXT, None, "The site's address.", variable="JIRA_BASE_URL"),
    "email": Key(TEXT, None, "The account of a Cloud site's token.", secret=True),
    "deployment": Key(TEXT, None, "`cloud` or `data_center`. Unset: what the other keys imply."),
    "cloud_id": Key(TEXT, None, "The id of a Cloud site, for a token with scopes.", expands=True),
    "project_keys": Key(LIST, (), "The projects whose issues run. New issues go to the first."),
    "jql": Key(TEXT, None, "A query that selects the issues, in place of `project_keys`."),
    "issue_type": Key(TEXT, "Task", "The type of new issues."),
    "mcp": Table({
        "url": Key(TEXT, None, "The MCP server's address.", expands=True),
        "email": Key(TEXT, None, "The account of `token`, for Basic authentication.", secret=True),
        "token": Key(TEXT, None, "The MCP server's credential.", secret=True),
        "headers": Key(text_map(), {}, "More headers for each request.", secret=True),
        "tools": Table({job: Key(TEXT, None, "The server's name for this tool.") for job in JIRA_MCP_TOOLS}),
        "arguments": Key(MAP, {}, "Fixed arguments for the server's tools."),
        "transitions": Key(text_map(), {}, "The status that each transition leads to."),
    }),
    "create_fields": Key(MAP, {}, "More fields for each new issue."),
    "transition_fields": Key(MAP, {}, "For each status, the fields that a move to it sets."),
    "link_types": Table({
        "blocks": Key(TEXT, None, "The site's name for the link between an issue and its blocker."),
        "relates": Key(TEXT, None, "The site's name for the link between a new issue and its parent."),
    }),
    "users": Key(LIST, None, "Whose comments may steer an agent."),
    "public_comments": Key(BOOL, False, "Whether a service desk's customers may see Lorenz's comments."),
})
JIRA = Table(JIRA_MCP.keys | {
    "email": Key(TEXT, None, "The account of a Cloud site's token.", secret=True, variable="JIRA_EMAIL"),
    "api_key": _api_key("JIRA_API_KEY"),
})

GITHUB_APP = Table({
    "app_id": Key(ID, None, "The GitHub App to sign in as, in place of `api_key`.", expands=True),
    "private_key": Key(TEXT, None, "The text of that App's .pem file.", secret=True),
})
GITHUB = Table(_repository("GITHUB") | GITHUB_APP.keys)
GITLAB = Table(_repository("GITLAB"))
GITEA = Table(_repository("GITEA"))

SLACK = Table(_chat("SLACK", "robot_face") | {
    "app_token": Key(TEXT, None, "An app-level token, for Socket Mode.", secret=True, variable="SLACK_APP_TOKEN"),
    "reply_lookback_days": Key(NUMBER, 2, "How far back threads are searched for a mention in a reply."),
    "reconcile_interval_ms": Key(NUMBER, 900_000, "Time between full reads while the socket is open."),
})
DISCORD = Table(_chat("DISCORD", "🤖") | {
    "guild_id": Key(ID, None, "The server.", variable="DISCORD_GUILD_ID"),
})

TRACKERS = {
    "local": LOCAL, "linear": LINEAR, "jira": JIRA, "jira-mcp": JIRA_MCP, "github": GITHUB, "gitlab": GITLAB,
    "gitea": GITEA, "slack": SLACK, "discord": DISCORD,
}

STATIC_SSH = Table({"ssh_hosts": Key(LIST, (), "The machines, each as [user@]host[:port].")})
DOCKER = Table({
    "image": Key(LINE, None, "An image that runs sshd."),
    "user": Key(LINE, None, "The account in the container. Unset: root."),
    "ssh_user": Key(LINE, None, "Another name for `user`."),
    "run_args": Key(LIST, (), "More arguments for `docker run`."),
})
WORKER_AGENTS = Table({
    "listen": Key(ID, None, "The host:port on which the daemon accepts workers."),
    "advertise": Key(ID, None, "The host:port that workers dial. Unset: `listen`."),
})
KUBERNETES = Table(WORKER_AGENTS.keys | {
    "pod_template": Key(ANY, None, "A Pod or a PodTemplate, or the file that holds one."),
    "namespace": Key(LINE, None, "Where the pods run."),
    "kubeconfig": Key(LINE, None, "The file with the cluster's address and credentials."),
    "context": Key(LINE, None, "The context of that file to use."),
})

DRIVERS = {"static-ssh": STATIC_SSH, "docker": DOCKER, "agent": WORKER_AGENTS, "kubernetes": KUBERNETES}
# fmt: on


def credential_variables() -> Iterator[str]:
    """Those that no agent gets, whichever tracker and forge are in use, unless its `pass_env` names them."""
    for table in TRACKERS.values():
        yield from (key.variable for name, key in table.leaves() if key.variable and names_a_secret(name))
    for cli in FORGE_CLIS:
        yield from cli.variables


def variable_of(table: Table, name: str) -> str | None:
    return next((key.variable for each, key in table.leaves() if each == name), None)
