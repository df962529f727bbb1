"""A run from start to end, as one blocking sequence."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial

from lorenz.hosts.hooks import HookError, HookRunner
from lorenz.hosts.local import LocalHost
from lorenz.hosts.skills import install_skills
from lorenz.hosts.workspace import WorkspaceError, prepare_workspace
from lorenz.model.messages import RunSpec
from lorenz.model.routing import agent_for
from lorenz.model.runs import Outcome
from lorenz.session.acp.agent import Agent, AgentError, Interrupted, McpServer
from lorenz.session.helm import Helm
from lorenz.session.transcript import Transcript
from lorenz.session.turns import Turns, next_turn
from lorenz.workflow.errors import TemplateError
from lorenz.workflow.redaction import Redactor
from lorenz.workflow.templates import continuation_prompt, render_prompt

LAST_CLEARANCE_SECONDS = 5  # A run that would end anyway does not wait long for a daemon that is away.
RESUMED = (
    "Your last run on this issue was cut off, through no fault of yours. The workspace is as you left it. "
    "Check what is already done before you do it again. The task, as it stands now:"
)


class Work:
    def __init__(self, spec: RunSpec, helm: Helm, transcript: Transcript, mcp_url: str, token: str) -> None:
        self._spec, self._workflow, self._issue = spec, spec.workflow, spec.issue
        self._helm = helm
        self._transcript = transcript
        self._host = LocalHost()
        self._record = agent_for(spec.issue, spec.workflow)
        self._mcp = McpServer(f"lorenz_{re.sub(r'[^A-Za-z0-9_]', '_', spec.workflow.tracker.provider)}", mcp_url, token)

    def perform(self) -> tuple[Outcome, str | None] | None:
        """The outcome and the error, or None if it was stopped."""
        try:
            self._run()
        except Interrupted:
            return None
        except AgentError as error:
            return error.outcome, str(error)
        except TemplateError as error:
            return "failed", f"the prompt could not be rendered: {error}"
        return "success", None

    def _run(self) -> None:
        spec, workflow = self._spec, self._workflow
        self._helm.await_claim()
        prompt = render_prompt(
            workflow, spec.issue, attempt=spec.attempt or None, slot=spec.slot, ensemble_size=spec.ensemble_size
        )
        with self._stage("workspace.create_for_issue"):
            workspace = prepare_workspace(
                self._host,
                spec.root,
                spec.workspace,
                lambda cwd: self._hooks().run("after_create", cwd, self._helm.stop_now),
                identifier=spec.issue.identifier,
                shared=workflow.workspace.isolation == "none",
            )
        self._transcript.workspace_prepared(workspace)
        try:
            with self._stage("workspace.create_for_issue"):
                install_skills(self._host, workspace, workflow.skills)
            with self._stage("workspace.run_before_run_hook"):
                self._hooks().run("before_run", workspace, self._helm.stop_now)
            withheld = {*workflow.credential_env} - {*self._record.pass_env}
            with closing(Agent(self._host, self._record, workspace, self._mcp, withheld, self._transcript)) as agent:
                self._converse(agent, prompt)
        finally:
            with suppress(HookError):  # It has been reported, and fails no run.
                self._hooks().run("after_run", workspace)

    def _converse(self, agent: Agent, prompt: str) -> None:
        helm, turns = self._helm, Turns()
        helm.attach(agent)
        resumed = agent.open(self._spec.conversation)
        helm.check()
        prompt = "\n\n".join(filter(None, [prompt, helm.take_messages()]))
        text = f"{RESUMED}\n\n{prompt}" if resumed else prompt
        while True:
            called_tools = agent.turn(text, full_prompt=prompt) > 0
            decide = partial(next_turn, turns, self._workflow, self._record, called_tools=called_tools)
            would_go_on = decide(self._issue, has_messages=bool(helm.waiting_messages()))
            completed = self._transcript.progress.turn_count
            if not (issue := helm.await_clearance(completed, None if would_go_on else LAST_CLEARANCE_SECONDS)):
                return
            self._issue = issue
            if not (following := decide(issue, has_messages=bool(helm.waiting_messages()))):
                return
            turns = following
            messages = helm.take_messages() if turns.last == "messages" else ""
            text = messages or continuation_prompt(turns.prompted, self._workflow.profile(issue.state).max_turns)

    def _hooks(self) -> HookRunner:
        report = partial(self._transcript.record, "hook_execution")
        return HookRunner(self._host, self._workflow.hooks, self._issue, report, Redactor(self._workflow.secrets).text)

    @contextmanager
    def _stage(self, name: str) -> Iterator[None]:
        self._helm.check()
        try:
            yield
        except (HookError, WorkspaceError) as cause:
            self._helm.check()  # A hook that was canceled did not fail.
            raise AgentError(f"agent_runner_setup_crashed: {name}: {cause}") from cause
