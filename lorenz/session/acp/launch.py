"""What each family of bridge must be told, and through which channel. Pure."""

import re
from typing import Any

from lorenz.model.bridges import BRIDGES, Family, bridge_family, executable_of
from lorenz.model.settings import AgentRecord
from lorenz.session.acp.wire import Json, dig, encode, objects_at, text_at
from lorenz.workflow.redaction import names_a_secret

# Claude and Codex start in a mode where a model reviews each tool call and denies some without asking us.
# In these they ask, so every grant is in the trace.
ASKING_MODES: dict[Family | None, str] = {"claude": "default", "codex": "workspace-write", "gemini": "default"}
# Codex asks only to leave its sandbox, so rules see its commands only if that allows next to nothing.
RULED_MODES = ASKING_MODES | {"codex": "read-only"}
MODE_KEYS: dict[Family | None, tuple[str, ...]] = {
    "claude": ("permissions", "defaultMode"),
    "codex": ("sandbox_mode",),
    "gemini": ("general", "defaultApprovalMode"),
}
MODE_IDS = {"dontAsk": "default", "danger-full-access": "agent-full-access", "auto_edit": "autoEdit"}
CODEX_STARTING_MODE = "agent"
TOKEN_VARIABLE = "LORENZ_MCP_TOKEN"


def expected_family(record: AgentRecord) -> Family | None:
    """Before the bridge has spoken. A wrapper script hides the command, but the kind's name may tell."""
    return bridge_family(record.bridge_command) or next((name for name in BRIDGES if name == record.kind), None)


def family_of(record: AgentRecord, greeting: Any) -> Family | None:
    """`greeting` is the result of `initialize`."""
    name = text_at(greeting, "agentInfo", "name").rpartition("/")[2]
    named = (family for family, bridge in BRIDGES.items() if name == bridge.package.rpartition("/")[2])
    return next(named, None) or bridge_family(record.bridge_command)


def wants_our_files(record: AgentRecord) -> bool:
    """Gemini CLI takes any client's "no such file" for a fault, and then cannot create one. It does well alone."""
    return expected_family(record) != "gemini"


def authorization(record: AgentRecord, token: str) -> str:
    """The MCP entry's header."""
    return f"Bearer ${{{TOKEN_VARIABLE}}}" if _takes_token_by_name(record) else f"Bearer {token}"


def _takes_token_by_name(record: AgentRecord) -> bool:
    """Claude's bridge puts the MCP entry in its agent's argv, for every user to see, but the agent expands variables.

    A wrapper such as `docker run` may drop the variable, so it gets the token itself.
    """
    command = record.bridge_command
    program = (executable_of(command) or "").rpartition("/")[2]
    direct = program in (BRIDGES["claude"].executable, "npx", "node") and not re.search(r"\benv\s+-", command)
    return direct and bridge_family(command) == "claude"


def environment(record: AgentRecord, token: str) -> dict[str, str]:
    config, family = record.provider_config or {}, expected_family(record)
    env = {TOKEN_VARIABLE: token} if _takes_token_by_name(record) else {}
    if family == "codex" and config:
        env["CODEX_CONFIG"] = encode(config).decode()
        if provider := text_at(config, "model_provider"):
            env["MODEL_PROVIDER"] = provider
    if family == "gemini":
        env["GEMINI_CLI_TRUST_WORKSPACE"] = "true"  # Each workspace is a new folder, and no one is there to trust it.
        if model := text_at(config, "model") or text_at(config, "model", "name"):
            env["GEMINI_MODEL"] = model
    return env


def session_meta(record: AgentRecord, family: Family | None, *, restoring: bool) -> Json:
    """The `_meta` of a request that opens a session."""
    if family != "claude":
        return {}
    claude: Json = {"options": _claude_options(record.provider_config)} if record.provider_config else {}
    if restoring:  # The answer to `cost_question` is in one of these.
        claude["emitRawSDKMessages"] = [{"type": "result"}]
    return {"claudeCode": claude}


def cost_question(greeting: Any) -> str | None:
    """A prompt that makes a restored agent state its conversation's cost so far, with no model call.

    Claude's cost goes on from what its last clean exit saved, or from zero, and nothing else tells which.
    """
    return "/cost" if text_at(greeting, "agentInfo", "name") == BRIDGES["claude"].package else None


