"""An agent whose executor is a plug-in, made to look to the run like an ACP agent."""

import math
import threading
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any, TypeVar

from lorenz.hosts.host import Host, Process
from lorenz.model.plugin_bugs import describe_bug, require_instance
from lorenz.model.runs import Allowance, Usage
from lorenz.model.settings import AgentRecord
from lorenz.sdk import AgentContext, Conversation
from lorenz.session.acp.limits import TICK_SECONDS, Stopwatch, overrun
from lorenz.session.acp.updates import Turn
from lorenz.session.acp.usage import price
from lorenz.session.agents import GRACE_SECONDS, AgentError, Image, Interrupted, McpServer, OutOfBudget
from lorenz.session.transcript import Transcript

Result = TypeVar("Result")


class PluginAgent:
    """The plug-in's calls run on threads of their own, so one that hangs still meets the timeouts and a stop."""

    remark = ""
    is_out_of_budget = False
    takes_tools = True
    can_be_steered = False

    def __init__(
        self,
        host: Host,
        record: AgentRecord,
        cwd: str,
        mcp: McpServer,
        withhold: Collection[str],
        transcript: Transcript,
        allowance: Callable[[], Allowance] = Allowance,
    ) -> None:
        self._allowance = allowance
        self._host, self._record, self._cwd, self._mcp, self._withhold = host, record, cwd, mcp, withhold
        self._transcript = transcript
        self._conversation: Conversation | None = None
        self._processes: list[Process] = []
        self._spawning, self._closed = threading.Lock(), False
        self._turn = Turn(transcript.count_tool_call)
        self._interrupted = threading.Event()

    def open(self, conversation: str | None = None) -> bool:
        from lorenz.workflow.plugins import agent_executor  # Most Sessions do without plug-ins.

        context = AgentContext(
            options=self._record.options,
            workspace=self._cwd,
            mcp_url=self._mcp.url_on(self._host),
            mcp_token=self._mcp.token,
            spawn=self._spawn,
            report=self._report,
            spend=self._spend,
        )

        def open_conversation() -> Conversation:
            opened = agent_executor(self._record.executor).open(context)
            if not hasattr(opened, "turn"):  # Any object with a Conversation's methods will do.
                require_instance(opened, Conversation, "open")  # type: ignore[type-abstract]
            return opened

        self._conversation = self._await(open_conversation)
        session_id = f"{self._record.kind}-{time.time_ns():x}"
        self._transcript.set_progress(session_id=session_id)
        self._transcript.record("session_started", f"session started ({session_id})")
        return False

    def turn(self, text: str, *, full_prompt: str, images: Sequence[Image] = ()) -> int:
        conversation, self._turn = self._conversation, Turn(self._transcript.count_tool_call)
        assert conversation
        self._transcript.record("turn_started", {"prompt": [{"type": "text", "text": text}]})
        try:
            self._await(lambda: conversation.turn(text))
        except (AgentError, Interrupted) as error:
            self._transcript.record("turn_failed" if isinstance(error, AgentError) else "turn_cancelled", str(error))
            raise
        self._transcript.record("turn_completed", {"response": {"stopReason": "end_turn"}})
        return self._turn.tool_calls

    def interrupt(self) -> None:
        self._interrupted.set()

    def check_allowance(self) -> None:
        pass  # `_await` does, several times a second.

    def steer(self, text: str, images: Sequence[Image] = ()) -> bool:
        return False

    def close(self) -> None:
        if self._conversation:
            wait([_on_thread(self._conversation.close)], GRACE_SECONDS)
        with self._spawning:
            self._closed = True
        for process in self._processes:
            with suppress(OSError):  # Its host is out of reach, and ends what ran there when the connection goes.
                process.end(GRACE_SECONDS)

    def _await(self, call: Callable[[], Result]) -> Result:
        result, stopwatch = _on_thread(call), Stopwatch(time.monotonic())
        while not wait([result], TICK_SECONDS / 4).done:
            stopwatch.advance(time.monotonic())
            if self._interrupted.is_set():
                raise Interrupted
            if self._conversation and self._allowance().is_used_up_by(self._transcript.progress.usage):
                raise OutOfBudget  # A plug-in's turn can only be given up.
            if limit := overrun(
                self._record, stopwatch.elapsed, stopwatch.silence(self._turn.progressed_at), self._turn.open_tool
            ):
                raise AgentError(limit.reason, limit.outcome)
        if error := result.exception():
            raise AgentError(self._transcript.one_line(describe_bug(error), 1000))
        return result.result()

    def _spawn(self, command: str) -> Process:
        with self._spawning:
            if self._closed:  # A turn that was stopped may still be running on its thread.
                raise RuntimeError("the run is over")
            no_proxy = self._mcp.hostname_on(self._host)
            self._processes.append(self._host.spawn(command, self._cwd, withhold=self._withhold, no_proxy=no_proxy))
            return self._processes[-1]

    def _report(self, update: dict[str, Any]) -> None:
        if not isinstance(update, dict):
            raise TypeError(f"report() takes an ACP session update as a dict, not {type(update).__name__}")
        self._turn.observe(update)
        session_id = self._transcript.progress.session_id
        self._transcript.record("session_notification", {"sessionId": session_id, "update": update})

    def _spend(self, input_tokens: int, output_tokens: int, cost_usd: float | None) -> None:
        read, written = max(int(input_tokens), 0), max(int(output_tokens), 0)
        if cost_usd is not None and not 0 <= cost_usd < math.inf:  # It would undo the budgets.
            raise ValueError(f"spend() takes a cost in dollars of 0 or more, not {cost_usd}")
        if cost_usd is None and self._record.prices:
            cost_usd = price(self._record.prices, read, written)
        self._transcript.set_progress(
            usage=self._transcript.progress.usage + Usage(read, written, read + written, cost_usd)
        )
        self._transcript.flush()


def _on_thread(call: Callable[[], Result]) -> Future[Result]:
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:  # Someone else's code, which may even call `sys.exit`.
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
