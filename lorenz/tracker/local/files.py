"""Card files on disk: bounded reads, atomic writes, the board's lock, and a creation time that outlasts a write."""

import fcntl
import os
import stat
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from lorenz.model.birth_time import birth_ns
from lorenz.tracker.local.card import CardError

MAX_CARD_BYTES = 1 << 20
LOCK_WAIT_SECONDS = 10
TOO_LARGE = "larger than 1 MiB, the limit for a card. Move long text into another file."

Version = tuple[int, int, int, int]


class CardFile(NamedTuple):
    text: str
    status: os.stat_result
    created_ns: int


def version(status: os.stat_result) -> Version:
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino


def has_settled(changed_ns: int, read_ns: int) -> bool:
    """Whether a further save would change the file's time.

    Times move in ticks, and two saves within one tick look the same.
    """
    tick_ns = 2 * 10**9 if changed_ns % 10**9 == 0 else 20 * 10**6
    return abs(read_ns - changed_ns) > tick_ns


def read(path: str) -> CardFile:
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # Opening a named pipe would wait for a writer.
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise CardError("is not a regular file. Rename or remove it.")
        if status.st_size > MAX_CARD_BYTES:
            raise CardError(f"is {TOO_LARGE}")
        content = os.read(descriptor, status.st_size)
        return CardFile(content.decode(), status, _created_ns(descriptor, status))
    except UnicodeDecodeError as error:
        raise CardError("is not UTF-8 text. Save it as UTF-8.", content.count(b"\n", 0, error.start) + 1) from None
    finally:
        os.close(descriptor)


def replace(path: str, old: CardFile, text: str) -> bool:
    """False, with nothing written, if an editor has saved the file since `old` was read."""
    target = os.path.realpath(path)
    with _draft(target, text, old) as draft:
        if version(os.stat(target)) != version(old.status):
            return False
        os.replace(draft, target)
    return True


def write(path: str, text: str) -> None:
    with _draft(path, text, None) as draft:
        os.replace(draft, path)


def publish(path: str, text: str) -> bool:
    """False if the name is taken."""
    with _draft(path, text, None) as draft:
        try:
            os.link(draft, path)
        except FileExistsError:
            return False
    return True


@contextmanager
def locked(folder: str) -> Iterator[None]:
    """The lock is on the folder itself, so it leaves no file behind, and ends with its process."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    try:
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            if time.monotonic() > deadline:
                raise TimeoutError(f"another writer has held the board's lock for {LOCK_WAIT_SECONDS} s; try again")
            time.sleep(0.005)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def _draft(target: str, text: str, old: CardFile | None) -> Iterator[str]:
    content = text.encode()
    if len(content) > MAX_CARD_BYTES:
        raise CardError(f"would be {TOO_LARGE}")
    folder = os.path.dirname(target)
    path = os.path.join(folder, f".{uuid.uuid4().hex}.tmp")
    try:
        with open(path, "xb") as file:
            if old:
                _keep_created(file.fileno(), old.created_ns)
                with suppress(PermissionError):  # Only root may give a file to another user.
                    os.fchown(file.fileno(), old.status.st_uid, old.status.st_gid)
                os.fchmod(file.fileno(), stat.S_IMODE(old.status.st_mode))
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        yield path
    finally:
        with suppress(FileNotFoundError):
            os.unlink(path)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)  # Or a power cut could undo the rename.
    finally:
        os.close(descriptor)


# An atomic write makes a new file, with a new birth time, so the old one has to be carried over.
if sys.platform == "linux":
    _ATTRIBUTE = "user.lorenz.created_ns"

    def _created_ns(descriptor: int, status: os.stat_result) -> int:
        try:
            return int(os.getxattr(descriptor, _ATTRIBUTE))
        except (OSError, ValueError):
            return birth_ns(descriptor) or status.st_mtime_ns

    def _keep_created(descriptor: int, created_ns: int) -> None:
        with suppress(OSError):  # Not every file system has extended attributes.
            os.setxattr(descriptor, _ATTRIBUTE, b"%d" % created_ns)

else:

    def _created_ns(descriptor: int, status: os.stat_result) -> int:
        return round(status.st_birthtime * 10**6) * 1000

    def _keep_created(descriptor: int, created_ns: int) -> None:
        os.utime(descriptor, ns=(created_ns, created_ns))  # macOS moves the birth time back to an earlier mtime.
