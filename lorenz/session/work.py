"""A run's blocking actions: on its workspace, its agent and its issue's files. The protocol decides their order."""

import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from lorenz.git.errors import NeedsPerson
from lorenz.hosts.hooks import HookError
from lorenz.hosts.host import UnreachableError
from lorenz.hosts.occupancy import occupy
from lorenz.hosts.ownership import WorkspacePaths, claim_workspace
from lorenz.hosts.skills import install_skills
from lorenz.hosts.workspace import WorkspaceError
from lorenz.model.bridges import SKILL_FOLDERS
from lorenz.model.jobs import WrapUpResult
from lorenz.model.messages import Checked
from lorenz.model.runs import PROMPT_FAILURE, Ending
from lorenz.model.session import SessionSpec
from lorenz.model.text import paragraphs
from lorenz.model.time import now_ms
from lorenz.sandbox.protection import describe_fallback
from lorenz.session.acp.agent import AcpAgent
from lorenz.session.acp.approvals import ApprovalQueue
from lorenz.session.acp.run_settings import RunSettings
from lorenz.session.agents import AgentError, Interrupted, McpServer, OutOfBudget
from lorenz.session.attachments import Attachments
from lorenz.session.context import JobContext
from lorenz.session.executors import PluginAgent
from lorenz.session.handoff_check import check_handoff
from lorenz.session.opening import AgentSetup, open_agent
from lorenz.session.protocol import effects, events, messages
from lorenz.session.protocol.state import State
from lorenz.session.workspace import Workspace, claim_throw_away
from lorenz.workflow.errors import TemplateError
from lorenz.workflow.review_prompt import render_review
from lorenz.workflow.templates import engine_named
from lorenz.workflow.variables import prompt_variables


