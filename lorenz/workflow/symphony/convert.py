"""From the text of a Symphony workflow to that of a Lorenz one, with notes on what differs. No file is touched."""

import re
from pathlib import Path
from typing import NamedTuple

from lorenz.workflow import yaml12
from lorenz.workflow.errors import Problem, WorkflowError
from lorenz.workflow.forge_clis import FORGE_CLIS
from lorenz.workflow.keys import WORKFLOW
from lorenz.workflow.retired import RETIRED
from lorenz.workflow.source import plain_text, split_source
from lorenz.workflow.symphony.agent import Record
from lorenz.workflow.symphony.claude import convert_claude
from lorenz.workflow.symphony.codex import convert_codex
from lorenz.workflow.symphony.commands import Flag
from lorenz.workflow.symphony.draft import Draft, Note
from lorenz.workflow.symphony.keys import GRANTED, REPLACEMENTS, SAME, advice_for
from lorenz.workflow.symphony.tracker import convert_tracker
from lorenz.workflow.templates import is_template

SUBCOMMANDS = ("run", "serve")  # With which forks drive another agent. The bridge has its own.
CONFINED_HOOKS = ("hooks.before_run", "hooks.after_run", "hooks.before_remove")
# What a hook seems to use -> what lets it do so in the sandbox.
SANDBOX_NEEDS = {
    r"\bgit\b.*\b(push|pull|fetch|clone)\b|\bssh\b": "For git's keys, add `~/.ssh` to `sandbox.read`.",
    r"\bgh\s": "For gh's login, add `~/.config/gh` to `sandbox.read`.",
    r"\bdocker\b": "For Docker, set `sandbox.unix_sockets`.",
    r"""(^|[\s"'=])(~|\.\.|\$\{?HOME\}?|/(?!dev/|usr/|bin/|etc/|opt/)\w+)/|\bdirname\b""": (
        "Add the other folders that it uses to `sandbox.read` or `sandbox.write`."
    ),
}
# A tool of Symphony's -> how Lorenz's differs.
TOOLS = {
    "github_api": "It cannot close an issue, merge or change files. `github_update_status` closes one.",
    "gitlab_api": "It cannot close an issue, merge or change files. `gitlab_update_status` closes one.",
    "jira_rest": "Lorenz has `jira_read_issue`, `jira_comment`, `jira_update_status` and others in its place.",
    "linear_graphql": "It changes only the run's own issue and those that it made, unless `tools.linear.scope` is all.",
}


class Conversion(NamedTuple):
    text: str
    notes: list[Note]


def convert(path: Path, source: str) -> Conversion:
    """Raises WorkflowError if it is no workflow of Symphony's."""
    text = plain_text(source)
    draft, body = _read(path, text)
    _note_differences(draft, body)
    tracker = convert_tracker(draft)
    record = Record(draft)
    for key in SAME:
        if setting := draft.take(key):
            draft.put(key, setting.value, setting)
    _caps_by_state(draft)
    if record.kind == "codex":
        convert_codex(record)
    elif record.kind == "claude":
        convert_claude(record)
    else:
        _convert_other_agent(record)
    record.convert_timeouts()
    _pass_tokens(record, body, tracker)
    _leave_out_the_rest(draft, record.kind)
    notes = sorted(dict.fromkeys(draft.notes), key=lambda note: note.line or 0)
    return Conversion(f"---\n{draft.front_matter(tuple(WORKFLOW.keys))}---\n{body}", notes)


def _read(path: Path, text: str) -> tuple[Draft, str]:
    root, front = split_source(path, text)[0], yaml12.split_front_matter(text)
    if not (front and root and root.tag == yaml12.MAP and root.value):
        fix = "A workflow of Symphony's has them between a --- on its first line and the next ---."
        raise WorkflowError(path, [Problem("no settings were found", None, fix)])
    try:
        draft = Draft(root, text[: front.end])
    except yaml12.YamlError as error:
        raise WorkflowError(path, [Problem(str(error), error.line, "Write each key out, once.")]) from None
    if "tracker.kind" not in draft.pending:
        fix = "Add `kind: linear`, or your tracker's name, under `tracker`."
        raise WorkflowError(path, [Problem("tracker.kind is required", None, fix)])
    if _is_for_lorenz(draft):
        fix = "`lorenz doctor` names any key of Symphony's that it still has."
        raise WorkflowError(path, [Problem("this is already a workflow of Lorenz's", None, fix)])
    return draft, text[front.body :]


