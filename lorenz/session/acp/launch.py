"""What each family of bridge must be told, and through which channel. Pure."""

import re
import shlex
from typing import Any

from lorenz.model.bridges import BRIDGES, Family, bridge_family, expected_family
from lorenz.model.json_values import dig, objects_at, text_at
from lorenz.model.settings import AgentRecord
from lorenz.session.acp import codex, copilot, opencode
from lorenz.session.acp.options import Change, changes_for
from lorenz.session.acp.run_settings import RunSettings
from lorenz.session.acp.wire import encode

# These are set by environment variable, since a session's options list only the models that the agent has heard of.
SETTING_VARIABLES: dict[Family | None, dict[str, str]] = {
    "goose": {"model": "GOOSE_MODEL", "provider": "GOOSE_PROVIDER"},
    "copilot": {"model": "COPILOT_MODEL"},
}


def family_of(record: AgentRecord, greeting: Any) -> Family | None:
    """`greeting` is the result of `initialize`."""
    name = text_at(greeting, "agentInfo", "name").rpartition("/")[2]
    named = (family for family, bridge in BRIDGES.items() if name == bridge.name)
    return next(named, None) or bridge_family(record.bridge_command)


def wants_our_files(record: AgentRecord, run: RunSettings) -> bool:
    """Whether to offer ACP's file methods. They run outside the sandbox, and only separate bridges need them."""
    return run.protection != "landlock" and expected_family(record) in ("claude", "codex", None)


def needs_codex_relay(record: AgentRecord, run: RunSettings) -> bool:
    """An unknown command may be a wrapper around Codex's bridge."""
    may_be_codex = record.executor == "acp" and expected_family(record) in ("codex", None)
    return may_be_codex and bool(codex.turn_overrides(record, run))


def command(record: AgentRecord, run: RunSettings) -> str:
    """The bridge's command line. With the relay, the user's own CODEX_PATH is passed on to that."""
    if expected_family(record) == "copilot":
        return copilot.command(record, run)
    if not run.codex_relay:
        return record.bridge_command
    line = re.sub(r"\bCODEX_PATH=", "LORENZ_CODEX_PATH=", record.bridge_command)
    relay, overrides = shlex.quote(run.codex_relay), shlex.quote(encode(codex.turn_overrides(record, run)).decode())
    return f'export LORENZ_CODEX_PATH="${{CODEX_PATH-}}" CODEX_PATH={relay} LORENZ_CODEX_OVERRIDES={overrides}; {line}'


def environment(record: AgentRecord) -> dict[str, str]:
    config, family, env = record.provider_config or {}, expected_family(record), {}
    if family == "codex" and config:
        env["CODEX_CONFIG"] = encode(config).decode()
        if provider := text_at(config, "model_provider"):
            env["MODEL_PROVIDER"] = provider
    if family == "gemini":
        env["GEMINI_CLI_TRUST_WORKSPACE"] = "true"  # Each workspace is a new folder, and no one is there to trust it.
        if model := text_at(config, "model") or text_at(config, "model", "name"):
            env["GEMINI_MODEL"] = model
    if family == "opencode" and config:
        env[opencode.CONFIG_VARIABLE] = encode(config).decode()
    variables = SETTING_VARIABLES.get(family, {})
    return env | {variable: str(config[key]) for key, variable in variables.items() if config.get(key)}


def model_of(session: Any) -> str | None:
    """The model, from the result of opening a session. Claude names its model only when it calls it."""
    options = (each for each in objects_at(session, "configOptions") if each.get("category") == "model")
    model = next((text_at(each, "currentValue") for each in options), "") or text_at(
        session, "models", "currentModelId"
    )
    return None if model in ("", "default") else model


def config_warning(record: AgentRecord, family: Family | None) -> str | None:
    """Says which part of `provider_config` may have no effect."""
    config, key = record.provider_config, f"agents.{record.kind}.provider_config"
    if not config or family is None:
        return None
    if family != "claude" and family != expected_family(record):
        return f"{key} has no effect unless bridge_command names `{BRIDGES[family].command}`."
    if family == "gemini":
        general = config["general"] if isinstance(config.get("general"), dict) else {}
        unread = [name for name in config if name not in ("model", "general")]
        unread += [f"general.{name}" for name in general if name != "defaultApprovalMode"]
        if unread:
            return f"{key}: Gemini CLI reads {', '.join(unread)} only from ~/.gemini/settings.json. Move it there."
    return None


def session_options(
    record: AgentRecord, family: Family | None, session: Any, run: RunSettings
) -> tuple[list[Change], list[str]]:
    """Requests and warnings for the settings that can reach the agent only as a session's options."""
    settings = dict(record.provider_config or {}) if family in (None, "goose", "copilot") else {}
    if family:
        settings = {key: value for key, value in settings.items() if key not in ("mode", *SETTING_VARIABLES[family])}
    if family == "copilot" and run.has_rules:
        settings["allow_all"] = "off"
    return changes_for(settings, session, f"agents.{record.kind}.provider_config")


def refusal(record: AgentRecord, family: Family | None, session: Any, run: RunSettings, plugin: Any) -> str | None:
    """Why this session must not be given work. `plugin` is what Lorenz's opencode plug-in sent, if it loaded."""
    if family == "opencode" and plugin is None:
        return f"no approval rule would apply: {opencode.NO_PLUGIN}" if run.has_rules else None
    if family == "opencode":
        return opencode.missing_model(record, plugin, session)
    return copilot.hidden_from_rules(record) if family == "copilot" and run.has_rules else None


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
