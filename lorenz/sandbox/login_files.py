"""Where each agent keeps the user's login, and what of it a run may have."""

import base64
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import orjson
import yaml

from lorenz.model.bridges import Family
from lorenz.model.json_values import Json, dig
from lorenz.sandbox.renewal import Renewal
from lorenz.workflow.agent_folders import LOCATIONS, agent_folder, claude_state_file, home_of
from lorenz.workflow.user_files import parse_json, read_settings

MIN_SECRET_CHARACTERS = 8
_RENEWS = re.compile(r"(refresh_?token|client_?secret)$", re.IGNORECASE)
_SECRET = re.compile(r"(token|key|secret|jwt|identity)$", re.IGNORECASE)
NO_KEYRING = "the system's keyring, which a run in the sandbox cannot reach"


@dataclass(frozen=True)
class Token:
    """An access token that Lorenz keeps fresh."""

    name: str  # As a warning calls it.
    expires_at: float  # Epoch seconds.
    margin_seconds: float  # It is renewed this long before.
    renewal: Renewal | None  # None if the user has no refresh token.
    advice: str

    def is_due(self, now: float) -> bool:
        return now >= self.expires_at - self.margin_seconds


@dataclass(frozen=True)
class Copy:
    content: bytes
    secrets: tuple[str, ...] = ()
    tokens: tuple[Token, ...] = ()


@dataclass(frozen=True)
class Login:
    folder: Path
    # By name in `folder`: what makes the run's copy of that file, or raises ValueError or DecodeError.
    files: dict[str, Callable[[bytes], Copy]]
    variable: str | None = None  # Names the folder of the copies. Without one, the agent needs links to them.
    env: Mapping[str, str] = field(default_factory=dict)  # What else the agent needs to work with the copies.
    secrets: list[str] = field(default_factory=list)  # Those that reach the run by another way.
    warning: str | None = None


def find_login(family: Family, environ: Mapping[str, str]) -> Login:
    find = {
        "claude": _claude_login,
        "codex": _codex_login,
        "gemini": _gemini_login,
        "opencode": _opencode_login,
        "goose": _goose_login,
        "copilot": _copilot_login,
    }[family]
    return find(agent_folder(family, environ), environ)


# Claude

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
    expires_at: float | None = None  # Epoch milliseconds.
    refresh_token: str | None = None
    server_name: str = ""
    server_url: str = ""


class _ClaudeCredentials(msgspec.Struct):
    subscription: _ClaudeToken | None = msgspec.field(name="claudeAiOauth", default=None)
    servers: dict[str, _ClaudeToken] = msgspec.field(name="mcpOAuth", default={})


def _claude_login(folder: Path, environ: Mapping[str, str]) -> Login:
    if CLAUDE_STORE in environ:  # An empty value means the usual folder, even where the settings have moved.
        folder = Path(environ[CLAUDE_STORE] or home_of(environ) / LOCATIONS["claude"].usual)
    state = read_settings(claude_state_file(environ))  # As the run's copy of it is read, so that its key is masked.
    key = state.get("primaryApiKey")  # A Console login's.
    is_used = all(environ.get(name, "").lower() in ("", "0", "false") for name in CLAUDE_OVERRIDES)
    files = {".credentials.json": partial(_claude_copy, folder, state, is_used)}
    return Login(folder, {**files}, CLAUDE_STORE, secrets=[key] if key and isinstance(key, str) else [])


def _claude_copy(folder: Path, state: Json, uses_subscription: bool, content: bytes) -> Copy:
    credentials, tokens = msgspec.json.decode(content, type=_ClaudeCredentials), []
    if (own := credentials.subscription) and own.expires_at is not None and uses_subscription:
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
    lent = _without_renewers({key: value for key, value in orjson.loads(content).items() if key in CLAUDE_LENT})
    secrets = (*_secrets(lent), *_secrets(lent.get("pluginSecrets"), every=True))
    return Copy(orjson.dumps(lent), secrets, tuple(tokens))


def _claude_renewal(folder: Path) -> Renewal:
    """A session with no prompt. `claude auth status` renews too, but exits after 8.5 s even in mid-refresh."""
    streams = ("--print", "--verbose", "--input-format", "stream-json", "--output-format", "stream-json")
    return Renewal(
        (*streams, "--no-session-persistence", "--strict-mcp-config"),
        _lines({"type": "control_request", "request_id": "lorenz-renewal", "request": {"subtype": "initialize"}}),
        last_answer=b"lorenz-renewal",
        busy=folder / ".oauth_refresh.lock",
        env={"CLAUDE_CODE_SAFE_MODE": "1"},  # No hooks or plug-ins.
    )


