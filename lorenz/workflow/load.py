"""From the text of WORKFLOW.md to a `Workflow`, or to every problem that it has."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

from msgspec.structs import asdict, replace

from lorenz.model.repos import is_url
from lorenz.model.settings import (
    Budget,
    Hooks,
    Overrides,
    Profile,
    Retention,
    ServerSettings,
    WorkerSettings,
    Workflow,
    WorkspaceSettings,
)
from lorenz.workflow import credentials, templates, user_files
from lorenz.workflow.agents import LEGACY_SECTIONS, check_agent_choice, read_profiles
from lorenz.workflow.delivery import names_lorenz_pack, read_delivery, read_review
from lorenz.workflow.errors import Problem, WorkflowError
from lorenz.workflow.flags import read_ledger_path
from lorenz.workflow.forge import read_forge
from lorenz.workflow.forge_clis import withheld_token_warnings
from lorenz.workflow.guardrails import read_approvals, read_copy, read_repo, read_sandbox
from lorenz.workflow.keys import WORKFLOW
from lorenz.workflow.reader import Report, Section, snake_case
from lorenz.workflow.redaction import Redactor
from lorenz.workflow.secrets import Secrets
from lorenz.workflow.source import read_source, split_source
from lorenz.workflow.template_checks import check_syntax
from lorenz.workflow.trackers import TrackerReader
from lorenz.workflow.values import expand_path
from lorenz.workflow.workers import configure_driver, read_workers

DEFAULT_WORKSPACE_ROOT = "~/.lorenz/workspaces"  # Not the temporary folder, which cleaners delete from.
NO_OVERRIDES = Overrides()


def load_workflow(
    path: Path,
    overrides: Overrides = NO_OVERRIDES,
    *,
    source: str | None = None,
    environ: Mapping[str, str] = os.environ,
    resolve_secrets: bool = True,
    to_run: bool = True,
) -> Workflow:
    """`to_run`: its provider, packs and worker driver must also exist, and accept their options."""
    path = Path(os.path.abspath(path))
    source = read_source(path) if source is None else source
    node, prompt, prompt_line = split_source(path, source)
    report = Report()
    root = Section(WORKFLOW, "", node, None, report)
    secrets = Secrets(environ, report, run_op=resolve_secrets)
    trackers = TrackerReader(root, secrets, path.parent)
    tracker, pack_skills = trackers.settings, []
    if to_run:  # The variable lets a board's path follow the project when that is moved or copied.
        tracker = trackers.configured({**environ, "LORENZ_WORKFLOW_DIR": os.path.realpath(path.parent)})
        pack_skills = trackers.packs.skills
    base, by_state = read_profiles(root, tracker, path.parent)
    worker = read_workers(root, path.parent)
    if to_run:
        worker = configure_driver(root, worker, path.parent)
    hooks = _hooks(root)
    lines = {"prompt": prompt_line} | {f"server.{key}": line for key, line in root["server"].lines.items()}
    lines |= {f"hooks.{name}": root["hooks"].text_line(name) for name in hooks.scripts}
    prompt = prompt or templates.DEFAULT_PROMPT
    delivery, review = read_delivery(root, tracker, hooks), read_review(root, base)
    check_agent_choice(root, (base, *by_state.values()), review.agent if review else None)
    if names_lorenz_pack(root["tools"]) or delivery is not None:
        tracker = replace(tracker, review_state=delivery.review_state if delivery else trackers.usual_review_state)
    prompts = {"prompt": prompt}
    if review and review.prompt:
        prompts["review.prompt"], lines["review.prompt"] = review.prompt, root["review"].text_line("prompt")
    check_syntax(prompts, root["prompt"]["engine"], hooks, lines, report)
    secrets.values.update(_credentials(environ, (base, *by_state.values()), hooks, worker))
    workspace = _workspace(root["workspace"], path, environ, secrets)
    secrets.values.update(user_files.in_copied_files(workspace))
    forge = read_forge(root, workspace.repo, secrets, path.parent, to_run)
    logs_root = overrides.logs_root and expand_path(overrides.logs_root, environ)
    workflow = Workflow(
        path=str(path),
        source=source,
        digest=hashlib.sha256(source.encode()).hexdigest(),
        prompt=prompt,
        prompt_engine=root["prompt"]["engine"],
        tracker=tracker,
        board_url=trackers.board_url(tracker) if to_run else None,
        poll_interval_ms=root["polling"]["interval_ms"],
        workspace=workspace,
        hooks=hooks,
        sandbox=read_sandbox(root["sandbox"], path, environ),
        budget=Budget(**root["budget"].values()),
        approvals=read_approvals(root["approvals"]),
        delivery=delivery,
        forge=forge,
        review=review,
        max_concurrent_agents=root["agent"]["max_concurrent_agents"],
        orphan_grace_ms=root["agent"]["orphan_grace_ms"],
        skills=tuple(dict.fromkeys([*_skills(root["agent"], path, environ), *pack_skills])),
        base=base,
        by_state=by_state,
        worker=worker,
        server=_server(root["server"], overrides, environ),
        retention=Retention(**root["retention"].values()),
        log_file=f"{logs_root}/log/lorenz.log" if logs_root else root["logging"].file_path("log_file", environ),
        ledger_path=read_ledger_path(root, overrides, environ),
        secrets=tuple(sorted(secrets.values)),
        credential_env=tuple(sorted(secrets.variables)),
        deprecations=_deprecations(root),
        lines=lines,
    )
    if problems := [problem for problem in _in_order(report.problems) if to_run or problem.stage != "dispatch"]:
        mask = Redactor(workflow.secrets).exact  # A provider's message may quote the option that it refuses.
        raise WorkflowError(path, [problem._replace(message=mask(problem.message)) for problem in problems])
    sandbox = replace(workflow.sandbox, private=_private_paths(workflow), is_in_container=worker.disposable)
    warnings = _in_order([*report.warnings, *withheld_token_warnings(workflow, environ)])
    return replace(workflow, sandbox=sandbox, warnings=tuple(warning.describe(path) for warning in warnings))


# What the file says, whether or not it could run here. Options are as written.
parse_workflow = partial(load_workflow, to_run=False)


def check_reload(old: Workflow, new: Workflow) -> list[str]:
    """A notice for each change that waits for a restart. Raises WorkflowError if the reload must not happen."""
    if new.server.mcp_port != old.server.mcp_port:
        message = "server.mcp_port changed after startup; restart Lorenz to apply"
        raise WorkflowError(new.path, [Problem(message, new.lines.get("server.mcp_port"))])
    changed = [f"server.{key}" for key, value in asdict(new.server).items() if value != getattr(old.server, key)]
    changed += ["claim_store.path"] if new.ledger_path != old.ledger_path else []
    return [
        Problem(f"restart needed: {key} changed after startup", new.lines.get(key)).describe(new.path)
        for key in changed
    ]


def _in_order(problems: list[Problem]) -> list[Problem]:
    return sorted(set(problems), key=lambda problem: (problem.line or 0, problem.message))


def _credentials(
    environ: Mapping[str, str], profiles: Iterable[Profile], hooks: Hooks, worker: WorkerSettings
) -> Iterator[str]:
    """The credentials that no key of the workflow declares as a secret."""
    yield from credentials.in_environment(environ)
    for record in (record for profile in profiles for record in profile.agents.values()):
        yield from credentials.in_command(record.bridge_command)
        yield from credentials.in_settings([record.provider_config, record.options])
    for script in hooks.scripts.values():
        yield from credentials.in_text(script)
    yield from credentials.in_settings(worker.options)


def _private_paths(workflow: Workflow) -> tuple[str, ...]:
    repo, boards = workflow.workspace.repo, (workflow.tracker.options, *workflow.tracker.packs.values())
    paths = [
        os.path.dirname(workflow.path),
        None if not repo or is_url(repo) else repo,
        *(options.get("path") for options in boards),
        workflow.server.trace_dir,
        workflow.log_file,
        workflow.ledger_path,
    ]
    return tuple(path for path in paths if isinstance(path, str))


def _hooks(root: Section) -> Hooks:
    section = root["hooks"]
    scripts = {name: script for name, script in section.given.items() if isinstance(script, str) and script.strip()}
    of_workspaces = [name for name in scripts if name not in ("verify", "notify")]
    if of_workspaces and root["workspace"]["isolation"] == "none":
        message = f'workspace.isolation = "none" does not support hooks; remove {", ".join(of_workspaces)}'
        root.report.error(message, root["workspace"].line("isolation"), "Or use per-agent isolation.")
    return Hooks(scripts=scripts, timeout_ms=section["timeout_ms"], verify_timeout_ms=section["verify_timeout_ms"])


def _workspace(section: Section, path: Path, environ: Mapping[str, str], secrets: Secrets) -> WorkspaceSettings:
    root = expand_path(environ.get("LORENZ_WORKSPACE_ROOT", ""), environ) or section.file_path("root", environ)
    written = environ.get("LORENZ_WORKSPACE_ROOT", "").strip() or (section["root"] or "").strip()
    repo, base = read_repo(section, path, environ, secrets)
    return WorkspaceSettings(
        root=root or str(expand_path(DEFAULT_WORKSPACE_ROOT, environ)),
        remote_root=written or DEFAULT_WORKSPACE_ROOT,
        isolation=section["isolation"],
        repo=repo,
        base=base,
        copy=read_copy(section),
    )


def _server(section: Section, overrides: Overrides, environ: Mapping[str, str]) -> ServerSettings:
    return ServerSettings(
        host=section["host"].strip() or "127.0.0.1",
        port=section["port"] if overrides.port is None else overrides.port,
        mcp_port=section["mcp_port"],
        trace_dir=str(section.file_path("trace_dir", environ)),
        static_dir=section.file_path("static_dir", environ),
    )


def _skills(agent: Section, path: Path, environ: Mapping[str, str]) -> Iterator[str]:
    for text in agent["skills"]:
        if skill := agent.expand("skills", text.strip(), environ, str(path.parent)):
            yield skill
        else:
            fix = "Remove the blank item, or set the variable that it names."
            agent.report.error("agent.skills must not contain blank paths", agent.line("skills"), fix)


def _deprecations(root: Section) -> dict[str, str]:
    renamed = {"command": "bridge_command", "model": "provider_config.model"}
    moves = {
        f"{kind}.{key}": f"agents.{kind}.{renamed.get(key, key)}"
        for kind in LEGACY_SECTIONS
        for key in root[kind].given
    }
    advice = dict.fromkeys(moves, "Each agent's settings belong in its record under `agents`.")
    for key in map(snake_case, root["tracker"].options):
        moves[f"tracker.{key}"] = f"trackers.{root['tracker']['kind'] or '<name>'}.{key}"
        advice[f"tracker.{key}"] = "A provider's options belong in an entry of `trackers` that names its `provider`."
    return {old: f"`{old}` is deprecated; use `{new}` instead. {advice[old]}" for old, new in moves.items()}
