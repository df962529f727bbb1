"""One SSH connection, and the processes that live and die with it.

Two shells stay open on the host. The guard answers heartbeats, and when they stop it ends every process that this
connection started, which it knows by a variable in their environment. The other does the work on files.
"""

import errno
import itertools
import os
import secrets
import shlex
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from paramiko import Channel, ChannelException, SSHException

from lorenz.hosts.host import UnreachableError
from lorenz.hosts.ssh import tunnel
from lorenz.hosts.ssh.config import Config, RefusedError
from lorenz.hosts.ssh.login import CONNECTION_ERRORS, after, log_in, timed_out
from lorenz.hosts.ssh.process import RemoteProcess, RemoteTerminal, send

MIN_SILENCE_SECONDS = 5
GRACE_SECONDS = 2
MARGIN_SECONDS = 10  # For the grace, the rounding of the guard's clock, and a busy host.
MAX_OPEN_COMMANDS = 7  # sshd allows 10 sessions on a connection.
MISSING = 44  # The status with which remote.sh says "no such file".

_FUNCTIONS = "\n".join(
    line
    for line in Path(__file__).with_name("remote.sh").read_text(encoding="utf-8").splitlines()
    if not line.startswith("#")
)
# Scripts come by stdin, so no secret is in an argv, and the account's own shell may be fish or csh.
_READ_SCRIPT = 'IFS= read -r -d "" _lorenz && eval "$_lorenz"'
# The outer shell turns a fatal signal into a status. The sleeper keeps the session marked, which reveals an orphan
# that has cleared its environment.
_LOGIN_SHELL = 'exec 3>&2 2>/dev/null; sleep 99999999 >&2 3>&- & trap : TERM; bash -lc "$0" 2>&3 3>&-; exit'


class LostError(UnreachableError):
    """The connection ended under a call."""