# Codex

CODEX_MARGIN_SECONDS = 600  # In a token's last 300, the Codex in the sandbox would try to renew it.
# That Codex would take the service's refusal as final. After a request that cannot be sent, it reads its file again.
# The run's error shows this URL if the token is still refused after Codex's retries.
CODEX_NO_RENEWAL = {"CODEX_REFRESH_TOKEN_URL_OVERRIDE": "lorenz:login-refused--run-codex-login"}
_CODEX_STORE = re.compile(rb"""^\s*cli_auth_credentials_store\s*=\s*["'](\w+)""", re.MULTILINE)


class _CodexTokens(msgspec.Struct):
    access_token: str
    refresh_token: str = ""


class _CodexAuth(msgspec.Struct):
    auth_mode: str | None = None
    key: str | None = msgspec.field(name="OPENAI_API_KEY", default=None)
    tokens: _CodexTokens | None = None


class _Claims(msgspec.Struct):
    exp: float


def _codex_login(folder: Path, environ: Mapping[str, str]) -> Login:
    store = _CODEX_STORE.findall(_read(folder / "config.toml"))[:1]
    if store == [b"keyring"] or (store == [b"auto"] and not (folder / "auth.json").exists()):
        advice = f'Set cli_auth_credentials_store = "file" in {folder / "config.toml"}, and run `codex login`.'
        return Login(folder, {}, warning=f"Codex is set to keep its login in {NO_KEYRING}. {advice}")
    return Login(folder, {"auth.json": _codex_copy}, env=CODEX_NO_RENEWAL)


def _codex_copy(content: bytes) -> Copy:
    auth, tokens = msgspec.json.decode(content, type=_CodexAuth), []
    lent = _without_renewers(orjson.loads(content))
    if auth.tokens:
        lent["tokens"]["refresh_token"] = ""  # Codex requires the field.
        uses_chatgpt = auth.auth_mode == "chatgpt" if auth.auth_mode else not auth.key
        if uses_chatgpt and (expires_at := _expiry(auth.tokens.access_token)) is not None:
            renewal = _codex_renewal() if auth.tokens.refresh_token else None
            tokens.append(Token("Codex's login", expires_at, CODEX_MARGIN_SECONDS, renewal, "Run `codex login`."))
    return Copy(orjson.dumps(lent), tuple(_secrets(lent)), tuple(tokens))


def _codex_renewal() -> Renewal:
    requests = _lines(
        {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "lorenz", "version": "1"}}},
        {"method": "initialized"},
        {"id": "lorenz-renewal", "method": "account/read", "params": {"refreshToken": True}},
    )
    return Renewal(("app-server",), requests, last_answer=b"lorenz-renewal")


def _expiry(jwt: str) -> float | None:
    try:
        return msgspec.json.decode(base64.urlsafe_b64decode(jwt.split(".")[1] + "=="), type=_Claims).exp
    except (IndexError, ValueError, msgspec.DecodeError):
        return None


# Gemini

GEMINI_ENCRYPTED = "GEMINI_FORCE_ENCRYPTED_FILE_STORAGE"
GEMINI_KEY_FILE = "gemini-credentials.json"  # Has a key that was typed into Gemini, on a machine with no keyring.
_GEMINI_USES_KEY = re.compile(rb'"selectedType"\s*:\s*"gemini-api-key"')


def _gemini_login(folder: Path, environ: Mapping[str, str]) -> Login:
    if environ.get(GEMINI_ENCRYPTED) == "true":  # The store then has MCP servers' refresh tokens, which work once.
        advice = "Unset it, run `gemini`, and log in again."
        return Login(folder, {}, warning=f"With {GEMINI_ENCRYPTED}, a run cannot have Gemini's login. {advice}")
    files: dict[str, Callable[[bytes], Copy]] = {
        # Gemini reads this only at its start, so it must renew by itself. That does not spend Google's refresh token.
        "oauth_creds.json": lambda content: Copy(content, tuple(_secrets(orjson.loads(content)))),
        "google_accounts.json": Copy,
        "mcp-oauth-tokens.json": _access_only,
        GEMINI_KEY_FILE: lambda content: Copy(content, (content.decode(),)),
    }
    has_key = environ.get("GEMINI_API_KEY") or any((folder / name).exists() for name in (GEMINI_KEY_FILE, ".env"))
    if not has_key and _GEMINI_USES_KEY.search(_read(folder / "settings.json")):
        return Login(folder, files, warning=f"Gemini's API key may be in {NO_KEYRING}. Set GEMINI_API_KEY.")
    return Login(folder, files)


