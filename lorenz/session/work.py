"""A run from start to end, as one blocking sequence."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from lorenz.hosts.changes import mark_baseline, save_changes
from lorenz.hosts.hooks import HookError, HookRunner
from lorenz.hosts.occupancy import occupy
from lorenz.hosts.open import open_host
from lorenz.hosts.repo import Checkouts, branch_name, write_note
from lorenz.hosts.skills import install_skills
from lorenz.hosts.workspace import WorkspaceError, expand_paths, prepare_workspace
from lorenz.model.jobs import RunSpec
from lorenz.model.routing import agent_for
from lorenz.model.runs import Ending
from lorenz.model.time import now_ms
from lorenz.model.traces import changes_path
from lorenz.session.acp.agent import Agent
from lorenz.session.acp.desk import Desk
from lorenz.session.agents import AgentError, Interrupted, McpServer
from lorenz.session.executors import PluginAgent
from lorenz.session.helm import Helm
from lorenz.session.transcript import Transcript
from lorenz.session.turns import Turns, next_turn
from lorenz.workflow.errors import TemplateError
from lorenz.workflow.redaction import Redactor
from lorenz.workflow.templates import continuation_prompt, render_prompt

LAST_CLEARANCE_SECONDS = 5  # A run that would end anyway does not wait long for a daemon that is away.
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_]")
RESUMED = (
    "Your last run on this issue was cut off, through no fault of yours. The workspace is as you left it. "
    "Check what is already done before you do it again. The task, as it stands now:"
)


class Work:
    def __init__(
        self,
        spec: RunSpec,
        helm: Helm,
        transcript: Transcript,
        desk: Desk,
        mcp_url: str,
        token: str,
        trace_dir: str,
        job: Path | None = None,
    ) -> None:
        self._spec, self._workflow, self._issue = spec, spec.workflow, spec.issue
        self._helm = helm
        self._transcript = transcript
        self._desk = desk
        self._redact = Redactor((*spec.workflow.secrets, token)).text
        self._changes = changes_path(trace_dir, spec.issue.id, spec.slot)
        self._host = open_host(spec.worker, spec.workflow.worker, job=job, hurry=helm.stop_now)
        self._record = agent_for(spec.issue, spec.workflow)
        self._mcp = McpServer(f"lorenz_{_NOT_IN_A_NAME.sub('_', spec.workflow.tracker.name)}", mcp_url, token)

    def perform(self) -> Ending | None:
        """None if it was stopped. The error is not yet redacted."""
        try:
            self._run()
        except Interrupted:
            return None
        except AgentError as error:
            fault = error.fault or ("stall" if error.outcome == "stalled" else None)
            return Ending(error.outcome, now_ms(), str(error), fault == "unreachable", error.limit, fault)
        except TemplateError as error:
            return Ending("failed", now_ms(), f"the prompt could not be rendered: {error}")
        finally:
            self._host.close()
        return Ending("success", now_ms())

    def _run(self) -> None:
        spec, workflow = self._spec, self._workflow
        self._helm.await_claim()
        prompt = render_prompt(
            workflow, spec.issue, attempt=spec.attempt or None, slot=spec.slot, ensemble_size=spec.ensemble_size
        )
        with self._stage("workspace.create_for_issue"):
            root, path = expand_paths(self._host, spec.location.root, spec.location.workspace)
            if not self._host.name:
                occupy(root, path)
            workspace, is_checkout = self._prepare(root, path)
        mark_baseline(self._host, root, workspace)
        self._transcript.workspace_prepared(workspace)
        try:
            with self._stage("workspace.create_for_issue", tries_worker=False):
                install_skills(self._host, workspace, workflow.skills)
            with self._stage("workspace.run_before_run_hook"):
                self._hooks().run("before_run", workspace, self._helm.stop_now)
            withheld = {*workflow.credential_env} - {*self._record.pass_env}
            # The check runs the agent's code, and the agent reads what it prints.
            self._helm.checker.open(lambda cancel: self._hooks().run("verify", workspace, cancel, withhold=withheld))
            acp = partial(Agent, desk=self._desk, is_checkout=is_checkout)
            executor = acp if self._record.executor == "acp" else PluginAgent
            with closing(executor(self._host, self._record, workspace, self._mcp, withheld, self._transcript)) as agent:
                self._converse(agent, prompt)
        finally:
            self._helm.checker.close()
            with suppress(HookError):  # It has been reported, and fails no run.
                self._hooks().run("after_run", workspace)
            save_changes(self._host, root, workspace, self._changes, self._redact)
            if is_checkout:
                self._offer_branch(root, path)

    def _offer_branch(self, root: str, path: str) -> None:
        try:
            if whereabouts := Checkouts(self._host, root, self._redact).offer(path):
                write_note(self._changes, whereabouts)
        except WorkspaceError as error:
            self._transcript.warn(f"{error}. The work is still in {path}.")

    def _prepare(self, root: str, path: str) -> tuple[str, bool]:
        """The workspace's real path, and whether it is a checkout of `workspace.repo`."""
        spec, settings, stop = self._spec, self._workflow.workspace, self._helm.stop_now
        checkouts, shared = Checkouts(self._host, root, self._redact), settings.isolation == "none"

        def fill(cwd: str) -> None:
            if settings.repo:
                branch = branch_name(spec.issue.identifier, spec.slot, spec.ensemble_size)
                how = (
                    "continues"
                    if checkouts.make(path, settings.repo, settings.base, branch, spec.slot, stop)
                    else "starts"
                )
                write_note(self._changes, f"The workspace {how} the branch {branch}.")
            else:
                checkouts.forget(path)
            self._hooks().run("after_create", cwd, stop)

        workspace = prepare_workspace(self._host, root, path, fill, identifier=spec.issue.identifier, shared=shared)
        is_checkout = not shared and checkouts.at(path) is not None
        if settings.repo and not is_checkout:
            self._transcript.warn(f"{path} is older than workspace.repo, so no branch will keep its work.")
        return workspace, is_checkout

    def _converse(self, agent: Agent | PluginAgent, prompt: str) -> None:
        helm, turns = self._helm, Turns()
        helm.attach(agent)
        resumed = agent.open(self._spec.conversation)
        helm.check()
        prompt = "\n\n".join(filter(None, [prompt, helm.take_messages()]))
        text = f"{RESUMED}\n\n{prompt}" if resumed else prompt
        while True:
            called_tools = agent.turn(text, full_prompt=prompt) > 0
            decide = partial(next_turn, turns, self._workflow, self._record, called_tools=called_tools)
            would_go_on = decide(self._issue, has_messages=bool(agent.remark or helm.waiting_messages()))
            completed = self._transcript.progress.turn_count
            if not (issue := helm.await_clearance(completed, None if would_go_on else LAST_CLEARANCE_SECONDS)):
                return
            self._issue = issue
            if not (following := decide(issue, has_messages=bool(agent.remark or helm.waiting_messages()))):
                return
            turns = following
            messages = helm.take_messages() if turns.last == "messages" else ""
            messages = "\n\n".join(filter(None, [agent.remark, messages]))
            text = messages or continuation_prompt(turns.prompted, self._workflow.profile(issue.state).max_turns)

    def _hooks(self) -> HookRunner:
        report = partial(self._transcript.record, "hook_execution")
        return HookRunner(self._host, self._workflow.hooks, self._issue, report, self._redact)

    @contextmanager
    def _stage(self, name: str, *, tries_worker: bool = True) -> Iterator[None]:
        """`tries_worker`: another machine might do better."""
        self._helm.check()
        try:
            yield
        except (HookError, WorkspaceError) as cause:
            self._helm.check()  # A hook that was canceled did not fail.
            if outage := self._host.outage:
                raise AgentError(outage, fault="unreachable") from cause
            blamed = tries_worker and self._spec.worker.via != "local"
            blamed &= isinstance(cause, WorkspaceError) or cause.status is not None
            message = f"agent_runner_setup_crashed: {name}: {cause}"
            raise AgentError(message, fault="setup" if blamed else None) from cause
