"""The connection to the daemon. One thread owns it, and dials again whenever it is lost."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

import zmq
from zmq.utils.monitor import recv_monitor_message

from actors.outbox import Outbox
from actors.wire import MAX_MESSAGE_BYTES, Letter, Message
from lorenz.ledger.invites import JoinToken
from lorenz.model import uplink
from lorenz.model.home_exchange import HomeAnswer
from lorenz.model.messages import EndJob, ListWorkspaces, Orders, RestoreWorkspace
from lorenz.model.worker_agents import ReadChanges

DAEMON = "daemon"
KINDS = (
    uplink.BeatAnswer,
    uplink.Dismissed,
    uplink.Assignment,
    uplink.TraceStored,
    uplink.RelayAnswer,
    HomeAnswer,
    Orders,
    EndJob,
    ListWorkspaces,
    RestoreWorkspace,
    ReadChanges,
)
REDIAL_SECONDS = 0.5
FAILURES = zmq.EVENT_HANDSHAKE_FAILED_AUTH | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL


class Connected(Message, frozen=True):
    """From the Dialer's thread to the inbox: the handshake has succeeded."""


class Rejected(Message, frozen=True):
    """The daemon refuses this worker, and will until a person acts."""

    reason: str


class Disconnected(Message, frozen=True):
    """The connection was lost, or could not be made."""

    reason: str


class Dialer:
    """Sends to the daemon from any thread, and delivers what comes back."""

    def __init__(self, token: JoinToken, deliver: Callable[[Letter], None]) -> None:
        self._token = token
        self._deliver = deliver
        self._outbox: Outbox[list[bytes]] = Outbox()
        self.is_connected = False

    def start(self) -> None:
        threading.Thread(target=self._serve, daemon=True).start()

    def send(self, message: Message, ref: str = "") -> None:
        """It never waits. Nothing is kept for a later connection, where it would be out of date."""
        if self.is_connected:
            self._outbox.put(uplink.pack(message, ref))

    def _serve(self) -> None:
        context = zmq.Context()
        while True:  # ZeroMQ would not dial again after a failed handshake.
            with context.socket(zmq.DEALER) as dealer:
                self._configure(dealer)
                with dealer.get_monitor_socket(
                    FAILURES | zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED,
                    f"inproc://events-{time.monotonic_ns()}",
                ) as events:
                    dealer.connect(self._token.address)
                    why = self._carry(dealer, events)
                    dealer.disable_monitor()
            self.is_connected = False
            self._deliver(Letter(DAEMON, "", why))
            time.sleep(REDIAL_SECONDS)

    def _configure(self, dealer: "zmq.Socket[bytes]") -> None:
        token = self._token
        dealer.curve_secretkey = token.secret_key.encode()
        dealer.curve_publickey = zmq.curve_public(token.secret_key.encode())
        dealer.curve_serverkey = token.daemon_key.encode()
        dealer.ipv6 = "[" in token.address
        dealer.linger, dealer.maxmsgsize = 0, MAX_MESSAGE_BYTES
        # TCP alone backs off for minutes in a partition, and would sleep through its end.
        dealer.tcp_maxrt, dealer.connect_timeout, dealer.handshake_ivl = 5000, 2000, 10_000
        dealer.heartbeat_ivl, dealer.heartbeat_timeout = 5000, 30_000
        dealer.reconnect_ivl = 250

    def _carry(self, dealer: "zmq.Socket[bytes]", events: "zmq.Socket[bytes]") -> Rejected | Disconnected:
        while True:
            ready, _, _ = zmq.select([self._outbox.descriptor, dealer, events], [], [])
            for frames in self._outbox.take():
                with suppress(zmq.Again):
                    if self.is_connected:
                        dealer.send_multipart(frames, zmq.NOBLOCK)
            if dealer in ready:
                try:
                    if letter := uplink.unpack(DAEMON, dealer.recv_multipart(), KINDS):
                        self._deliver(letter)
                except uplink.Incompatible as other:
                    return Rejected(f"the daemon runs {other}")
            elif events in ready:
                event = recv_monitor_message(events)
                if event["event"] != zmq.EVENT_HANDSHAKE_SUCCEEDED:
                    return self._explain(event["event"], event["value"])
                self.is_connected = True
                self._deliver(Letter(DAEMON, "", Connected()))

    def _explain(self, event: int, status: int) -> Rejected | Disconnected:
        if event == zmq.EVENT_HANDSHAKE_FAILED_AUTH and status == 400:
            fix = f"Run `lorenz workers invite {self._token.name}` there, and use the new token"
            return Rejected(f"the daemon does not know this token: it was revoked or replaced. {fix}")
        if self.is_connected:
            return Disconnected("the connection was lost")
        return Disconnected("the handshake failed. Is what listens there the daemon that made this token?")