def _access_only(content: bytes) -> Copy:
    lent = _without_renewers(orjson.loads(content))
    return Copy(orjson.dumps(lent), tuple(_secrets(lent)))


# opencode


class _OpencodeLogin(msgspec.Struct):
    type: str = ""
    expires: float = (
        0  # Epoch milliseconds. 0: never, as for GitHub Copilot, whose `refresh` is the token that is used.
    )


def _opencode_login(folder: Path, _environ: Mapping[str, str]) -> Login:
    return Login(folder, {"auth.json": _opencode_copy, "mcp-auth.json": _access_only})


def _opencode_copy(content: bytes) -> Copy:
    """No command of opencode's renews a login without calling a model, so Lorenz can only say when one has expired."""
    lent, tokens = orjson.loads(content), []
    for provider, login in msgspec.json.decode(content, type=dict[str, _OpencodeLogin]).items():
        if login.type == "oauth" and login.expires:
            lent[provider]["refresh"] = ""  # opencode requires the field.
            advice = "Send that provider a message in `opencode`, which renews it."
            tokens.append(Token(f"opencode's login to {provider}", login.expires / 1000, 0, None, advice))
    secrets = _secrets([each.get(key) for each in lent.values() for key in ("access", "refresh")], every=True)
    return Copy(orjson.dumps(lent), (*secrets, *_secrets(lent)), tuple(tokens))


# goose

GOOSE_SECRETS = "secrets.yaml"  # It has the keys on a machine with no keyring.
GOOSE_NO_KEYRING = {"GOOSE_DISABLE_KEYRING": "1"}


def _goose_login(folder: Path, environ: Mapping[str, str]) -> Login:
    has_key = (folder / GOOSE_SECRETS).exists() or any(name.endswith("_API_KEY") for name in environ)
    advice = "Set the provider's variable, such as ANTHROPIC_API_KEY, or run `GOOSE_DISABLE_KEYRING=1 goose configure`."
    may_lack_key = (folder / "config.yaml").exists() and not has_key
    warning = f"If goose's provider needs a key, that is in {NO_KEYRING}. {advice}" if may_lack_key else None
    return Login(folder, {GOOSE_SECRETS: _goose_copy}, env=GOOSE_NO_KEYRING, warning=warning)


def _goose_copy(content: bytes) -> Copy:
    try:
        lent = _without_renewers(yaml.safe_load(content))
    except yaml.YAMLError:  # Its message would quote the file.
        raise ValueError("it is not valid YAML") from None
    return Copy(yaml.safe_dump(lent).encode(), tuple(_secrets(lent, every=True)))


# Copilot

COPILOT_VARIABLES = ("COPILOT_GITHUB_TOKEN", "COPILOT_PROVIDER_BASE_URL")
COPILOT_TOKENS = ("copilotTokens", "authTokens")  # They are in its file on a machine with no keyring.


def _copilot_login(folder: Path, environ: Mapping[str, str]) -> Login:
    state = read_settings(folder / "config.json")
    has_token = any(map(state.get, COPILOT_TOKENS)) or any(map(environ.get, COPILOT_VARIABLES))
    advice = "Set COPILOT_GITHUB_TOKEN to a fine-grained token that has only the permission Copilot Requests."
    warning = f"Copilot's login is in {NO_KEYRING}. {advice}" if state.get("loggedInUsers") and not has_token else None
    return Login(folder, {"config.json": _copilot_copy}, warning=warning)


def _copilot_copy(content: bytes) -> Copy:
    lent = _without_renewers(msgspec.convert(parse_json(content.decode("utf-8-sig")), dict[str, Any]))
    return Copy(orjson.dumps(lent), tuple(_secrets([lent.get(key) for key in COPILOT_TOKENS], every=True)))


# For all of them


def _without_renewers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_renewers(inner) for key, inner in value.items() if not _RENEWS.search(key)}
    return [_without_renewers(inner) for inner in value] if isinstance(value, list) else value


def _secrets(value: Any, key: str = "", *, every: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _secrets(inner, name, every=every)
    elif isinstance(value, list):
        for inner in value:
            yield from _secrets(inner, key, every=every)
    elif isinstance(value, str) and len(value) >= MIN_SECRET_CHARACTERS and (every or _SECRET.search(key)):
        yield value


def _lines(*messages: object) -> bytes:
    return b"".join(orjson.dumps(message) + b"\n" for message in messages)


def _read(path: Path) -> bytes:
    """Of a settings file. The agent itself reports one that it cannot read."""
    try:
        return path.read_bytes()
    except OSError:
        return b""
