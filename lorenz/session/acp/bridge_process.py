"""The bridge process of a run: starting it, calling it, and saying why it failed. A new one replaces one that dies."""

import threading
import time
from collections.abc import Collection, Sequence
from datetime import datetime, tzinfo
from typing import Any, Literal

from lorenz.hosts.host import Host, UnreachableError
from lorenz.model.bridges import expected_family
from lorenz.model.json_values import Json, dig
from lorenz.model.runs import AccountLimit
from lorenz.model.settings import AgentRecord
from lorenz.model.time import now_ms
from lorenz.session.acp import launch, params, recovery, refusals
from lorenz.session.acp.approvals import ApprovalQueue
from lorenz.session.acp.background import Background
from lorenz.session.acp.connection import AUTH_REQUIRED, Connection, Reply, RpcError
from lorenz.session.acp.limits import TICK_SECONDS, Stopwatch
from lorenz.session.acp.listener import Listener
from lorenz.session.acp.run_settings import RunSettings
from lorenz.session.agents import GRACE_SECONDS, AgentError, Image, Interrupted, McpServer
from lorenz.session.transcript import Transcript

PROTOCOL_VERSION = 1


class BridgeLost(AgentError):
    """The bridge died or never answered, and its tree has been ended."""


class BridgeProcess:
    """`interrupt` and `wake` are for any thread. The other methods belong to the one that takes the turns."""

    def __init__(
        self,
        host: Host,
        record: AgentRecord,
        cwd: str,
        mcp: McpServer,
        withhold: Collection[str],
        transcript: Transcript,
        approvals: ApprovalQueue,
        run: RunSettings,
    ) -> None:
        self.host, self.record, self.cwd, self.mcp, self.run = host, record, cwd, mcp, run
        self.transcript, self.approvals = transcript, approvals
        self.listener = Listener(
            transcript,
            approvals,
            record.prices,
            served=cwd if not host.name and launch.wants_our_files(record, run) else None,
            guarded=cwd if run.protection == "agent" else None,
            advice=run.advice,
        )
        self.connection: Connection | None = None
        self.greeting: Any = None  # The result of `initialize`.
        self.is_unresponsive = False
        self.interrupted = threading.Event()
        self._withhold = withhold
        self._awaited = Reply()

    @property
    def setup_seconds(self) -> float:
        return self.record.setup_timeout_ms / 1000

    def interrupt(self) -> None:
        self.interrupted.set()
        self.wake()

    def wake(self) -> None:
        """End the wait in `is_pending`."""
        self._awaited.wakeup.set()

    def check_interrupt(self) -> None:
        if self.interrupted.is_set():
            raise Interrupted

    def start(self) -> None:
        self.check_interrupt()
        record, listener = self.record, self.listener
        no_proxy = self.mcp.hostname_on(self.host)  # A company's proxy cannot reach it, and must not see the token.
        try:
            command, env = launch.command(record, self.run), {**launch.environment(record), **self.run.env}
            process = self.host.spawn(command, self.cwd, env=env, withhold=self._withhold, no_proxy=no_proxy)
        except UnreachableError as error:
            self.check_interrupt()
            raise AgentError(str(error), fault="unreachable") from error
        except (OSError, ValueError) as error:
            raise self.failure(f"acp bridge could not be started in {self.cwd}: {error}") from error
        listener.session_id, listener.replaying, listener.background = None, False, Background()
        self.connection = Connection(process, self.transcript, listener.on_notification, listener.on_request)
        self.transcript.set_progress(executor_pid=process.pid)
        self._initialize()

    def close(self) -> None:
        connection, self.connection = self.connection, None
        self.approvals.cancel("the run ended")
        if connection is None:
            return
        patience, grace = (0.2, 1) if self.is_unresponsive else (1, GRACE_SECONDS)
        if self.listener.session_id and launch.can(self.greeting, "close") and not connection.is_gone():
            connection.request("session/close", {"sessionId": self.listener.session_id}).settled.wait(grace)
        connection.end(patience_seconds=patience, grace_seconds=grace)

    def call(self, method: str, request: Json, seconds: float | None = None) -> Any:
        """Send a request of the set-up, and wait for its result. Raises RpcError, BridgeLost and Interrupted."""
        connection, seconds = self.connection, seconds or self.setup_seconds
        assert connection is not None
        reply, stopwatch = connection.request(method, request), Stopwatch(time.monotonic())
        while self.is_pending(reply, connection):
            stopwatch.advance(time.monotonic())
            if self.interrupted.is_set():
                self.is_unresponsive = True
                raise Interrupted
            if stopwatch.elapsed >= seconds:
                step = "new session" if method == "session/new" else method
                raise self.lost(f"acp {step} timed out after {seconds:g} s (setup_timeout_ms)")
        if reply.message is None:
            lost = self.lost()
            if dig(reply.message, "error") is None:  # A refusal that was still in the pipe says more.
                raise lost
        return reply.result()

    def is_pending(self, reply: Reply, connection: Connection) -> bool:
        """Whether the reply is still to come. It waits for a tick at most, and not at all once interrupted."""
        self._awaited = reply
        if not self.interrupted.is_set():
            reply.wakeup.wait(TICK_SECONDS)
            reply.wakeup.clear()
        return not (reply.settled.is_set() or connection.is_gone())

    def prompt_params(self, text: str, images: Sequence[Image] = ()) -> Json:
        texts = params.text_blocks(self.listener.family, text, self.run)
        return {"sessionId": self.listener.session_id, "prompt": params.image_blocks(self.greeting, images) + texts}

    def lost(self, reason: str | None = None) -> BridgeLost:
        """Kill what is left of the bridge, and return the error to raise.

        Its agent must not work on beside the next one.
        """
        connection, self.connection = self.connection, None
        if connection is None:
            return BridgeLost("ACP connection closed")
        status = connection.end(patience_seconds=0.5, grace_seconds=0.3)
        self.approvals.cancel("the bridge died")
        outage = self.host.outage
        reason = outage or reason or recovery.describe_exit(status)
        self.transcript.record("process_exit", reason)
        if outage:
            return BridgeLost(outage, fault="unreachable")
        message = self._with_output(reason, connection)
        advice = recovery.missing_bridge_advice(self.record, status)
        return BridgeLost(f"{message}. {advice}" if advice else message)

    def failure(
        self, reason: str, outcome: Literal["failed", "stalled"] = "failed", *, cause: RpcError | str | None = None
    ) -> AgentError:
        """The error to raise. `cause` is the bridge's own error or notice, which may show a limit on the account."""
        limit = self._account_limit(cause) if cause else None
        explains_itself = limit and limit.kind != "login"  # And all that Codex prints with it is a stack trace.
        error = AgentError(self._with_output(reason, None if explains_itself else self.connection), outcome)
        error.limit = limit
        return error

    def _initialize(self) -> None:
        record, listener = self.record, self.listener
        offered = listener.capabilities(expected_family(record))
        try:
            self.greeting = self.call(
                "initialize", {"protocolVersion": PROTOCOL_VERSION, "clientCapabilities": offered}
            )
        except RpcError as error:
            raise self.failure(f"acp initialize failed: {error}") from error
        version = dig(self.greeting, "protocolVersion")
        if version not in (PROTOCOL_VERSION, None):
            raise self.failure(f"acp initialize failed: the bridge speaks ACP {version}, and Lorenz speaks ACP 1")
        listener.family = family = launch.family_of(record, self.greeting)
        cumulative = record.usage_accounting == "cumulative"
        listener.measure(lambda meter: meter.bridge_started(family, cumulative=cumulative))
        self.transcript.warn(launch.config_warning(record, family))

    def _account_limit(self, cause: RpcError | str) -> AccountLimit | None:
        zone: tzinfo | None = None if self.host.name else datetime.now().astimezone().tzinfo
        if isinstance(cause, str):
            return refusals.limit_in_notice(cause, now_ms(), zone)
        limit = refusals.limit_in_error(cause.code, str(cause), cause.data, now_ms(), zone)
        stated = refusals.stated_reset(self.transcript.progress.rate_limits)
        if limit and limit.kind != "login" and stated:
            return AccountLimit(limit.kind, stated)
        return limit

    def _with_output(self, reason: str, connection: Connection | None) -> str:
        reason = self.transcript.one_line(reason, 1000)
        lines = list(connection.last_lines) if connection else []
        return f"{reason}; the bridge last printed: {' | '.join(lines)}" if lines else reason


def explain(error: RpcError) -> str:
    if error.code not in (AUTH_REQUIRED, 401):
        return str(error)
    return f"{str(error).rstrip('.')}. Log in with the agent's own CLI, or give Lorenz's environment its API key"
