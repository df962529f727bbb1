"""Which of its modes an agent runs in. Pure."""

from typing import Any

from lorenz.model.bridges import Family
from lorenz.model.json_values import objects_at, text_at
from lorenz.model.settings import AgentRecord
from lorenz.session.acp import codex, copilot
from lorenz.session.acp.run_settings import RunSettings

# Claude and Codex start in a mode where a model reviews each tool call and denies some without asking us.
# In these they ask, so every grant is in the trace.
ASKING_MODES: dict[Family | None, str] = {
    "claude": "default",
    "codex": "workspace-write",
    "gemini": "default",
    "goose": "approve",
    "copilot": f"{copilot.MODE_PREFIX}agent",
}
# Codex asks only to leave its sandbox, so rules see its commands only if that allows next to nothing. Where the relay
# makes it ask about everything, this mode is what is left if the relay is bypassed.
RULED_MODES = ASKING_MODES | {"codex": "read-only"}
MODE_KEYS: dict[Family | None, tuple[str, ...]] = {
    "claude": ("permissions", "defaultMode"),
    "codex": ("sandbox_mode",),
    "gemini": ("general", "defaultApprovalMode"),
    "goose": ("mode",),
    "copilot": ("mode",),
}
CODEX_STARTING_MODE, CODEX_WITHOUT_SANDBOX = "agent", "agent-full-access"
MODE_IDS = {"dontAsk": "default", codex.NO_SANDBOX: CODEX_WITHOUT_SANDBOX, "auto_edit": "autoEdit"}
Choice = tuple[str | None, str | None]  # The mode to set, if any, and a warning.


def choose_mode(record: AgentRecord, family: Family | None, session: Any, run: RunSettings) -> Choice:
    """`session` is the result of opening the session."""
    if family == "opencode":  # Its modes are its agents, and Lorenz's plug-in makes each of them ask.
        return None, None
    mode, warning = _choose(record, family, session, run)
    if family != "codex":
        return mode, warning
    ignored = codex.ignored_settings(record, run, mode or text_at(session, "modes", "currentModeId"))
    return mode, " ".join(filter(None, (warning, *ignored))) or None


def codex_warning(record: AgentRecord, run: RunSettings) -> str | None:
    """The warning that a run would get with the published Codex bridge."""
    modes = ("read-only", "workspace-write", CODEX_STARTING_MODE, CODEX_WITHOUT_SANDBOX)
    session = {"modes": {"currentModeId": CODEX_STARTING_MODE, "availableModes": [{"id": mode} for mode in modes]}}
    return choose_mode(record, "codex", session, codex.fitted(run, record))[1]


def _choose(record: AgentRecord, family: Family | None, session: Any, run: RunSettings) -> Choice:
    offered = [text_at(mode, "id") for mode in objects_at(session, "modes", "availableModes")]
    if run.has_rules:
        return _with_rules(record, family, offered, run)
    if family is None or not offered:
        return None, None
    key, configured = _configured(record, family)
    mode = _mode_id(family, configured)
    if family == "codex" and run.is_enclosed and CODEX_WITHOUT_SANDBOX in offered:
        return CODEX_WITHOUT_SANDBOX, _enclosed_warning(record)
    fallback = ASKING_MODES[family] if ASKING_MODES[family] in offered else None
    if not configured:
        chosen_by_user = family == "codex" and text_at(session, "modes", "currentModeId") != CODEX_STARTING_MODE
        return None if chosen_by_user else fallback, None  # By INITIAL_AGENT_MODE.
    if mode in offered:
        return mode, None
    return fallback, (
        f"{key}: the bridge has no mode {configured!r} here, so it runs in {fallback or 'its starting mode'}. "
        f"It offers: {', '.join(offered)}."
    )


def _with_rules(record: AgentRecord, family: Family | None, offered: list[str], run: RunSettings) -> Choice:
    """Choose a mode in which the agent asks for permission, since approval rules see only those requests."""
    # With only Codex's own sandbox, each of its requests waits for a person, so it must be able to work without asking.
    relies_on_codex = family == "codex" and run.protection == "agent"
    if (mode := (ASKING_MODES if relies_on_codex else RULED_MODES).get(family)) not in offered:
        return None, f"approvals: Lorenz knows no mode in which {record.kind} asks, so rules may miss what it does."
    if family == "codex" and run.is_enclosed:
        return mode, _enclosed_warning(record)
    key, configured = _configured(record, family)
    warnings = []
    if configured and _mode_id(family, configured) != mode:
        warnings.append(f"{key} is {configured!r}, but approval rules are set, so the agent runs in {mode}.")
    if relies_on_codex:
        warnings.append("approvals: with no Landlock, rules see only what Codex cannot do inside its own sandbox.")
    return mode, " ".join(warnings) or None


def _mode_id(family: Family | None, configured: str) -> str:
    if family == "copilot":
        return copilot.MODE_PREFIX + configured.removeprefix(copilot.MODE_PREFIX)
    return MODE_IDS.get(configured, configured)


def _enclosed_warning(record: AgentRecord) -> str | None:
    key, configured = _configured(record, "codex")
    if configured in ("", codex.NO_SANDBOX, CODEX_WITHOUT_SANDBOX):
        return None
    return f"{key} has no effect, since Codex's own sandbox cannot start inside Lorenz's or in a container."


def _configured(record: AgentRecord, family: Family | None) -> tuple[str, str]:
    key = ".".join([f"agents.{record.kind}.provider_config", *MODE_KEYS[family]])
    return key, text_at(record.provider_config, *MODE_KEYS[family])
