"""The command: it holds the issue, opens the program, and hands the issue back."""

import os
import shlex
from pathlib import Path

import click
import msgspec

from actors.reaping import adopt_orphans, end_descendants, new_marker
from actors.signals import STOP_SIGNALS, SignalFlag
from lorenz.cli.attach.lease import Lease, exclude_others
from lorenz.cli.attach.programs import SHELL, Program, family_to_reopen, reopening
from lorenz.cli.attach.relay import GRACE_SECONDS, relay, window_size
from lorenz.cli.attach.workspace import AttachedWorkspace, open_workspace
from lorenz.cli.client import ApiError, issue_route
from lorenz.cli.options import number_option
from lorenz.cli.target import Target, issue_argument, operator_command
from lorenz.cli.terminal import STDERR, write_to_terminal
from lorenz.cli.text import echo_json, harmless
from lorenz.cli.workflows import load, peek
from lorenz.hosts.terminal import spawn_on_terminal
from lorenz.hosts.workspace import WorkspaceError
from lorenz.model.bridges import expected_family
from lorenz.model.routing import MAX_ENSEMBLE
from lorenz.model.settings import AgentRecord, Overrides, Workflow
from lorenz.model.state_paths import StatePaths
from lorenz.session.acp.run_settings import RunSettings
from lorenz.web.views.attaching import Attachment
from lorenz.workflow.redaction import Redactor, names_a_secret

PERSON_WORKED = (
    "A person has been working in your workspace with `lorenz attach`. See what is there now, keep their changes, "
    "finish whatever is left, check it, and submit the work."
)


@operator_command
@issue_argument()
@number_option("--slot", "The slot of an ensemble.", most=MAX_ENSEMBLE - 1)
@click.option("--shell", is_flag=True, help="Open a shell there, in place of the agent's program.")
def attach(target: Target, as_json: bool, issue: str, slot: int | None, shell: bool) -> int:
    """Take over ISSUE's conversation in the agent's own program, in its workspace and its sandbox.

    Its runs stop, and Lorenz goes on when you leave. With --json it only prints where the work is.
    """
    client = target.connect()
    reply = client.get(issue_route(issue, "attach"), slot=slot)
    if as_json:
        echo_json(reply)
        return 0
    if not client.lock:
        raise click.ClickException("`lorenz attach` runs on the daemon's machine, with no --url or --port.")
    attachment, path = msgspec.convert(reply, Attachment), Path(client.lock.workflow_path)
    workflow = _settings(path)
    record = workflow.profile(attachment.state).agents.get(attachment.agent)
    if obstacle := _obstacle(attachment, workflow, record, shell):
        raise ApiError("refused", obstacle)
    exclude_others(StatePaths(path.resolve()).state, attachment)
    lease, message = Lease(target, attachment), ""
    try:
        attachment = lease.take()
        status, message = _work(attachment, workflow, record, shell, lease)
    except (WorkspaceError, OSError) as error:
        raise ApiError("refused", Redactor(workflow.secrets).text(f"Could not attach to {issue}: {error}")) from None
    finally:
        is_handed_back = lease.is_taken and _hand_back(lease, attachment.identifier, message)
    return 0 if status == 0 and is_handed_back else 1


def _settings(path: Path) -> Workflow:
    try:
        return load(path, Overrides(), resolve_secrets=False)
    except click.ClickException:  # This shell may lack the tracker's key, which nothing here needs.
        return peek(path)


def _obstacle(attachment: Attachment, workflow: Workflow, record: AgentRecord | None, shell: bool) -> str | None:
    """Why attaching cannot work, as far as that shows before any run is stopped."""
    name, host, folder = attachment.identifier, attachment.host, attachment.workspace
    is_worker_unfit = attachment.locations[-1].worker.is_worker_agent or workflow.worker.disposable
    if host and is_worker_unfit:
        why = "is deleted when no run needs it" if workflow.worker.disposable else "gives Lorenz no terminal"
        return (
            f"{name} is in {folder} on the worker {host}, which {why}. "
            f"To edit its files while that worker exists, run `lorenz cancel {name}`, then "
            f"`cd {shlex.quote(folder)}` there, where no sandbox will confine you, and at last "
            f"`lorenz retry {name}`. `lorenz say` and `lorenz rework` reach its conversation."
        )
    can_reopen = record is not None and family_to_reopen(record)
    if not (shell or can_reopen):
        return (
            f"Lorenz knows no program that reopens a conversation of agents.{attachment.agent}: its bridge_command "
            f"does not end with a bridge that Lorenz knows. {_shell_hint(attachment)}"
        )
    if not (os.isatty(0) and os.isatty(1)):
        return "`lorenz attach` needs a terminal."
    return None


