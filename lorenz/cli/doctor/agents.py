"""Whether the agents that a workflow may select are installed. None of them is run."""

import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from lorenz.cli.doctor.check import Check, check_id
from lorenz.hosts.local import LocalHost
from lorenz.model.bridges import BRIDGES, bridge_family, executable_of, install_hint
from lorenz.model.runs import THIS_MACHINE
from lorenz.model.settings import AgentRecord, Workflow
from lorenz.sandbox.login_files.others import COPILOT_TOKENS, COPILOT_VARIABLES
from lorenz.sandbox.protection import protection_on
from lorenz.session.acp import codex
from lorenz.session.acp.modes import codex_warning
from lorenz.session.acp.run_settings import RunSettings
from lorenz.workflow.agent_folders import agent_folder
from lorenz.workflow.forge_clis import GH
from lorenz.workflow.load import parse_workflow
from lorenz.workflow.user_files import read_settings

CLI_VARIABLES = {"claude": "CLAUDE_CODE_EXECUTABLE", "codex": "CODEX_PATH"}
SHELL_SECONDS = 10


def selectable(workflow: Workflow) -> dict[str, AgentRecord]:
    """One record for each distinct bridge, by `<kind>` or `<kind>_<state>`."""
    profiles = {"": workflow.base, **workflow.by_state}
    chosen = [(kind, state) for state, profile in profiles.items() for kind in profile.ensemble or [profile.kind]]
    chosen += [(workflow.review.agent, "")] if workflow.review else []
    # A route label can select any agent, but a built-in one that the file leaves alone is no cause for a warning.
    built_in = parse_workflow(Path(workflow.path), source="", environ={}).base.agents
    chosen += [
        (kind, state)
        for state, profile in profiles.items()
        for kind, record in profile.agents.items()
        if _launch(record) != _launch(built_in.get(kind)) or kind in (workflow.tracker.dispatch.only_routes or ())
    ]
    records: dict[str, AgentRecord] = {}
    for kind, state in chosen:
        record = profiles[state].agents[kind]
        if record.executor == "acp" and all(
            record.bridge_command != other.bridge_command for other in records.values()
        ):
            records[check_id(kind, state)] = record
    return records


def _launch(record: AgentRecord | None) -> object:
    return record and (record.bridge_command, record.provider_config, record.pass_env)


def checks(workflow: Workflow, records: dict[str, AgentRecord]) -> Iterator[Check]:
    if workflow.worker.driver != "local":
        yield Check("warning", "agent_bridge", "Agents run on other machines, so their bridges were not looked for.")
        return
    for name, record in records.items():
        yield _bridge(f"agent_bridge_{name}", record)
        if bridge_family(record.bridge_command) == "codex":
            yield from _codex_settings(f"agent_settings_{name}", record, workflow)
        if bridge_family(record.bridge_command) == "copilot":
            yield from copilot_token(f"agent_login_{name}", record, os.environ)
    families = {bridge_family(record.bridge_command) for record in records.values()}
    for family, variable in CLI_VARIABLES.items():
        if family in families:
            yield _cli(family, variable)


def _bridge(name: str, record: AgentRecord) -> Check:
    program = executable_of(record.bridge_command)
    if program and (found := find_program(program)):
        return Check("ok", name, f"Found {found}.")
    family = bridge_family(record.bridge_command)
    if family and program == BRIDGES[family].executable:
        fix = f"Install it: {install_hint(family)}"
    elif program and "/" in program and not program.startswith(("/", "~", "$")):
        fix = "A relative path starts from the workspace; unless a hook puts it there, give the full path."
    else:
        fix = f"Install it, or correct agents.{record.kind}.bridge_command."
    return Check("warning", name, f"Bridge command not found: {program or record.bridge_command}. {fix}")


def _codex_settings(name: str, record: AgentRecord, workflow: Workflow) -> Iterator[Check]:
    protection, config = protection_on(THIS_MACHINE, workflow.sandbox), record.provider_config or {}
    run = RunSettings(protection=protection, has_rules=workflow.approvals.has_rules)
    warnings = [codex_warning(record, run)] if config else []
    own = agent_folder("codex", os.environ) / "config.toml"
    uses_own_sandbox = not codex.fitted(run, record).is_enclosed
    if uses_own_sandbox and codex.WORKSPACE_WRITE in read_settings(own).keys() - config.keys():
        fix = f"Repeat it under agents.{record.kind}.provider_config."
        warnings.append(f"Codex's bridge ignores {codex.WORKSPACE_WRITE} in {own}. {fix}")
    if any(warnings):
        yield Check("warning", name, " ".join(filter(None, warnings)))


def copilot_token(name: str, record: AgentRecord, environ: Mapping[str, str]) -> Iterator[Check]:
    """Copilot CLI also logs in with gh's variables, which Lorenz withholds."""
    tokens = [*filter(environ.get, GH.variables)]
    state = read_settings(agent_folder("copilot", environ) / "config.json")
    has_own_login = any(map(environ.get, COPILOT_VARIABLES)) or any(map(state.get, (*COPILOT_TOKENS, "loggedInUsers")))
    if tokens and not has_own_login and {*tokens}.isdisjoint(record.pass_env):
        fix = (
            "Set COPILOT_GITHUB_TOKEN to a fine-grained token that has only the permission Copilot Requests, "
            f"or add {tokens[0]} to agents.{record.kind}.pass_env."
        )
        yield Check("warning", name, f"Copilot CLI has no login, since {tokens[0]} is withheld from agents. {fix}")


def _cli(family: str, variable: str) -> Check:
    name, program = f"agent_cli_{family}", os.environ.get(variable)
    if not program:
        return Check("ok", name, f"The bridge brings its own {family}.")
    if found := shutil.which(program):
        return Check("ok", name, f"{variable} names {found}.")
    return Check("warning", name, f"{variable} names {program}, which is missing. Unset it to use the bridge's own.")


def find_program(program: str) -> str | None:
    """As a run finds it: from an empty folder, in a login shell, whose profile may add to PATH."""
    program = os.path.expanduser(program)
    word = f'"{program}"' if re.fullmatch(r"(\$\w+|\$\{\w+\}|[\w /.-])+", program) else shlex.quote(program)
    with tempfile.TemporaryDirectory() as empty:
        shell = LocalHost().spawn(f"echo; command -v -- {word}", empty)
        status = shell.wait(SHELL_SECONDS)
        shell.end(0)
    with shell.stdin, shell.stdout, shell.stderr:
        return shell.stdout.read().decode(errors="replace").splitlines()[-1] if status == 0 else None
