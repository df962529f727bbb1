"""The link between a worker agent and its daemon.

A worker sends a Beat every second. The answer returns the Beat's own stamp, so the worker counts a job's lease from a
moment before the daemon last heard it, however long the answer was on its way, and no two clocks are compared. The
worker stops the job when the lease ends and kills it `stop_ms` later. The daemon waits for both, and a margin.

Messages arrive in order or not at all. So one is known to be lost, and is sent again, when a later Beat has made the
round trip without its effect showing.
"""

from collections.abc import Collection, Sequence

from msgspec import Struct, field

from actors import wire
from actors.wire import Letter, Message
from lorenz import __version__
from lorenz.model.jobs import CheckSpec, HostJobSpec, RemovalSpec, RunSpec, WrapUpSpec
from lorenz.model.messages import EndedJob

PROTOCOL = b"2"  # Raise it when one side could do harm by ignoring what the other has gained, in a RunSpec too.
FRESH_MS = 5000  # Orders count only this long after the Beat that was last answered.
MAX_UPWARD_BYTES = 16 << 20
# A patch is one message, behind which beats wait. In JSON it can be six times as long.
MAX_UPWARD_PATCH_BYTES = 2 << 20


class LeaseTerms(Struct, frozen=True):
    """How long a job may go on without the daemon, and how long it then has to stop before it is killed."""

    lease_ms: int
    stop_ms: int


class Beat(Message, frozen=True, kw_only=True):
    """-> BeatAnswer or Dismissed. A worker's heartbeat, which lists its jobs."""

    stamp: int  # On the worker's clock.
    last_serial: int = field(name="heard")  # Of the last BeatAnswer that it got.
    # Identifies its state folder. Another machine with the same token knows nothing of this one's jobs.
    machine_id: str = field(name="home")
    slots: int  # How many runs it takes at once: `lorenz worker --slots`.
    jobs: tuple[str, ...]  # Running, or with something left to deliver.
    leaving: bool = False


class BeatAnswer(Message, frozen=True):
    """Renews the leases of a worker's jobs."""

    stamp: int
    serial: int
    leased: tuple[str, ...]  # Any other job must die now.
    awaited: tuple[str, ...]  # Given away, but the rest of the trace is still wanted.


class Dismissed(Message, frozen=True):
    """The daemon does not admit this worker."""

    reason: str
    for_good: bool = False


class SkillFile(Struct, frozen=True):
    """One file of a skill, on its way to a worker."""

    path: tuple[str, ...]  # From the skill's name down.
    mode: int
    content: bytes


class Assignment(Message, frozen=True):
    """A job for a worker agent to start. Exactly one of its specs is set."""

    terms: LeaseTerms
    run: RunSpec | None = None
    wrap_up: WrapUpSpec | None = None
    removal: RemovalSpec | None = None
    check: CheckSpec | None = None
    skills: tuple[SkillFile, ...] = ()

    @property
    def spec(self) -> HostJobSpec:
        spec = self.run or self.wrap_up or self.removal or self.check
        assert spec
        return spec


class TraceLines(Message, frozen=True):
    """-> TraceStored. Whole lines of a job's trace."""

    job: str
    offset: int  # In the job's spool.
    lines: bytes
    is_fresh_start: bool = False  # As in a JobDelivery, which a lost job never makes.


class TraceStored(Message, frozen=True):
    """How much of a job's trace the daemon has."""

    job: str
    offset: int  # Where to go on.


class JobDelivery(Message, frozen=True):
    """An ended job's result and changes. It is repeated until a BeatAnswer no longer names the job."""

    job: EndedJob
    trace_bytes: int
    patch: str | None = None  # None: the changes were not read, so the patch of the run before stays.
    notes: dict[int, str] = {}  # For `lorenz diff`, by slot.
    is_fresh_start: bool = False  # The job began its slot's work anew, so the daemon's patch is now an earlier one.


class RelayCall(Message, frozen=True):
    """-> RelayAnswer: an agent's request to `/mcp`. A repeat gets the first answer."""

    id: str
    token: str
    body: bytes


class RelayAnswer(Message, frozen=True):
    """Web's HTTP response to a RelayCall."""

    id: str
    status: int  # 0: it may or may not have been carried out.
    body: bytes = b""


class Incompatible(Exception):
    """The other end runs a release with another protocol."""

    def __init__(self, protocol: bytes, version: bytes) -> None:
        self.version = readable(version)
        super().__init__(
            f"Lorenz {self.version} (link protocol {readable(protocol)}), which cannot work with "
            f"{__version__} (link protocol {PROTOCOL.decode()}). Install the same release on both"
        )


def greeting() -> list[bytes]:
    """Every message starts so, in every release."""
    return [PROTOCOL, __version__.encode()]


def pack(message: Message, ref: str = "") -> list[bytes]:
    return [*greeting(), *wire.encode(message, ref)]


def unpack(sender: str, frames: Sequence[bytes], kinds: Collection[type[Message]]) -> Letter | None:
    """None for any message but `kinds`, so that the other machine can't command this one. Raises Incompatible."""
    match frames:
        case [protocol, version, *_] if protocol != PROTOCOL:
            raise Incompatible(protocol, version)
        case [_, _, _, kind, _, _] if any(kind == known.__name__.encode() for known in kinds):
            return wire.decode(sender, frames[2:])
    return None


def readable(frame: bytes) -> str:
    return repr(frame[:40])[2:-1]