def _shell_hint(attachment: Attachment) -> str:
    slot = f" --slot {attachment.slot}" if attachment.ensemble_size > 1 else ""
    return f"`lorenz attach {attachment.identifier}{slot} --shell` opens a shell in {_whereabouts(attachment)}."


def _whereabouts(attachment: Attachment) -> str:
    return f"{attachment.workspace} on {attachment.host}" if attachment.host else attachment.workspace


def _work(
    attachment: Attachment, workflow: Workflow, record: AgentRecord | None, shell: bool, lease: Lease
) -> tuple[int | None, str]:
    """Returns the program's exit status, and the message for the agent."""
    if not shell and not attachment.conversation:
        raise ApiError(
            "refused", f"The agent of {attachment.identifier} has no conversation yet. {_shell_hint(attachment)}"
        )
    redactor = Redactor(workflow.secrets)
    if not attachment.host:
        adopt_orphans()
    with open_workspace(attachment, workflow, redactor) as workspace:
        program = SHELL if shell or not record else _agents_program(attachment, workflow, record, workspace, redactor)
        withheld = {*workflow.credential_env, *attachment.credential_env} - {*(record.pass_env if record else ())}
        command, family = (record.bridge_command, expected_family(record)) if record else ("", None)
        _say(f"{attachment.identifier} is held while you are in {_whereabouts(attachment)}. Exit to hand it back.")
        with workspace.sandbox.for_agent(
            command, family, _say, redactor.learn, attachment.conversation, is_interactive=True
        ) as host:
            stop = SignalFlag(*STOP_SIGNALS)
            env = program.env | {name: os.environ[name] for name in ("TERM", "COLORTERM") if name in os.environ}
            terminal = spawn_on_terminal(host, program.command, workspace.path, env, withheld, window_size())
            status = relay(terminal, lambda: stop.is_raised or bool(lease.loss), passes_ctrl_z=shell)
        if not attachment.host:
            end_descendants(new_marker(), GRACE_SECONDS)
        if status is None and lease.loss:
            _say(f"The program was ended, since the hold on {attachment.identifier} was lost. {lease.loss}")
        elif status and not shell:
            _say(f"{attachment.agent} exited with status {status}. {_shell_hint(attachment)}")
        needs_agent = attachment.submitted is None or workspace.differs_from(attachment.submitted)
    return 0 if shell and status is not None else status, PERSON_WORKED if needs_agent else ""


def _agents_program(
    attachment: Attachment, workflow: Workflow, record: AgentRecord, workspace: AttachedWorkspace, redactor: Redactor
) -> Program:
    def is_secret(name: str, value: str) -> bool:
        return names_a_secret(name) or redactor.text(value) != value

    family = family_to_reopen(record)
    assert family and attachment.conversation
    run = RunSettings(protection=workspace.sandbox.protection, has_rules=workflow.approvals.has_rules)
    program = reopening(record, family, attachment.conversation, run, is_secret)
    for key in program.left_out:
        _say(f"provider_config.{key} is left out: it may be a secret, and every user can read a program's arguments.")
    return program


def _hand_back(lease: Lease, name: str, message: str) -> bool:
    try:
        _say(lease.release(message)["message"])
    except ApiError as error:
        advice = f"Your changes are in its workspace; `lorenz rework {name} TEXT` or `lorenz say` tells the agent."
        _say(f"{name} was not handed back, and its hold ends by itself. {error.message} {advice if message else ''}")
        return False
    return True


def _say(text: str) -> None:
    """Also while the terminal is raw, and does not return to the start of a line by itself."""
    write_to_terminal(STDERR, f"{harmless(text).strip()}\r\n".encode())
