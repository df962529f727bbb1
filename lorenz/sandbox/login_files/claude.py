"""Claude Code's login: a subscription, a Console key, and logins to MCP servers."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import msgspec
import orjson

from lorenz.model.json_values import Json, dig
from lorenz.sandbox.login_files.common import Login, LoginCopy, Token, json_lines, secrets_in, without_refresh_secrets
from lorenz.sandbox.renewal import Renewal
from lorenz.workflow.agent_folders import LOCATIONS, claude_state_file, home_of
from lorenz.workflow.user_files import read_settings

CLAUDE_STORE = "CLAUDE_SECURESTORAGE_CONFIG_DIR"
CLAUDE_MARGIN_SECONDS = 280  # Its CLI renews only in a token's last 300.
# The file also has logins to remote control and other services, which a run has no use for.
CLAUDE_LENT = (
    "claudeAiOauth",
    "mcpOAuth",
    "pluginSecrets",
    "enterpriseGateway",
    "gatewayTrust",
    "gatewayAllowlistEntries",
)
CLAUDE_OVERRIDES = (  # With any of these, Claude does not use the subscription.
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_VERTEX",
    "CLAUDE_CODE_USE_FOUNDRY",
)


class _ClaudeToken(msgspec.Struct, rename="camel"):
    """One login in `.credentials.json`."""

    expires_at: float | None = None  # Epoch milliseconds.
    refresh_token: str | None = None
    server_name: str = ""
    server_url: str = ""


class _ClaudeCredentials(msgspec.Struct):
    """What Lorenz reads of `.credentials.json`."""

    subscription: _ClaudeToken | None = msgspec.field(name="claudeAiOauth", default=None)
    servers: dict[str, _ClaudeToken] = msgspec.field(name="mcpOAuth", default={})


def claude_login(folder: Path, environ: Mapping[str, str]) -> Login:
    if CLAUDE_STORE in environ:  # An empty value means the usual folder, even where the settings have moved.
        folder = Path(environ[CLAUDE_STORE] or home_of(environ) / LOCATIONS["claude"].usual)
    state = read_settings(claude_state_file(environ))  # As the run's copy of it is read, so that its key is masked.
    key = state.get("primaryApiKey")  # A Console login's.
    is_used = all(environ.get(name, "").lower() in ("", "0", "false") for name in CLAUDE_OVERRIDES)
    files = {".credentials.json": partial(_claude_copy, folder, state, is_used)}
    return Login(folder, {**files}, CLAUDE_STORE, secrets=[key] if key and isinstance(key, str) else [])


def _claude_copy(folder: Path, state: Json, uses_subscription: bool, content: bytes) -> LoginCopy:
    credentials, tokens = msgspec.json.decode(content, type=_ClaudeCredentials), []
    own = credentials.subscription if uses_subscription else None
    if own and own.expires_at is not None:
        renewal = _claude_renewal(folder) if own.refresh_token else None
        advice = "Run `claude auth login`."
        tokens.append(Token("Claude's login", own.expires_at / 1000, CLAUDE_MARGIN_SECONDS, renewal, advice))
    for server in credentials.servers.values():
        # Outside a project's folder, the CLI knows only the servers that the user added for all projects.
        is_known = dig(state, "mcpServers", server.server_name, "url") == server.server_url
        if is_known and server.refresh_token and server.expires_at is not None:
            name = f"Claude's login to the MCP server {server.server_name}"
            renewal = Renewal(("mcp", "get", "--", server.server_name))
            advice = "Run `claude`, and log in to it with /mcp."
            tokens.append(Token(name, server.expires_at / 1000, CLAUDE_MARGIN_SECONDS, renewal, advice))
    lent = without_refresh_secrets({key: value for key, value in orjson.loads(content).items() if key in CLAUDE_LENT})
    secrets = (*secrets_in(lent), *secrets_in(lent.get("pluginSecrets"), every=True))
    return LoginCopy(orjson.dumps(lent), secrets, tuple(tokens))


def _claude_renewal(folder: Path) -> Renewal:
    """A session with no prompt. `claude auth status` renews too, but exits after 8.5 s even in mid-refresh."""
    streams = ("--print", "--verbose", "--input-format", "stream-json", "--output-format", "stream-json")
    return Renewal(
        (*streams, "--no-session-persistence", "--strict-mcp-config"),
        json_lines({"type": "control_request", "request_id": "lorenz-renewal", "request": {"subtype": "initialize"}}),
        last_answer=b"lorenz-renewal",
        busy=folder / ".oauth_refresh.lock",
        env={"CLAUDE_CODE_SAFE_MODE": "1"},  # No hooks or plug-ins.
    )