class Connection:
    """One logged-in connection. Once it has an `outage` it is dead, and SshHost makes another."""

    def __init__(self, destination: str, pinned_key: str | None, seconds: float) -> None:
        """Raises UnreachableError."""
        self.marker = f"LORENZ_TREE_{secrets.token_hex(8).upper()}_"
        self.outage: str | None = None
        self._destination, self._seconds = destination, seconds
        self._silence = max(round(seconds), MIN_SILENCE_SECONDS)
        self.ends_within = self._silence + MARGIN_SECONDS  # Its processes do, from the last sign of life.
        self._numbers = itertools.count()
        self._commands: list[Channel] = []
        self._tunnels: dict[str, str] = {}
        self._dropped = threading.Event()
        self._dropping, self._calling = threading.Lock(), threading.Lock()
        self._end_of_answer = secrets.token_hex(16).encode()
        self._config = Config(destination, seconds)
        with ExitStack() as hang_up:
            self._transport = log_in(self._config, pinned_key, seconds, hang_up)
            self._hang_up = hang_up.pop_all()
        try:
            self._guard, self._guard_pid = self._own_shell(f"guard {self.marker} {GRACE_SECONDS} {self._silence}")
            self._heard_at = time.monotonic()
            threading.Thread(target=self._watch, name="ssh-heartbeat", daemon=True).start()
            self._files, _ = self._own_shell(f"serve {self._end_of_answer.decode()}")
        except OSError as error:
            self._drop(str(error))
            if isinstance(error, UnreachableError):
                raise
            raise RefusedError(f"ssh_no_bash: {destination}: {error}. The account needs a shell, and bash.") from None

    def has_surely_ended(self) -> bool:
        return time.monotonic() > self._heard_at + self.ends_within

    def call(self, *words: str, content: bytes = b"", seconds: float = 0) -> bytes:
        """Run a function of remote.sh, or a program. Returns its output."""
        if "\0" in (request := shlex.join(words)):
            raise OSError(errno.EINVAL, "a path has a NUL in it")
        with self._calling, self._within(max(seconds, self._seconds)):
            send(self._files, os.fsencode(request) + b"\0" + content)
            answer = bytearray()
            while not (answer.endswith(b"\0") and self._end_of_answer in answer[-(1 << 16) :]):
                if not (chunk := self._files.recv(1 << 16)):
                    raise EOFError
                answer += chunk
        output, _, verdict = bytes(answer).rpartition(self._end_of_answer)
        status, _, complaint = verdict[:-1].decode(errors="replace").partition(" ")
        if int(status) == MISSING:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), words[1])
        if int(status):
            raise OSError(f"{self._destination}: {complaint.splitlines()[0] if complaint else f'{words[0]} failed'}")
        return output

    def spawn(self, prelude: str, command: str) -> RemoteProcess:
        """Both run in a login shell. If the prelude fails, so does this."""
        self._commands = [channel for channel in self._commands if not channel.closed]
        if len(self._commands) >= MAX_OPEN_COMMANDS:  # What finished commands left running holds these open.
            for channel in [channel for channel in self._commands if channel.exit_status_ready()][:1]:
                with self._within(self._seconds):
                    channel.close()
        marker = f"{self.marker}{next(self._numbers)}="
        # Without the first check, a command that a partition held up could start with nobody left to end it.
        channel, pid = self._shell(
            marker, [_LOGIN_SHELL, _READ_SCRIPT], f"kill -0 {self._guard_pid} && {prelude}", command
        )
        self._commands.append(channel)
        return RemoteProcess(channel, pid, partial(self._end_command, marker), partial(self._dropped.wait, 0.5))

    def spawn_on_terminal(self, prelude: str, command: str, size: tuple[int, int]) -> RemoteTerminal:
        """A terminal would echo a script that came by stdin, so this one is a private file that deletes itself."""
        folder, marker = self.call("mktemp", "-d").decode().strip(), f"{self.marker}{next(self._numbers)}="
        line = (
            f"rm -r {shlex.quote(folder)}; kill -0 {self._guard_pid} && {prelude} || exit; eval {shlex.quote(command)}"
        )
        path, script = f"{folder}/start", line.replace("\0", "").encode(errors="replace")
        self.call("write_file", path, f"{path}.part", "600", str(len(script)), content=script)
        with self._within(self._seconds):
            channel = self._open_session()
            channel.get_pty(os.environ.get("TERM", "vt100"), height=size[0], width=size[1])
            channel.exec_command(f"exec env {marker}1 bash -l {shlex.quote(path)}")
        return RemoteTerminal(channel, 0, partial(self._end_command, marker), partial(self._dropped.wait, 0.5))

    def end_tree(self, marker: str, grace_seconds: float = GRACE_SECONDS) -> None:
        self.call("end_tree", marker, str(int(grace_seconds)), seconds=grace_seconds + self.ends_within)

    def reach(self, mcp_url: str) -> str:
        if mcp_url not in self._tunnels:
            port = None
            with self._within(self._seconds), suppress(SSHException):
                port = self._transport.request_port_forward("127.0.0.1", 0, tunnel.to_mcp(mcp_url))
            if not self._transport.is_active():
                raise self._lost()
            if port is None:
                raise OSError(
                    f"remote_mcp_tunnel_setup_failed: {self._destination} refused to forward a port, so its agents "
                    "would have no tools. Set `AllowTcpForwarding yes` in its sshd_config, and lift the key's limits."
                )
            self._tunnels[mcp_url] = f"http://127.0.0.1:{port}/mcp"
        return self._tunnels[mcp_url]

    def finish(self) -> bool:
        """Hang up. True if the guard said that every process has ended."""
        with suppress(*CONNECTION_ERRORS):
            self._files.shutdown_write()
            self._guard.shutdown_write()
        self._guard.status_event.wait(self.ends_within)
        self._drop("it was closed")
        return self._guard.exit_status == 0

    def _own_shell(self, call: str) -> tuple[Channel, int]:
        tools = "for tool in awk grep sleep; do hash $tool || exit; done"
        return self._shell(f"{self.marker}=", [_READ_SCRIPT], tools, f"{_FUNCTIONS}\n{call}")

    def _shell(self, marker: str, arguments: list[str], prelude: str, command: str) -> tuple[Channel, int]:
        started = secrets.token_hex(8)
        script = f"unset _lorenz; {prelude} || exit; echo {started} $$; eval {shlex.quote(command)}"
        with self._within(self._seconds):
            channel = self._open_session()
            quoted = " ".join(f"'{argument}'" for argument in arguments)
            channel.exec_command(f"exec env {marker}1 bash --norc -c {quoted}")
            with suppress(OSError):  # paramiko's error for a shell that has exited. Its cause is raised below.
                send(channel, script.replace("\0", "").encode(errors="replace") + b"\0")
            line = b""  # A profile may print first. One byte at a time, as what follows is the command's.
            while byte := channel.recv(1):
                if byte == b"\n" and started.encode() in line:
                    return channel, int(line.split()[-1])
                line = (line + byte)[-1000:]
            channel.status_event.wait(1)
            if channel.exit_status < 0:
                raise EOFError
            complaint = channel.recv_stderr(1 << 16) if channel.recv_stderr_ready() else line
        last_line = complaint.decode(errors="replace").strip().rpartition("\n")[2]
        raise OSError(last_line or f"the shell exited with status {channel.exit_status} before it ran anything")

    def _open_session(self) -> Channel:
        channel = self._transport.open_session(timeout=2 * self._seconds)
        channel.update_environment(self._config.environment())
        if ssh_agent := self._config.ssh_agent_socket("forwardagent"):
            channel.request_forward_agent(tunnel.to_ssh_agent(ssh_agent))
        return channel

    def _end_command(self, marker: str, grace_seconds: float) -> None:
        with suppress(UnreachableError):  # Then the guard does it, and the Host makes sure.
            self.end_tree(marker, grace_seconds)

    def _watch(self) -> None:
        """One beat is on its way at a time. Another thread sends it, as sending blocks on a dead link."""
        self._guard.settimeout(self._silence)
        try:
            while True:
                beat = after(self._silence / 10, self._beat)
                if not self._guard.recv(1):
                    raise EOFError
                self._heard_at = time.monotonic()
        except TimeoutError:
            self._drop(f"ssh_timeout: {self._destination} {self._silence * 1000}: the connection went silent")
        except CONNECTION_ERRORS:
            self._guard.status_event.wait(1)  # `finish` needs it, and it follows the end of the output.
            self._lost()
        beat.cancel()

    def _beat(self) -> None:
        with suppress(*CONNECTION_ERRORS):
            self._guard.send(b"\n")

    @contextmanager
    def _within(self, seconds: float) -> Iterator[None]:
        """Whatever goes wrong inside, or takes too long, ends the connection."""
        if self.outage:
            raise self._lost()
        late = timed_out(self._destination, seconds)
        alarm = after(seconds, partial(self._drop, str(late)))
        try:
            yield
        except CONNECTION_ERRORS as error:
            if isinstance(error, ChannelException):
                self._drop(f"ssh_session_refused: {self._destination}: {error}. Its sshd needs MaxSessions 10.")
            lost = self._lost()
            raise (late if self.outage == str(late) else lost) from None
        finally:
            alarm.cancel()

    def _lost(self) -> LostError:
        self._drop(f"ssh_connection_lost: the connection to {self._destination} ended")
        return LostError(self.outage)

    def _drop(self, why: str) -> None:
        with self._dropping:
            self.outage = self.outage or why
            self._dropped.set()
            self._hang_up.close()