class Work:
    """`perform` and `check` block, each on a thread of the actor's. The other methods return at once."""

    _files: Attachments  # Once the workspace is prepared.

    def __init__(
        self,
        spec: SessionSpec,
        context: JobContext,
        mcp: McpServer,
        approvals: ApprovalQueue,
        interrupted: threading.Event,
        state: Callable[[], State],
    ) -> None:
        """`state` returns the protocol's latest state, where a turn in flight reads its allowance and any stop."""
        self._spec, self._context, self._mcp, self._approvals = spec, context, mcp, approvals
        self._host, self._transcript = context.host, context.transcript
        self._interrupted, self._state = interrupted, state
        self._workspace: Workspace | None = None
        self._is_prepared = False
        self._agent: AcpAgent | PluginAgent | None = None
        self._agent_scope = ExitStack()
        self._check_cancelled = threading.Event()
        self._checking = threading.Lock()

    def perform(self, effect: effects.Action) -> events.Outcome:
        """The error of a WorkFailed is not yet redacted."""
        try:
            return self._perform(effect)
        except OutOfBudget:
            return events.BudgetSpent()
        except Interrupted:
            return events.WorkInterrupted()
        except AgentError as error:
            fault = error.fault or ("stall" if error.outcome == "stalled" else None)
            advice = self._workspace.sandbox.advice(str(error)) if self._workspace and self._agent else ""
            ending = Ending(error.outcome, now_ms(), f"{error}{advice}", fault == "unreachable", error.limit, fault)
            return events.WorkFailed(ending)
        except NeedsPerson as error:
            return events.WorkFailed(Ending("failed", now_ms(), str(error), needs_person=True))
        except TemplateError as error:
            return events.WorkFailed(Ending("failed", now_ms(), f"{PROMPT_FAILURE}{error}"))
        except Exception:  # A bug. The agent must still be closed in order, and its work kept.
            return events.WorkFailed(Ending("failed", now_ms(), f"session_crashed: {traceback.format_exc()}"))

    def perform_beside_turn(self, effect: effects.Steer | effects.FetchFiles) -> events.Outcome:
        """These cannot fail."""
        return self._perform(effect)

    def check(self, number: int, cancel: threading.Event, answer: Callable[[Checked], None]) -> None:
        """A cancelled check gives no answer."""
        with self._checking:
            if not cancel.is_set():
                checked = check_handoff(self._context, self._current_workspace(), self._spec.withheld, number, cancel)
                if not cancel.is_set():
                    answer(checked)

    def new_check(self) -> threading.Event:
        """Returns what `cancel_check` will set."""
        self._check_cancelled = threading.Event()
        return self._check_cancelled

    def cancel_check(self) -> None:
        self._check_cancelled.set()

    def interrupt(self) -> None:
        self._interrupted.set()
        if self._agent:
            self._agent.interrupt()

    def check_allowance(self) -> None:
        if self._agent:
            self._agent.check_allowance()

    def _perform(self, effect: effects.Action) -> events.Outcome:
        match effect:
            case effects.PrepareWorkspace():
                return events.WorkspacePrepared(self._prepare())
            case effects.SetUpWorkspace():
                self._set_up()
                return events.WorkspaceSetUp()
            case effects.OpenAgent():
                return self._open_agent()
            case effects.FetchFiles():
                files = self._files.fetch(agent_knows_those_here=effect.agent_knows_those_here)
                return events.FilesFetched(effect, files, self._files.is_incomplete)
            case effects.StartTurn():
                return self._take_turn(effect)
            case effects.Steer():
                return self._steer(effect)
            case effects.CloseAgent():
                self._agent_scope.close()
                return events.AgentClosed()
            case effects.WrapUp():
                return events.WrappedUp(self._wrap_up(effect))

    def _prepare(self) -> str:
        """Returns the agent's task."""
        spec, review = self._spec, self._spec.review
        prompt = "" if review else self._authors_prompt()
        with self._set_up_step("workspace.create_for_issue"):
            paths = claim_throw_away(self._host, spec.owner, spec.location) if review else self._claim()
            workspace = self._workspace = Workspace(self._context, spec.issue, paths, spec.slot, spec.checkout)
            try:
                remarks = workspace.prepare(self._interrupted, wants_patches=review is not None)
            except WorkspaceError as error:  # Its git may have been refused.
                error.args = (f"{error}{workspace.sandbox.advice(str(error))}",)
                raise
        self._is_prepared = True
        self._files = Attachments(self._mcp, workspace.sandbox, workspace.path, self._transcript, self._interrupted)
        self._transcript.workspace_prepared(workspace.path)
        if workspace.sandbox.protection == "agent" and spec.worker.is_worker_agent:  # The daemon cannot know.
            self._transcript.warn(describe_fallback())
        if not review:
            return paragraphs(prompt, *remarks, spec.skill_catalog)
        assert workspace.checkout
        patches = map(self._context.redactor.code, workspace.checkout.patches)
        shown = list(zip(review.candidates, patches, strict=True))
        return render_review(review.engine, review.template, spec.issue, shown)

    def _authors_prompt(self) -> str:
        spec = self._spec
        if spec.prompt is not None:
            return spec.prompt
        variables = prompt_variables(spec.issue, spec.attempt or None, spec.slot, spec.ensemble_size)
        return str(engine_named("jinja2").render(spec.template, variables))

    def _claim(self) -> WorkspacePaths:
        spec = self._spec
        identifier = spec.issue.identifier
        paths = claim_workspace(self._host, spec.owner, identifier, spec.location, spec.earlier, spec.former_use)
        if not self._host.name:
            occupy(paths.root, paths.workspace)
        return paths

    def _set_up(self) -> None:
        workspace = self._current_workspace()
        with self._set_up_step("workspace.create_for_issue", may_blame_worker=False):
            install_skills(self._host, workspace.path, self._spec.skills, SKILL_FOLDERS.get(self._spec.family))
        with self._set_up_step("workspace.run_before_run_hook"):
            workspace.run_hook("before_run", self._interrupted)

    def _open_agent(self) -> events.AgentOpened:
        spec, workspace = self._spec, self._current_workspace()
        settings = RunSettings(
            protection=workspace.sandbox.protection,
            has_rules=spec.approvals.has_rules,
            is_checkout=workspace.checkout is not None,
            has_skills=bool(spec.skills),
            template=spec.template,
            allowance=lambda: self._state().orders.allowance,
            awaits_end_of_turn=lambda: bool(self._state().stop or messages.waiting(self._state())),
            advice=workspace.sandbox.advice,
        )
        setup = AgentSetup(
            workspace.sandbox, workspace.path, self._mcp, spec.withheld, self._transcript, self._approvals
        )
        agent = self._agent = self._agent_scope.enter_context(
            open_agent(spec.agent, setup, settings, spec.conversation)
        )
        if self._interrupted.is_set():  # The interrupt came before there was an agent to pass it to.
            raise Interrupted
        is_resumed = agent.open(spec.conversation)
        return events.AgentOpened(is_resumed, agent.can_be_steered, agent.takes_tools)

    def _take_turn(self, turn: effects.StartTurn) -> events.TurnEnded:
        assert self._agent
        self._files.mark_told(turn.files)
        tool_calls = self._agent.turn(turn.text, full_prompt=turn.full_prompt, images=turn.files.images)
        return events.TurnEnded(tool_calls > 0, self._agent.remark, self._agent.is_out_of_budget)

    def _steer(self, steer: effects.Steer) -> events.Steered:
        assert self._agent
        if has_joined := self._agent.steer(steer.text, steer.files.images):
            self._files.mark_told(steer.files)
        return events.Steered(has_joined)

    def _wrap_up(self, effect: effects.WrapUp) -> WrapUpResult:
        with self._checking, ExitStack() as closing:  # A check that was cancelled may not have ended yet.
            closing.callback(self._transcript.close)
            closing.callback(self._host.close)
            if self._workspace:
                closing.callback(self._workspace.close)
            if not self._is_prepared:
                return WrapUpResult()
            workspace = self._current_workspace()
            if self._spec.review:
                workspace.throw_away()
                return WrapUpResult()
            if effect.commits_leftovers and not workspace.submitted:  # The agent moved its issue by some other way.
                try:
                    workspace.submitted = workspace.commit_all()
                except (WorkspaceError, UnreachableError) as error:
                    self._transcript.warn(f"what the agent left could not be committed: {error}")
            result, fault = workspace.wrap_up()
            self._transcript.warn(fault)
            return result

    def _current_workspace(self) -> Workspace:
        """With the issue as it was last read, for the hooks."""
        assert self._workspace
        self._workspace.issue = self._state().issue
        return self._workspace

    @contextmanager
    def _set_up_step(self, name: str, *, may_blame_worker: bool = True) -> Iterator[None]:
        """Turns its failures into AgentErrors. A worker is blamed only where another machine might do better."""
        if self._interrupted.is_set():
            raise Interrupted
        try:
            yield
        except NeedsPerson:
            raise
        except UnreachableError as cause:
            raise AgentError(str(cause), fault="unreachable") from cause
        except (HookError, WorkspaceError) as cause:
            if outage := self._host.outage:
                raise AgentError(outage, fault="unreachable") from cause
            is_remote = self._spec.worker.is_ssh_host or self._spec.worker.is_worker_agent
            ran_to_its_end = isinstance(cause, WorkspaceError) or cause.status is not None
            is_blamed = may_blame_worker and is_remote and ran_to_its_end
            message = f"agent_runner_setup_crashed: {name}: {cause}"
            raise AgentError(message, fault="setup" if is_blamed else None) from cause
