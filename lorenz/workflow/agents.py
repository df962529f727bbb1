"""`agent`, `agents`, their deprecated forms, and `status_overrides`."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from lorenz.model.bridges import BRIDGES, Family, bridge_family
from lorenz.model.issue import state_key
from lorenz.model.routing import MAX_ENSEMBLE
from lorenz.model.settings import AgentRecord, Profile, TrackerSettings
from lorenz.workflow import plugins
from lorenz.workflow.guardrails import read_prices
from lorenz.workflow.keys import RECORD
from lorenz.workflow.options import Options, find_plugin, schema_of
from lorenz.workflow.reader import Section, in_own_case, snake_case, suggest
from lorenz.workflow.symphony import keys as symphony
from lorenz.workflow.symphony.commands import agent_in_place_of_bridge

_KINDS: tuple[Family, ...] = ("codex", "claude", "gemini", "opencode", "goose", "copilot")
BUILT_IN: dict[str, str] = {kind: BRIDGES[kind].command for kind in _KINDS}
LEGACY_SECTIONS = ("codex", "claude")
_CLAUDE_PERMISSIONS = {"defaultMode": "dontAsk"}  # A run is in the same mode without them.
_PROFILE_KEYS = ("kind", "max_turns", "max_retry_backoff_ms", "ensemble_size")


def read_profiles(root: Section, tracker: TrackerSettings, folder: Path) -> tuple[Profile, dict[str, Profile]]:
    """The base profile, and one for each state that has an override."""
    agents, report = root["agents"], root.report
    records = {kind: _with_layer(_default_record(kind, agents), root) for kind in (*BUILT_IN, *agents.named)}
    records = {kind: _with_executor(record, agents.named.get(kind), folder) for kind, record in records.items()}
    base = Profile(agents=records, **{key: root["agent"][key] for key in _PROFILE_KEYS})
    base = _with_chosen_agents(base, root["agent"])
    _check(base, root)
    for kind, section in agents.named.items():
        if kind not in BUILT_IN and kind.lower() in BUILT_IN and kind != base.kind:
            message = f"agents.{kind} defines a new kind and leaves {kind.lower()} as it is"
            report.warn(message, section.line(), f"Kinds are case-sensitive: did you mean {kind.lower()}?")

    by_state: dict[str, Profile] = {}
    for name, override in root["status_overrides"].named.items():
        if not (state := state_key(name)):
            report.error("status_overrides state names must not be blank", override.line(), "Name a state.")
            continue
        if state in by_state:
            report.warn(f"{override.path} replaces an earlier entry for that state", override.line(), "Merge them.")
        if not tracker.is_active(state):
            message = f"{override.path} has no effect: that state is not active"
            report.warn(message, override.line(), suggest(state, map(state_key, tracker.active_states)))
        for kind in override["agents"].named.keys() - records.keys():
            message = f"{override.path}.agents.{kind} has no effect: agents.{kind} is not defined"
            report.warn(message, override["agents"].line(kind), suggest(kind, records))
        given = override["agent"].given
        by_state[state] = replace(
            base,
            agents={kind: _with_layer(record, override) for kind, record in records.items()},
            state_cap=given.get("max_concurrent_agents"),
            **{key: given[key] for key in _PROFILE_KEYS if key in given},
        )
        by_state[state] = _with_chosen_agents(by_state[state], override["agent"])
        _check(by_state[state], override)
    return base, by_state


def _with_chosen_agents(profile: Profile, agent: Section) -> Profile:
    profile = replace(profile, kind=in_own_case(profile.kind, profile.agents))
    if not (kinds := tuple(in_own_case(kind.strip(), profile.agents) for kind in agent["ensemble"])):
        # An override that names one agent means that one.
        return replace(profile, ensemble=()) if {"kind", "ensemble"} & agent.given.keys() else profile
    report, line = agent.report, agent.line("ensemble")
    for kind in sorted({*kinds} - profile.agents.keys()):
        report.error(f"{agent.path}.ensemble: agents.{kind} is not defined", line, suggest(kind, profile.agents))
    if len(kinds) > MAX_ENSEMBLE:
        report.error(f"{agent.path}.ensemble names more than {MAX_ENSEMBLE} agents", line, "Name fewer.")
    elif agent.given.get("ensemble_size", len(kinds)) != len(kinds):
        message = f"{agent.path}.ensemble names {len(kinds)} agents, and ensemble_size is {agent['ensemble_size']}"
        report.error(message, line, "Remove ensemble_size.")
    return replace(profile, ensemble=kinds, ensemble_size=len(kinds))


def _given(section: Section | None) -> dict[str, Any]:
    given = dict(section.given) if section else {}
    if "command" in given:
        given.setdefault("bridge_command", given.pop("command"))
    if "prices" in given:
        given["prices"] = read_prices(given["prices"])
    return given


def _default_record(kind: str, agents: Section) -> AgentRecord:
    usual = BUILT_IN.get(kind.lower(), BUILT_IN["claude"])  # `agents.Codex` must not run Claude.
    command = BUILT_IN.get(kind) or _given(agents.named[kind]).get("bridge_command", usual)
    config = {"permissions": dict(_CLAUDE_PERMISSIONS)} if bridge_family(command) == "claude" else None
    return AgentRecord(kind=kind, bridge_command=command, provider_config=config)


def _with_layer(record: AgentRecord, layer: Section) -> AgentRecord:
    """Applies to a record the legacy section, the shared `agents.*` keys, and `agents.<kind>`, in that order."""
    kind, agents, before = record.kind, layer["agents"], record.provider_config or {}
    legacy = _given(layer[kind]) if kind in LEGACY_SECTIONS else {}
    model = legacy.pop("model", None)
    if "provider_config" in legacy and (model := model or before.get("model")):
        legacy["provider_config"] = {"model": model} | legacy["provider_config"]
    elif model:
        legacy["provider_config"] = before | {"model": model}
    own = _given(agents.named.get(kind))
    record = replace(record, **(legacy | agents.given | own))
    had_own_permissions = before.get("permissions", _CLAUDE_PERMISSIONS) != _CLAUDE_PERMISSIONS
    if had_own_permissions and "permissions" not in (record.provider_config or {}):
        section = agents.named[kind] if "provider_config" in own else layer[kind]
        message = f"{section.path}.provider_config replaces the earlier one whole, so `permissions` is dropped"
        layer.report.warn(message, section.line("provider_config"), "Add the `permissions` that this agent needs.")
    return record


def _with_executor(record: AgentRecord, own: Section | None, folder: Path) -> AgentRecord:
    record = replace(record, executor=in_own_case(record.executor, ["acp"]))
    if own is None or record.executor == "acp":
        return record
    name, values = plugins.anchored(record.executor, folder), None
    if executor := find_plugin(plugins.agent_executor, name, own, "executor", f"unsupported {own.path}.executor: "):
        options = Options([own], schema_of(executor), own.path)
        if unknown := options.unknown:
            message = f"{own.path}: unsupported agent option(s) for the {name} executor: {', '.join(unknown)}"
            own.report.error(message, options.line(unknown[0]), suggest(unknown[0], options.table.keys), "dispatch")
        for key in sorted(options.table.keys.keys() & own.given.keys()):
            message = f"{own.path}.{key} is a key of Lorenz's own, so the {name} executor does not get it"
            own.report.warn(message, own.line(key), "Give the executor's option another name.")
        values = options.configured(partial(executor.configure, options.completed({})), f"{own.path}: ")
    return replace(record, executor=name, options=values or {}, provider_config=own.given.get("provider_config"))


def _check(profile: Profile, layer: Section) -> None:
    report, agent = layer.report, layer["agent"]
    if "kind" in agent.given and profile.kind not in profile.agents:
        fix = suggest(profile.kind, profile.agents)
        report.error(f"agents.{profile.kind} is required", agent.line("kind"), fix, "dispatch")
    for kind, record in profile.agents.items():
        own = layer["agents"].named.get(kind)
        for section in filter(None, (own, layer[kind] if kind in LEGACY_SECTIONS else None)):
            if "bridge_command" in _given(section) and not record.bridge_command.strip():
                key = "claude.command" if kind == "claude" else f"agents.{kind}.bridgeCommand"
                line = section.lines.get("bridge_command") or section.line("command")
                report.error(f"{key} is required", line, "Give the command that starts the bridge.", "dispatch")
        if own and own.options and record.executor == "acp":
            first = next(iter(own.options))
            message = f"agents.{kind}: unsupported agent option(s) for the acp executor: {', '.join(own.options)}"
            moved = filter(None, (symphony.advice_for(f"{kind}.{snake_case(name)}") for name in own.options))
            fix = "Put it under provider_config." if first == "model" else suggest(first, RECORD.keys)
            report.error(message, own.line(first), " ".join(moved) or fix)


def check_agent_choice(root: Section, profiles: Iterable[Profile], reviewer: str | None) -> None:
    """Symphony and its forks start an agent's own program, and choose the agent in other ways."""
    chosen = {kind for profile in profiles for kind in profile.ensemble or [profile.kind]} | {reviewer}
    for layer in (root, *root["status_overrides"].named.values()):
        for kind, section in {**{kind: layer[kind] for kind in LEGACY_SECTIONS}, **layer["agents"].named}.items():
            given = _given(section)
            is_acp = given.get("executor", "acp").lower() == "acp"
            if is_acp and (agent := agent_in_place_of_bridge(given.get("bridge_command", ""))):
                key = "bridge_command" if "bridge_command" in section.given else "command"
                message = f"{section.path}.{key} starts {agent} itself, which does not speak ACP"
                complain = root.report.error if kind in chosen else root.report.warn
                complain(message, section.line(key), symphony.fix_for(f"{agent}.command"), "dispatch")
    sets_only_claude = root["claude"].given and not root["codex"].given
    runs_codex_by_default = "kind" not in root["agent"].given and "claude" not in chosen
    if sets_only_claude and runs_codex_by_default:
        message = "claude has settings, but codex runs, since agent.kind is not set"
        root.report.warn(message, root.line("claude"), "Set agent.kind to the one that you want.")
