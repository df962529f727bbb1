"""Confining the calling thread, and with it every process that the thread starts. Linux only.

Landlock, seccomp and capabilities all apply to one thread, so the rest of the process keeps its rights.
"""

import ctypes
import errno
import os
import platform
import socket
import stat
import struct
import sys
from collections.abc import Iterable
from functools import cache
from typing import Literal, NamedTuple

ABI_VARIABLE = "LORENZ_LANDLOCK_ABI"  # Makes Lorenz act as on an older kernel.
# The version of Landlock from which it controls each of these.
MOVES_ABI, TRUNCATION_ABI, DEVICES_ABI, SIGNALS_ABI, SOCKETS_ABI = 2, 3, 5, 6, 9

# From linux/landlock.h.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 1 << 1, 1 << 2, 1 << 3
_MAKE_DEVICES = 1 << 6 | 1 << 11
_FIRST_RIGHTS = (1 << 13) - 1
_REFER, _TRUNCATE, _IOCTL_DEV, _RESOLVE_UNIX = 1 << 13, 1 << 14, 1 << 15, 1 << 16
_LATER_RIGHTS = {MOVES_ABI: _REFER, TRUNCATION_ABI: _TRUNCATE, DEVICES_ABI: _IOCTL_DEV, SOCKETS_ABI: _RESOLVE_UNIX}
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL_DEV | _RESOLVE_UNIX
_RIGHTS = {"read": _EXECUTE | _READ_FILE | _READ_DIR, "write": ~_MAKE_DEVICES}
_SCOPE_ABSTRACT_SOCKETS, _SCOPE_SIGNALS = 1, 2

_SET_SECCOMP, _SET_NO_NEW_PRIVS = 22, 38
_CAPABILITIES_VERSION = 0x20080522
_KEPT_CAPABILITIES = 0b1011  # CHOWN, DAC_OVERRIDE and FOWNER: root's tools expect them, and Landlock still applies.


class Grant(NamedTuple):
    """A path that a confined process may read, or also write."""

    path: str  # A folder stands for all that is in it.
    access: Literal["read", "write"]


class _Calls(NamedTuple):
    """An architecture's mark for seccomp, and the numbers of its system calls."""

    mark: int
    socket: int
    socketpair: int
    truncate: int
    io_uring_setup: int = 425


_CALLS = {"x86_64": _Calls(0xC000003E, 41, 53, 76), "aarch64": _Calls(0xC00000B7, 198, 199, 45)}
_libc = ctypes.CDLL(None, use_errno=True)


def landlock_abi() -> int:
    """0 where there is none, or where Lorenz could not add the filter that it needs."""
    limit = os.environ.get(ABI_VARIABLE, "")
    abi = min(_kernel_abi(), int(limit)) if limit.isdecimal() else _kernel_abi()
    return abi if abi >= SOCKETS_ABI or platform.machine() in _CALLS else 0


@cache
def _kernel_abi() -> int:
    return max(int(_libc.syscall(*map(ctypes.c_long, (_CREATE_RULESET, 0, 0, 1)))), 0) if sys.platform == "linux" else 0


def confine_thread(grants: Iterable[Grant], abi: int, *, any_unix_socket: bool) -> None:
    """It cannot be undone. A path that is missing or out of the user's reach is left out. Raises OSError."""
    handled = _FIRST_RIGHTS | sum(right for since, right in _LATER_RIGHTS.items() if abi >= since)
    scopes = _SCOPE_ABSTRACT_SOCKETS | _SCOPE_SIGNALS if abi >= SIGNALS_ABI else 0
    if any_unix_socket:
        handled, scopes = handled & ~_RESOLVE_UNIX, scopes & ~_SCOPE_ABSTRACT_SOCKETS
    attributes = struct.pack("=QQQ", handled, 0, scopes)
    ruleset = _call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
    try:
        for grant in grants:
            _allow(ruleset, grant.path, _RIGHTS[grant.access] & handled)
        _call("prctl", _SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        _call("syscall", _RESTRICT_SELF, ruleset, 0)
    finally:
        os.close(ruleset)
    _drop_capabilities()
    if abi < SOCKETS_ABI:
        _filter_calls(sockets=not any_unix_socket, truncation=abi < TRUNCATION_ABI)


def _allow(ruleset: int, path: str, rights: int) -> None:
    try:
        target = os.open(path, os.O_PATH)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return
    try:
        if not stat.S_ISDIR(os.fstat(target).st_mode):
            rights &= _FILE_RIGHTS
        _call("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, target), 0)
    finally:
        os.close(target)


def _drop_capabilities() -> None:
    """With them all, root reads the daemon's environment in /proc. `no_new_privs` lets no exec regain any."""
    header, held = struct.pack("=Ii", _CAPABILITIES_VERSION, 0), ctypes.create_string_buffer(24)
    _call("capget", header, ctypes.addressof(held))
    kept = struct.unpack_from("=I", held)[0] & _KEPT_CAPABILITIES
    _call("capset", header, struct.pack("=6I", kept, kept, 0, 0, 0, 0))


def _filter_calls(*, sockets: bool, truncation: bool) -> None:
    """Refuse what this Landlock cannot judge by path. io_uring would make sockets unseen."""
    calls = _CALLS[platform.machine()]
    mark, number, first_argument, second_argument = 4, 0, 16, 24  # Offsets in `struct seccomp_data`.
    allow, refuse, unknown = (
        _step(0x06, each) for each in (0x7FFF0000, 0x50000 | errno.EACCES, 0x50000 | errno.ENOSYS)
    )

    def load(offset: int) -> bytes:
        return _step(0x20, offset)

    def when(value: int, *steps: bytes) -> list[bytes]:
        return [_step(0x15, value, otherwise=len(steps)), *steps]

    is_native = when(calls.mark, _step(0x05, 1))  # Skips the refusal that follows.
    is_x32 = _step(0x35, 0x40000000, otherwise=1)
    program = [load(mark), *is_native, unknown, load(number), is_x32, unknown, *when(calls.io_uring_setup, unknown)]
    if truncation:
        program += when(calls.truncate, refuse)
    if sockets:
        program += when(calls.socket, load(first_argument), *when(socket.AF_UNIX, refuse), allow)
        # A pair of datagram sockets can still send to any path.
        connected = [*when(socket.SOCK_STREAM, allow), *when(socket.SOCK_SEQPACKET, allow)]
        program += when(calls.socketpair, load(second_argument), _step(0x54, 0xF), *connected, refuse)
    code = ctypes.create_string_buffer(b"".join([*program, allow]))
    _call("prctl", _SET_SECCOMP, 2, struct.pack("@HP", len(program) + 1, ctypes.addressof(code)), 0, 0)


def _step(code: int, value: int, otherwise: int = 0) -> bytes:
    """One instruction of classic BPF. A test that fails skips `otherwise` instructions."""
    return struct.pack("=HBBI", code, 0, otherwise, value)


def _call(function: str, *arguments: int | bytes) -> int:
    result = getattr(_libc, function)(*(ctypes.c_long(each) if isinstance(each, int) else each for each in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{function}({arguments[0]!r}): {os.strerror(ctypes.get_errno())}")
    return int(result)