def _is_for_lorenz(draft: Draft) -> bool:
    """Forks have sections of these names too, with other keys."""

    def has_entry_with(section: str, key: str) -> bool:
        entries = draft.pending[section].value if section in draft.pending else None
        return isinstance(entries, dict) and any(isinstance(each, dict) and key in each for each in entries.values())

    return has_entry_with("trackers", "provider") or has_entry_with("agents", "bridge_command")


def _convert_other_agent(record: Record) -> None:
    def carry_flag(flag: Flag) -> bool:
        values = [word.text for word in flag.values]
        if is_model := flag.name in ("-m", "--model") and len(values) == 1:
            record.configure(["model"], values[0])
        return is_model or flag.typed in SUBCOMMANDS

    record.convert_command(carry_flag)
    if model := record.take("model"):
        record.put("codex.model", model.value, model)
    record.draft.note("wider", f"What {record.kind} was allowed is not carried over. {GRANTED}")


def _caps_by_state(draft: Draft) -> None:
    if not (caps := draft.take("agent.max_concurrent_agents_by_state")):
        return
    if not isinstance(caps.value, dict):
        draft.put(caps.key, caps.value, caps)  # The loader refuses it, so no cap is lost unseen.
        return
    target = str(REPLACEMENTS[caps.key].target).split(".")
    for index, (state, cap) in enumerate(caps.value.items()):
        draft.put([state if part == "<state>" else part for part in target], cap, None if index else caps)


def _note_differences(draft: Draft, prompt: str) -> None:
    """Notes what behaves differently, among the settings that are carried over as they are."""
    for hook in (each for each in draft.pending.values() if each.key.startswith("hooks.") and each.key in SAME):
        if hook.key in CONFINED_HOOKS and hook.text:
            needs = [advice for pattern, advice in SANDBOX_NEEDS.items() if re.search(pattern, hook.text, re.MULTILINE)]
            confined = "It runs in Lorenz's sandbox, which hides your home and other folders."
            draft.note("different", " ".join([confined, *needs]), hook)
        if re.search(r"\bworktree\s+add\b", hook.text):
            why = (
                "The sandbox hides a worktree's repository. Add its `.git` to `sandbox.write`, or use `workspace.repo`."
            )
            draft.note("different", why, hook)
        if is_template(hook.text):
            draft.note("different", "Lorenz reads it as a Liquid template, and quotes each value.", hook)
    if (hosts := draft.pending.get("worker.ssh_hosts")) and hosts.value:
        draft.note("wider", "No sandbox confines an agent on an SSH host, not even Codex's own.", hosts)
    if root := draft.pending.get("workspace.root"):
        if not root.text.startswith(("/", "~", "$")):
            draft.note("different", "It starts at the folder in which you start Lorenz.", root)
    else:
        draft.note("different", "Workspaces go in ~/.lorenz/workspaces. For Symphony's, set `workspace.root`.")
    for tool in (tool for tool in TOOLS if tool in prompt):
        draft.note("different", f"The prompt names `{tool}`. {TOOLS[tool]}")
    pushes = r"\bpush\b|\bgh\s|\bPR\b|(?i:pull request)"
    if re.search(pushes, prompt):
        keys = "`sandbox: {read: [~/.ssh, ~/.config/gh]}`"
        tokens = "It gets a token such as GH_TOKEN only if `pass_env` names it."
        draft.note("different", f"If the agent is to push or use gh with your keys, let it read them: {keys}. {tokens}")


def _pass_tokens(record: Record, prompt: str, tracker: str) -> None:
    """Symphony's agents inherit every token but the tracker's. These keep those of the programs that they run."""
    clis = [cli for cli in FORGE_CLIS if cli.is_used_by(prompt) and cli.provider != tracker]
    if clis:
        record.draft.put(["agents", record.kind, "pass_env"], [name for cli in clis for name in cli.variables])
    for cli in clis:
        why = f"The prompt runs `{cli.name}`, so `pass_env` gives the agent its token. Lorenz withholds it otherwise."
        record.draft.note("different", why)


def _leave_out_the_rest(draft: Draft, agent: str) -> None:
    for key, setting in draft.pending.items():
        is_for_another_agent = key.startswith("codex.") and agent != "codex"
        if key == "observability":
            draft.leave_out(setting, RETIRED["observability.dashboard_enabled"])
        elif (advice := advice_for(key)) and not is_for_another_agent:
            draft.leave_out(setting, advice)
        else:
            draft.leave_out_unknown(setting)
