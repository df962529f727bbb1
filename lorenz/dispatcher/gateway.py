"""The socket that worker agents dial. One thread owns it, and checks every key."""

import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import zmq
from zmq.utils import z85

from actors.outbox import Outbox
from actors.wire import Letter, Message
from lorenz.ledger.invites import InviteError, daemon_secret, invited
from lorenz.model import uplink
from lorenz.model.home_exchange import HomeCall
from lorenz.model.messages import Report, WorkspaceRestored, Workspaces
from lorenz.model.worker_agents import ChangesRead

KINDS = (
    uplink.Beat,
    uplink.TraceLines,
    uplink.JobDelivery,
    uplink.RelayCall,
    HomeCall,
    Report,
    Workspaces,
    WorkspaceRestored,
    ChangesRead,
)
BIND_AGAIN_SECONDS = 1
BACKLOG = 200  # Per worker, each way.


class Arrival(Message, frozen=True):
    """From the gateway's thread to the inbox: a worker has sent a message, or runs an incompatible release."""

    key: str  # The worker's public key, which the handshake proved.
    connection: bytes
    version: str
    letter: Letter | None
    incompatible: str | None = None


class Gateway:
    """Accepts encrypted connections from invited workers. It can be used from any thread."""

    def __init__(self, state: Path, deliver: Callable[[Arrival], None], is_overloaded: Callable[[], bool]) -> None:
        self.error: str | None = None
        self._state = state
        self._deliver = deliver
        self._is_overloaded = is_overloaded
        self._wanted: str | None = None
        self._bound: str | None = None
        self._next_bind = 0.0
        self._outbox: Outbox[list[bytes]] = Outbox()
        self._router: zmq.Socket[bytes] | None = None
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def listen(self, address: str | None) -> None:
        if address != self._wanted:
            self._wanted = address
            self._outbox.put([])
        if address and not self._thread.is_alive():
            self._thread.start()

    def send(self, connection: bytes, message: Message, ref: str = "") -> None:
        """It never waits, and promises no delivery."""
        self._outbox.put([connection, *uplink.pack(message, ref)])

    def _serve(self) -> None:
        context = zmq.Context()
        # Without this, CURVE lets in anyone who knows the daemon's public key.
        zap_socket = context.socket(zmq.REP)
        zap_socket.bind("inproc://zeromq.zap.01")
        while True:
            self._rebind(context)
            listening = [self._router] if self._router and not self._is_overloaded() else []
            timeout = 0.005 if self._router and not listening else BIND_AGAIN_SECONDS
            ready, _, _ = zmq.select([self._outbox.descriptor, zap_socket, *listening], [], [], timeout)
            for frames in self._outbox.take():
                if frames and self._router:
                    self._router.send_multipart(frames)  # A ROUTER drops what it cannot pass on.
            if zap_socket in ready:
                zap_socket.send_multipart(self._authenticate(zap_socket.recv_multipart()))
            if self._router and self._router in ready:
                self._receive(self._router)

    def _rebind(self, context: "zmq.Context[zmq.Socket[bytes]]") -> None:
        if (address := self._wanted) == self._bound:
            self.error = None
            return
        if self._router:
            self._router.close(linger=0)
            self._router = self._bound = None
        if address is None or time.monotonic() < self._next_bind:
            return
        self._next_bind = time.monotonic() + BIND_AGAIN_SECONDS
        router = context.socket(zmq.ROUTER)
        try:
            router.curve_secretkey, router.curve_server = daemon_secret(self._state), True
            router.zap_domain = b"lorenz"
            router.maxmsgsize, router.sndhwm, router.rcvhwm = uplink.MAX_UPWARD_BYTES, BACKLOG, BACKLOG
            router.tcp_maxrt = 60_000  # Or a vanished worker's connection would be kept for ever.
            router.tcp_keepalive, router.tcp_keepalive_idle = 1, 60
            host, _, port = address.removeprefix("tcp://").rpartition(":")
            router.ipv6 = host.startswith("[")
            router.bind(f"tcp://{host if router.ipv6 else socket.gethostbyname(host)}:{port}")
        except (zmq.ZMQError, OSError, UnicodeError) as error:
            router.close(linger=0)
            cause = zmq.strerror(error.errno or 0) if isinstance(error, zmq.ZMQError) else error
            self.error = f"cannot listen on {address}: {cause}. Set `listen` to a free port of this machine"
        else:
            self._router, self._bound, self.error = router, address, None

    def _authenticate(self, request: list[bytes]) -> list[bytes]:
        version, request_id, _domain, _address, _identity, mechanism, *credentials = request
        key = z85.encode(credentials[0]) if mechanism == b"CURVE" else b""
        try:
            known = any(invite.public_key.encode() == key for invite in invited(self._state).values())
            status = b"200" if known else b"400"
        except (InviteError, OSError):
            status = b"300"  # "Not now", which no worker takes for a refusal.
        return [version, request_id, status, b"", key if status == b"200" else b"", b""]

    def _receive(self, router: "zmq.Socket[bytes]") -> None:
        with suppress(zmq.Again):
            parts = router.recv_multipart(zmq.NOBLOCK, copy=False)
            connection, *frames = (part.bytes for part in parts)
            key = str(parts[-1].get("User-Id"))
            try:
                if letter := uplink.unpack(key, frames, KINDS):
                    self._deliver(Arrival(key, connection, uplink.readable(frames[1]), letter))
            except uplink.Incompatible as other:
                router.send_multipart([connection, *uplink.greeting()])
                self._deliver(Arrival(key, connection, other.version, None, f"it runs {other}"))
