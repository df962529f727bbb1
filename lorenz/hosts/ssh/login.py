"""One attempt to get from a destination to an authenticated connection."""

import logging
import os
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from paramiko import AuthenticationException, PKey, SSHException, Transport
from paramiko.agent import AgentSSH
from paramiko.pkey import PublicBlob, UnknownKeyType
from paramiko.ssh_exception import IncompatiblePeer

from lorenz.hosts.host import UnreachableError
from lorenz.hosts.ssh.config import Config, RefusedError
from lorenz.hosts.ssh.known_hosts import CERTIFICATE, KnownHosts

CONNECTION_ERRORS = (OSError, EOFError, SSHException)  # All that paramiko raises when a connection fails.

# It would print a traceback for each, and we say what happened ourselves.
logging.getLogger("paramiko").addHandler(logging.NullHandler())
logging.getLogger("paramiko").propagate = False


class DroppedError(UnreachableError):
    """The server hung up before the login, as a busy sshd does to some callers."""


class _SshAgent(AgentSSH):
    """paramiko's own knows only SSH_AUTH_SOCK, and not `IdentityAgent`."""

    def __init__(self, connection: socket.socket) -> None:
        super().__init__()
        self._connect(connection)  # type: ignore[attr-defined]


def log_in(config: Config, pinned_key: str | None, seconds: float, hang_up: ExitStack) -> Transport:
    """Raises UnreachableError. Closing `hang_up` ends whatever this started."""
    known_hosts = KnownHosts(config, pinned_key, seconds)
    proxy_errors = hang_up.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    transport = Transport(_dial(config, seconds, proxy_errors.fileno(), hang_up))
    hang_up.callback(transport.close)
    transport.banner_timeout = transport.handshake_timeout = transport.auth_timeout = 2 * seconds
    options = transport.get_security_options()
    options.key_types = known_hosts.in_order(options.key_types)
    began, alarm = time.monotonic(), after(seconds, transport.close)
    try:
        transport.start_client()
        known_hosts.check(transport.get_remote_server_key())
        _authenticate(transport, config, seconds)
    except RefusedError:
        raise
    except IncompatiblePeer as error:
        raise RefusedError(f"ssh_incompatible: {config.destination}: {error}. Allow curve25519 and Ed25519.") from None
    except CONNECTION_ERRORS:
        if time.monotonic() - began >= seconds:
            raise timed_out(config.destination, seconds) from None
        raise _hung_up(config, os.pread(proxy_errors.fileno(), 4000, 0).decode(errors="replace")) from None
    finally:
        alarm.cancel()
    return transport


def after(seconds: float, action: Callable[[], None]) -> threading.Timer:
    timer = threading.Timer(seconds, action)
    timer.daemon = True
    timer.start()
    return timer


def timed_out(destination: str, seconds: float) -> UnreachableError:
    return UnreachableError(
        f"ssh_timeout: {destination} {seconds * 1000:.0f}. Check the host and the network, "
        "or raise worker.ssh_timeout_ms."
    )


def _dial(config: Config, seconds: float, stderr: int, hang_up: ExitStack) -> socket.socket:
    if command := config.proxy():
        ours, theirs = socket.socketpair()
        hang_up.enter_context(ours)
        with theirs:  # With no terminal, it can ask nobody for a password.
            env = os.environ | {"SSH_ASKPASS_REQUIRE": "never"}
            end = theirs.fileno()
            proxy = subprocess.Popen(command, stdin=end, stdout=end, stderr=stderr, env=env, start_new_session=True)
        hang_up.callback(proxy.wait)
        hang_up.callback(proxy.kill)
        return ours
    patience = min(seconds, int(config["connecttimeout"] or 0) or seconds)
    try:
        connection = hang_up.enter_context(socket.create_connection((config.hostname, config.port), patience))
    except TimeoutError:
        raise timed_out(config.destination, patience) from None
    except (OSError, UnicodeError) as error:
        raise UnreachableError(
            f"ssh_unreachable: {config.destination} ({config.hostname} port {config.port}): {error}. "
            "Check the address, and that sshd runs there."
        ) from None
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def _hung_up(config: Config, proxy_errors: str) -> UnreachableError:
    # These say only that a jump host hung up, as a busy one does.
    vague = ("kex_exchange_identification", "Connection closed by", "Connection reset by")
    fix = f"See what `{config.by_hand}` says."
    if lines := [line.strip() for line in proxy_errors.splitlines() if line.strip() and not line.startswith(vague)]:
        cause = " ".join(lines[-3:]).rstrip(".")
        return UnreachableError(f"ssh_proxy_failed: the way to {config.destination} failed: {cause}. {fix}")
    return DroppedError(f"ssh_unreachable: {config.destination} hung up before the login. {fix}")


def _authenticate(transport: Transport, config: Config, seconds: float) -> None:
    failures: list[str] = []
    with socket.socket(socket.AF_UNIX) as ssh_agent:
        ssh_agent.settimeout(seconds)
        for offered, (name, key) in enumerate(_identities(config, ssh_agent, failures)):
            try:
                further_methods = transport.auth_publickey(config.user, key)
            except CONNECTION_ERRORS as error:
                if not transport.is_active() and not offered:
                    raise
                verdict = "was refused" if isinstance(error, AuthenticationException) else f"failed ({error})"
            else:
                if transport.is_authenticated():
                    return
                verdict = f"is not enough without {' or '.join(further_methods)}"
            failures.append(f"{name} {verdict}")
            if not transport.is_active():
                failures.append("then the server hung up (IdentitiesOnly offers it fewer keys)")
                break
    cause = "; ".join(failures) or "there is no key to offer"
    raise RefusedError(
        f"ssh_login_refused: {config.destination} as {config.user}: {cause}. "
        "Put your public key in the host's authorized_keys, and give Lorenz the private one by IdentityFile or ssh-add."
    )


def _identities(config: Config, ssh_agent: socket.socket, failures: list[str]) -> Iterator[tuple[str, PKey]]:
    """The keys that the configuration names come first, as a server lets only a few be tried."""
    files, held = config.paths("identityfile"), []
    if address := config.ssh_agent_socket():
        try:
            ssh_agent.connect(address)
            held = list(_SshAgent(ssh_agent).get_keys())
        except CONNECTION_ERRORS as error:
            failures.append(f"the SSH agent at {address} did not answer ({error})")
    for key in held:
        if key.name.endswith(CERTIFICATE):  # paramiko would offer the bare key.
            key.public_blob = PublicBlob(key.name, key.blob)  # type: ignore[assignment]
    for file in files:
        public = _text(file if file.endswith(".pub") else f"{file}.pub").split()
        if same := [key for key in held if key.get_base64() in public]:
            held = [key for key in held if key not in same]
            yield from ((file, key) for key in same)
        elif os.path.exists(file):
            try:
                own = PKey.from_path(file)
            except TypeError:
                failures.append(f"{file} needs a passphrase")
            except (*CONNECTION_ERRORS, ValueError, UnknownKeyType, UnsupportedAlgorithm) as error:
                failures.append(f"{file} could not be used ({type(error).__name__})")
            else:
                for certificate in config.paths("certificatefile"):
                    try:
                        own.load_certificate(certificate)
                    except (OSError, ValueError) as error:
                        failures.append(f"{certificate} could not be used with {file} ({type(error).__name__})")
                yield file, own
    if config["identitiesonly"] != "yes":
        yield from ((f"the agent's key {key.comment}", key) for key in held)


def _text(path: str) -> str:
    return Path(path).read_text(errors="replace") if os.access(path, os.R_OK) else ""
