"""Codex's settings for its sandbox and its approvals. Pure.

Its bridge replaces them in each turn with those of a fixed mode. Where they matter, codex_relay.cjs puts them back.
"""

from collections.abc import Iterator
from dataclasses import replace

from lorenz.model.json_values import Json, text_at
from lorenz.model.settings import AgentRecord
from lorenz.session.acp.run_settings import RunSettings

NO_SANDBOX = "danger-full-access"
WORKSPACE_WRITE = "sandbox_workspace_write"
# That table's keys, and their names in a turn's sandbox policy.
POLICY_FIELDS = {
    "network_access": "networkAccess",
    "writable_roots": "writableRoots",
    "exclude_tmpdir_env_var": "excludeTmpdirEnvVar",
    "exclude_slash_tmp": "excludeSlashTmp",
}
ASKING = {"approvalPolicy": "untrusted", "sandboxPolicy": {"type": "externalSandbox", "networkAccess": "enabled"}}


def fitted(run: RunSettings, record: AgentRecord) -> RunSettings:
    """The run's settings, adjusted for a workflow that turns Codex's sandbox off.

    Its author relies on the machine for protection, so approval rules must not turn that sandbox on again.
    """
    is_off = text_at(record.provider_config, "sandbox_mode") == NO_SANDBOX
    return replace(run, protection="machine") if is_off and not run.is_enclosed else run


def turn_overrides(record: AgentRecord, run: RunSettings) -> Json:
    """What the relay changes in each turn. Without any, there is no relay."""
    if run.is_enclosed:
        return {"turn": ASKING} if run.has_rules else {}
    table = _workspace_write(record)
    policy = {field: table[key] for key, field in POLICY_FIELDS.items() if key in table}
    return {"workspaceWrite": policy} if policy else {}


def ignored_settings(record: AgentRecord, run: RunSettings, mode: str) -> Iterator[str]:
    """A sentence for each setting of `provider_config` that has no effect in the bridge's `mode`."""
    config, prefix = record.provider_config or {}, f"agents.{record.kind}.provider_config"
    for key, value in _workspace_write(record).items():
        if reason := _why_ignored(key, value, run, mode):
            yield f"{prefix}.{WORKSPACE_WRITE}.{key} has no effect: {reason}."
    if mode.startswith("permission-profile:"):  # The bridge then follows the settings.
        return
    if run.is_enclosed and run.has_rules:
        policy = "untrusted"
    else:
        policy = "never" if mode == "agent-full-access" else "on-request"
    if config.get("approval_policy", policy) != policy:
        yield f"{prefix}.approval_policy has no effect: it is {policy} here. Say what must be asked under `approvals`."
    if mode != "agent" and config.get("approvals_reviewer", "user") != "user":
        yield f"{prefix}.approvals_reviewer has no effect: Lorenz answers Codex's requests, by `approvals`."
    if "default_permissions" in config:
        yield f"{prefix}.default_permissions has no effect: Codex runs in the mode {mode} here."


def _why_ignored(key: str, value: object, run: RunSettings, mode: str) -> str | None:
    if key not in POLICY_FIELDS:
        return f"Lorenz passes on only {', '.join(POLICY_FIELDS)}"
    if not run.is_enclosed:
        return None if mode in ("workspace-write", "agent") else f"Codex runs in the mode {mode} here"
    if key == "network_access":
        return None if value else "Codex's own sandbox is off here, and commands can reach the network"
    if key == "writable_roots":
        return "Lorenz's sandbox takes them from sandbox.write" if value and run.protection == "landlock" else None
    return "Codex's own sandbox is off here" if value else None


def _workspace_write(record: AgentRecord) -> Json:
    """Codex takes a table, and dotted keys as well."""
    config = record.provider_config or {}
    table = config[WORKSPACE_WRITE] if isinstance(config.get(WORKSPACE_WRITE), dict) else {}
    dotted = {key.partition(".")[2]: value for key, value in config.items() if key.startswith(f"{WORKSPACE_WRITE}.")}
    return {**table, **dotted}
