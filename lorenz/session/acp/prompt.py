"""One prompt to one bridge process: waiting for its answer within the limits, and recording how it ended."""

import time
from collections.abc import Sequence

from lorenz.model.json_values import dig, text_at
from lorenz.session.acp import claude, recovery
from lorenz.session.acp.answers import judge_answer
from lorenz.session.acp.bridge_process import BridgeProcess, explain
from lorenz.session.acp.connection import INTERNAL_ERROR, Connection, Reply, RpcError
from lorenz.session.acp.limits import Overrun, Stopwatch, overrun
from lorenz.session.acp.updates import Turn
from lorenz.session.agents import GRACE_SECONDS, AgentError, Image, Interrupted

BACKGROUND_POLL_SECONDS = 0.1
STILL_RUNNING = (
    "Your background command is still running, and Lorenz waits for it no longer: {}. It will be stopped when this run "
    "ends. Go on with the task."
)
CAPPED = "the turn was cut short, since it had spent what the caps under `budget` leave for this run"


def is_capped(bridge: BridgeProcess) -> bool:
    return bridge.run.allowance().is_used_up_by(bridge.transcript.progress.usage)


class Prompt:
    """One attempt at a turn. There is another each time that the bridge is replaced during the turn."""

    def __init__(self, bridge: BridgeProcess, connection: Connection, turn: Turn, stopwatch: Stopwatch) -> None:
        self.remark = ""  # What the next prompt must say, because of how this one ended.
        self.is_out_of_budget = False  # This bridge has spent what it was given, and takes no more turns.
        self._bridge, self._connection, self._turn, self._stopwatch = bridge, connection, turn, stopwatch
        self._listener, self._transcript = bridge.listener, bridge.transcript
        self._background = bridge.listener.background
        self._overrun: Overrun | None = None
        self._is_capped = False

    def send(self, text: str, images: Sequence[Image]) -> None:
        """Returns if the turn ended well. Raises AgentError, BridgeLost and Interrupted."""
        bridge, listener = self._bridge, self._listener
        self._transcript.record("turn_started", {"prompt": bridge.prompt_params(text)["prompt"]})
        listener.turn, listener.replaying, self._background.error = self._turn, False, None
        reply = self._connection.request("session/prompt", bridge.prompt_params(text, images))
        try:
            self._wait(reply)
            is_cut_off = self._connection.is_gone() and self._has_background_work(reply)
            has_ended = (reply.message and not is_cut_off) or self._turn.cancelled
            # Ending the tree reads what is left in the pipe, which may be the answer after all.
            lost = None if has_ended else bridge.lost()
        finally:
            listener.turn = None
            bridge.approvals.cancel("the turn ended")
        listener.measure(lambda meter: meter.turn_ended(dig(reply.message, "result")))
        if is_cut_off:
            reply.message = None
        elif self._background.error and dig(reply.message, "result"):  # The turn ends as its last part did.
            reply.message = {"error": {"code": INTERNAL_ERROR, **self._background.error}}
        self._conclude(reply, lost)

    def _wait(self, reply: Reply) -> None:
        bridge, turn, stopwatch = self._bridge, self._turn, self._stopwatch
        while bridge.is_pending(reply, self._connection) or self._awaits_background(reply):
            stopwatch.advance(time.monotonic(), paused=bool(bridge.approvals.waiting))
            is_resting = reply.message and not self._background.is_waking(time.monotonic())
            command = self._background.command if is_resting else None
            silence = stopwatch.silence(turn.progressed_at)
            limit = overrun(bridge.record, stopwatch.elapsed, silence, command or turn.open_tool)
            if limit and command:  # It may be a server, and the agent has done nothing wrong.
                self._give_up_on(command)
                return
            self._overrun, self._is_capped = limit, is_capped(bridge)
            if limit or self._is_capped or bridge.interrupted.is_set():
                self._cancel(reply)
                return

    def _cancel(self, reply: Reply) -> None:
        self._turn.cancelled = True
        self._connection.notify("session/cancel", {"sessionId": self._listener.session_id})
        self._bridge.approvals.cancel("the run was stopped")
        self._bridge.is_unresponsive = not reply.settled.wait(GRACE_SECONDS)

    def _awaits_background(self, reply: Reply) -> bool:
        """Whether to go on waiting for background work. If so, it first sleeps for a moment."""
        if not self._has_background_work(reply) or self._connection.is_gone():
            return False
        self._bridge.interrupted.wait(BACKGROUND_POLL_SECONDS)
        return True

    def _has_background_work(self, reply: Reply) -> bool:
        """Whether the prompt was answered well, and the turn should now wait for background work."""
        background, now = self._background, time.monotonic()
        if dig(reply.message, "result", "stopReason") != "end_turn" or background.error:
            return False
        return background.is_waking(now) if self._bridge.run.awaits_end_of_turn() else background.is_busy(now)

    def _give_up_on(self, command: str) -> None:
        self._background.give_up()
        command = self._transcript.one_line(command, 200)
        self._transcript.warn(f"the turn ended while a background command was still running: {command}")
        self.remark = STILL_RUNNING.format(command)

    def _conclude(self, reply: Reply, lost: AgentError | None) -> None:
        if self._overrun:
            self._transcript.record("turn_failed", self._overrun.reason)
            raise self._bridge.failure(self._overrun.reason, self._overrun.outcome)
        self.is_out_of_budget = claude.OUT_OF_BUDGET in text_at(reply.message, "error", "message")
        has_spent_all = self._is_capped or self.is_out_of_budget
        if has_spent_all and not self._bridge.interrupted.is_set():
            # The Coordinator says what follows, since a hand-off that is under way may still finish the issue.
            self.is_out_of_budget |= reply.message is None
            self._transcript.warn(CAPPED)
            self._transcript.record("turn_completed", {"response": {"stopReason": "cancelled"}})
            return
        if reply.message is None and lost:
            self._transcript.record("turn_failed", str(lost))
            raise lost
        if reply.message is None:
            self._transcript.record("turn_cancelled", "the agent did not answer")
            raise Interrupted
        problem = self._record_answer(reply)
        if self._turn.cancelled:
            raise Interrupted
        if problem:
            raise problem

    def _record_answer(self, reply: Reply) -> AgentError | None:
        """Returns what went wrong."""
        bridge, listener, turn = self._bridge, self._listener, self._turn
        try:
            if turn.error:
                raise turn.error
            response = reply.result()
        except RpcError as error:
            self._transcript.record("turn_failed", str(error))
            return bridge.failure(explain(error), cause=error)
        reason = dig(response, "stopReason")
        self._transcript.warn(recovery.EARLY_ENDS.get(str(reason)))
        if recovery.is_context_full(listener.family, reason) and not turn.cancelled:
            self._transcript.record("turn_failed", recovery.CONTEXT_IS_FULL)
            listener.session_id = None  # So the next bridge starts a new conversation.
            return bridge.lost(recovery.CONTEXT_IS_FULL)
        kind, problem, remark = judge_answer(reason, turn, listener.family, listener.commands.failure)
        self.remark = remark or self.remark
        self._transcript.record(kind, {"response": response} | ({"error": problem} if kind == "turn_failed" else {}))
        return bridge.failure(problem, cause=turn.notice if turn.failed else None) if problem else None