def _claude_options(config: Json) -> Json:
    """The settings end up in argv too, so the secrets in their `env` take another way."""
    env = config.get("env")
    if not isinstance(env, dict):
        return {"settings": config}
    secret = {name: str(value) for name, value in env.items() if names_a_secret(name)}
    plain = {name: value for name, value in env.items() if name not in secret}
    return {"settings": config | {"env": plain}, "env": secret}


def config_warning(record: AgentRecord, family: Family | None) -> str | None:
    """Says which part of `provider_config` may have no effect."""
    config, key = record.provider_config, f"agents.{record.kind}.provider_config"
    if not config:
        return None
    if family is None:
        return f"{key} may have no effect: Lorenz does not know this bridge. Set its options in bridge_command."
    if family != "claude" and family != expected_family(record):
        return f"{key} has no effect unless bridge_command names `{BRIDGES[family].command}`."
    if family == "gemini":
        general = config["general"] if isinstance(config.get("general"), dict) else {}
        unread = [name for name in config if name not in ("model", "general")]
        unread += [f"general.{name}" for name in general if name != "defaultApprovalMode"]
        if unread:
            return f"{key}: Gemini CLI reads {', '.join(unread)} only from ~/.gemini/settings.json. Move it there."
    return None


def choose_mode(record: AgentRecord, family: Family | None, session: Any) -> tuple[str | None, str | None]:
    """The mode to set, if any, and a warning. `session` is the result of opening the session."""
    offered = [text_at(mode, "id") for mode in objects_at(session, "modes", "availableModes")]
    if family is None or not offered:
        return None, None
    fallback = ASKING_MODES[family] if ASKING_MODES[family] in offered else None
    configured = text_at(record.provider_config, *MODE_KEYS[family])
    if not configured:
        chosen_by_user = family == "codex" and text_at(session, "modes", "currentModeId") != CODEX_STARTING_MODE
        return None if chosen_by_user else fallback, None  # By INITIAL_AGENT_MODE.
    if (mode := MODE_IDS.get(configured, configured)) in offered:
        return mode, None
    return fallback, (
        f"agents.{record.kind}.provider_config.{'.'.join(MODE_KEYS[family])}: the bridge has no mode {configured!r} "
        f"here, so it runs in {fallback or 'its starting mode'}. It offers: {', '.join(offered)}."
    )


def choose_ruled_mode(record: AgentRecord, family: Family | None, session: Any) -> tuple[str | None, str | None]:
    """`choose_mode` for a workflow with approval rules, which see only what the agent asks."""
    offered = [text_at(mode, "id") for mode in objects_at(session, "modes", "availableModes")]
    if (mode := RULED_MODES.get(family)) not in offered:
        return None, f"approvals: Lorenz knows no mode in which {record.kind} asks, so rules may miss what it does."
    key, configured = f"agents.{record.kind}.provider_config", text_at(record.provider_config, *MODE_KEYS[family])
    warnings = []
    if configured and MODE_IDS.get(configured, configured) != mode:
        key_path = ".".join([key, *MODE_KEYS[family]])
        warnings.append(f"{key_path} is {configured!r}, but approval rules are set, so the agent runs in {mode}.")
    if family == "claude" and dig(record.provider_config, "permissions", "allow"):
        warnings.append(f"What {key}.permissions.allow lists is never asked, so approval rules do not see it.")
    return mode, " ".join(warnings) or None


def key_auth_method(greeting: Any) -> str | None:
    """The method that takes a key from the environment. The others need a person and a browser."""
    methods = (text_at(method, "id") for method in objects_at(greeting, "authMethods"))
    return next((method for method in methods if method.endswith("api-key")), None)


def restore_methods(greeting: Any) -> list[str]:
    """Ways to reopen a conversation, the one without a replay first."""
    methods = ["session/resume"] if can(greeting, "resume") else []
    return [*methods, "session/load"] if dig(greeting, "agentCapabilities", "loadSession") is True else methods


def can(greeting: Any, capability: str) -> bool:
    return dig(greeting, "agentCapabilities", "sessionCapabilities", capability) not in (None, False)
