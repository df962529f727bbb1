"""Who may join as a worker agent. The files are the owner's alone, and any process may change them at any time.

workers/daemon.key     the daemon's secret key
workers/invites.json   each worker's public key. Its secret key is in its join token, and nowhere else
workers/status.json    who was there at the last change, as the daemon saw it
"""

import base64
import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import zmq
from msgspec import Struct
from msgspec.structs import replace

from lorenz.ledger.files import write_private
from lorenz.model.private_folders import make_private_folder
from lorenz.model.worker_agents import Agents, tcp_address

TOKEN_PREFIX = "lorenz-join-1."


class InviteError(ValueError):
    """The message is for the user."""


class Invite(Struct, frozen=True):
    public_key: str
    draining: bool = False


class JoinToken(Struct, frozen=True, array_like=True):
    name: str
    address: str
    daemon_key: str  # Public.
    secret_key: str


def invite(state: Path, name: str, address: str) -> str:
    """The join token. An earlier token for this name stops working."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,127}", name):
        raise InviteError(f"{name!r} cannot name a worker. Use up to 128 letters, digits, dots, dashes and underscores")
    public, secret = zmq.curve_keypair()
    token = JoinToken(name, tcp_address(address), zmq.curve_public(daemon_secret(state)).decode(), secret.decode())
    with _editing(state) as invites:
        invites[name] = Invite(public.decode())
    return TOKEN_PREFIX + base64.urlsafe_b64encode(msgspec.json.encode(token)).decode().rstrip("=")


def revoke(state: Path, name: str) -> bool:
    """False if nobody of that name was invited."""
    with _editing(state) as invites:
        return invites.pop(name, None) is not None


def set_draining(state: Path, name: str, draining: bool) -> bool:
    """False if nobody of that name was invited."""
    with _editing(state) as invites:
        if name in invites:
            invites[name] = replace(invites[name], draining=draining)
        return name in invites


def invited(state: Path) -> dict[str, Invite]:
    """By name."""
    path = state / "workers" / "invites.json"
    try:
        return msgspec.json.decode(path.read_bytes(), type=dict[str, Invite])
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise InviteError(
            f"{path} is damaged ({error}). Restore it, or delete it and invite the workers again"
        ) from None


def save_status(state: Path, agents: Agents) -> None:
    write_private(state / "workers" / "status.json", msgspec.json.encode(agents))


def last_status(state: Path) -> Agents:
    try:
        return msgspec.json.decode((state / "workers" / "status.json").read_bytes(), type=Agents)
    except (OSError, ValueError):
        return Agents()


def daemon_secret(state: Path) -> bytes:
    """Made at its first use."""
    with _locked(state) as folder:
        if not (path := folder / "daemon.key").exists():
            write_private(path, zmq.curve_keypair()[1])
        return path.read_bytes().strip()


def read_token(text: str) -> JoinToken:
    """Line breaks that a mail or a terminal put in do no harm. The error never repeats the token."""
    text = "".join(text.split()).strip("\"'")
    if not text.startswith(TOKEN_PREFIX):
        raise InviteError(f"it does not start with {TOKEN_PREFIX} as those from `lorenz workers invite` do")
    try:
        token = msgspec.json.decode(base64.urlsafe_b64decode(text.removeprefix(TOKEN_PREFIX) + "=="), type=JoinToken)
        for key in (token.daemon_key, token.secret_key):
            zmq.curve_public(key.encode())
        return replace(token, address=tcp_address(token.address))
    except (ValueError, zmq.ZMQError):
        raise InviteError("it is cut short or altered. Copy the whole line, or invite the worker again") from None


@contextmanager
def _locked(state: Path) -> Iterator[Path]:
    folder = state / "workers"
    make_private_folder(folder)
    with open(os.open(folder / "lock", os.O_RDWR | os.O_CREAT, 0o600), "rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield folder


@contextmanager
def _editing(state: Path) -> Iterator[dict[str, Invite]]:
    with _locked(state) as folder:
        invites = invited(state)
        yield invites
        write_private(folder / "invites.json", msgspec.json.encode(invites))
