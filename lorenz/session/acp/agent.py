"""An agent that speaks ACP. Its conversation goes on across the bridge processes that serve it."""

import time
from collections.abc import Collection, Sequence

from lorenz.hosts.host import Host
from lorenz.model.json_values import dig
from lorenz.model.settings import AgentRecord, Approvals
from lorenz.session.acp import params, recovery
from lorenz.session.acp.approvals import ApprovalQueue
from lorenz.session.acp.bridge_process import BridgeLost, BridgeProcess
from lorenz.session.acp.conversation import open_conversation
from lorenz.session.acp.limits import Stopwatch
from lorenz.session.acp.prompt import Prompt, is_capped
from lorenz.session.acp.run_settings import RunSettings
from lorenz.session.acp.updates import Turn
from lorenz.session.agents import GRACE_SECONDS, AgentError, Image, McpServer
from lorenz.session.transcript import Transcript

MAX_RESTARTS = 3
IMAGES_DROPPED = "a turn with the images {} failed, so a new conversation starts with those only as files: {}"


class AcpAgent:
    """`open`, `turn` and `close` block, and belong to one thread. Any thread may call the other methods."""

    def __init__(
        self,
        host: Host,
        record: AgentRecord,
        cwd: str,
        mcp: McpServer,
        withhold: Collection[str],
        transcript: Transcript,
        approvals: ApprovalQueue | None = None,
        run: RunSettings | None = None,
    ) -> None:
        self.remark = ""  # What the next prompt must say, because of how the last turn ended.
        self.is_out_of_budget = False  # It has spent what it was given, and takes no more turns.
        approvals = approvals or ApprovalQueue(Approvals(), transcript)
        self._bridge = BridgeProcess(host, record, cwd, mcp, withhold, transcript, approvals, run or RunSettings())
        self._transcript = transcript
        self._restarts = 0

    @property
    def can_be_steered(self) -> bool:
        return bool(dig(self._bridge.greeting, "_meta", "steering", "supported"))

    @property
    def takes_tools(self) -> bool:
        """Whether the agent says that it takes MCP servers over HTTP. One that does not say so may still take them."""
        return params.takes_http_tools(self._bridge.greeting)

    def open(self, conversation: str | None = None) -> bool:
        """Start the bridge and a conversation. True if that is `conversation`, restored."""
        return open_conversation(self._bridge, conversation)

    def turn(self, text: str, *, full_prompt: str, images: Sequence[Image] = ()) -> int:
        """Prompt, and wait for the turn's end. Returns the number of tool calls that the agent made."""
        bridge, stopwatch = self._bridge, Stopwatch(time.monotonic())
        next_text, next_images, is_restored = text, images, True
        attempts: list[Turn] = []
        while True:
            bridge.check_interrupt()
            try:
                if bridge.connection is None or bridge.connection.is_gone():
                    raise bridge.lost()
                attempts.append(Turn(self._transcript.count_tool_call))
                prompt = Prompt(bridge, bridge.connection, attempts[-1], stopwatch)
                prompt.send(next_text, next_images)
                self.remark, self.is_out_of_budget = prompt.remark, prompt.is_out_of_budget
                return sum(attempt.tool_calls for attempt in attempts)
            except BridgeLost as error:
                was_received = bool(attempts) and attempts[-1].received
                # A new conversation whose bridge died before it had the prompt is empty, even if it is restored.
                is_restored = self._restart(error) and (is_restored or was_received)
                next_images = () if is_restored and was_received else images
                next_text = recovery.prompt_after_restart(
                    text,
                    full_prompt,
                    restored=is_restored,
                    interrupted=bool(attempts),
                    received=was_received,
                    steered=[message for attempt in attempts for message in attempt.steered],
                )
            except AgentError as error:
                last = attempts[-1]
                has_other_cause = last.tool_calls or last.cancelled or error.limit
                if has_other_cause or not next_images:
                    raise
                # An image that the model refuses stays in the conversation, and would fail each later turn and run.
                self._transcript.warn(IMAGES_DROPPED.format(", ".join(image.name for image in next_images), error))
                self.close()
                is_restored, next_images, images = self.open(), (), ()
                next_text = recovery.prompt_after_restart(
                    text, full_prompt, restored=False, interrupted=True, received=False, steered=last.steered
                )

    def interrupt(self) -> None:
        self._bridge.interrupt()

    def check_allowance(self) -> None:
        """Cancel the turn in flight if the run has used up its allowance."""
        if is_capped(self._bridge):
            self._bridge.wake()

    def steer(self, text: str, images: Sequence[Image] = ()) -> bool:
        """True if the text joined the running turn. Otherwise the caller keeps it for the next prompt."""
        bridge = self._bridge
        connection, turn = bridge.connection, bridge.listener.turn
        if not (connection and turn and self.can_be_steered):
            return False
        is_about_to_end = turn.cancelled or (turn.denial and bridge.listener.family == "codex")
        if is_about_to_end:
            return False  # The text would be lost with that turn.
        # Without `promptRequired` an idle bridge would start a turn that no response ever reports.
        meta = {"_meta": {"steering": {"idleBehavior": "promptRequired"}}}
        reply = connection.request("_session/steering", bridge.prompt_params(text, images) | meta)
        reply.settled.wait(GRACE_SECONDS)
        if dig(reply.message, "result", "outcome") != "injected":
            return False
        turn.steered.append(text)
        self._transcript.record("steering", {"prompt": bridge.prompt_params(text)["prompt"]})
        return True

    def close(self) -> None:
        self._bridge.close()

    def _restart(self, cause: BridgeLost) -> bool:
        conversation = self._bridge.listener.session_id
        while self._restarts < MAX_RESTARTS:
            self._bridge.check_interrupt()
            self._restarts += 1
            self._transcript.record("bridge_restarted", f"restart {self._restarts} of {MAX_RESTARTS}")
            try:
                return self.open(conversation)
            except BridgeLost as error:
                cause = error
        raise AgentError(f"{cause} (after {MAX_RESTARTS} restarts)", fault=cause.fault)
