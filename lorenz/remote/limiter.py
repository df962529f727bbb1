"""One account's quota, shared by every client that uses the account.

Polls run freely on the upper half of a quota, are spread out below that, and leave the last fifth to tool calls.
A request is a poll unless it is made inside `with tool_call():`.
"""

import hashlib
import math
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import NamedTuple

from lorenz.remote.errors import RateLimited

FREE_ABOVE = 0.5
KEPT_FOR_TOOLS = 0.2


@dataclass
class Timing:
    """In seconds. Tests shorten them on `timing`."""

    timeout: float = 30  # For one request and its reply.
    first_retry: float = 1  # Doubles with each retry.
    tool_patience: float = 40  # After this long, a tool call waits and retries no more.
    # The same for each request of a poll. A poll that fails reports the cause, and one that waits does not.
    poll_patience: float = 120


timing = Timing()
_tool_deadline: ContextVar[float | None] = ContextVar("tool_deadline", default=None)


@contextmanager
def tool_call() -> Iterator[None]:
    """Marks this thread's requests as a tool call's: they go ahead of polls, and share one `tool_patience`."""
    token = _tool_deadline.set(_tool_deadline.get() or time.monotonic() + timing.tool_patience)
    try:
        yield
    finally:
        _tool_deadline.reset(token)


def is_tool_call() -> bool:
    return _tool_deadline.get() is not None


def deadline() -> float:
    return _tool_deadline.get() or time.monotonic() + timing.poll_patience


class Quota(NamedTuple):
    """What a reply says is left."""

    limit: float
    remaining: float
    resets_in: float  # Seconds.
    cost: float = 1  # The cost of a request like this one.
    name: str = "requests"  # An account may have several quotas at once.
    valid_for: float = math.inf  # Seconds. For a quota that refills before its reset, and so must be asked about again.
    whole_account: bool = False  # Otherwise it counts only the requests of one bucket.


class Refusal(NamedTuple):
    """A reply that says "too many requests", to a request that therefore had no effect."""

    wait: float | None = None  # Seconds. None: not said.
    whole_account: bool = False  # Otherwise only the request's bucket pauses.


def delay(quota: Quota, age: float, since_last_poll: float, is_tool: bool) -> float:
    """How long a request should wait, `age` seconds after `quota` was reported."""
    left = quota.resets_in - age
    spare = quota.remaining - (0 if is_tool else int(quota.limit * KEPT_FOR_TOOLS))
    has_reset, has_plenty = left <= 0, quota.remaining > quota.limit * FREE_ABOVE
    if has_reset or has_plenty or (is_tool and spare > 0):
        return 0
    wait = left if spare < quota.cost else left * quota.cost / spare - since_last_poll
    return max(0, min(wait, quota.valid_for - age))


class Limiter:
    """A bucket is a set of routes that is limited on its own. Most services have only the bucket ""."""

    def __init__(self) -> None:
        self._lock = threading.Lock()  # Never held while waiting.
        self._paused_until: dict[str | None, float] = {}  # None: every bucket.
        self._quotas: dict[str | None, dict[str, tuple[Quota, float]]] = {}
        self._last_poll: dict[str | None, float] = {}

    def admit(self, bucket: str, until: float) -> float:
        """Wait for a turn and return 0. If none comes by `until`, return at once how far off it is."""
        while wait := self._take(bucket, is_tool_call()):
            if time.monotonic() + wait > until:
                return wait
            time.sleep(wait)
        return 0

    def pause(self, bucket: str | None, seconds: float) -> None:
        with self._lock:
            self._paused_until[bucket] = max(self._paused_until.get(bucket, 0), time.monotonic() + seconds)

    def paused_for(self, bucket: str) -> float:
        """The seconds that are left of this bucket's own pause."""
        with self._lock:
            return max(0, self._paused_until.get(bucket, 0) - time.monotonic())

    def report(self, bucket: str, quotas: Iterable[Quota]) -> None:
        with self._lock:
            for quota in quotas:
                scope = None if quota.whole_account else bucket
                self._quotas.setdefault(scope, {})[quota.name] = quota, time.monotonic()

    def _take(self, bucket: str, is_tool: bool) -> float:
        with self._lock:
            now = time.monotonic()
            wait = max(self._wait(scope, now, is_tool) for scope in (None, bucket))
            if not wait and not is_tool:
                self._last_poll[None] = self._last_poll[bucket] = now
            return wait

    def _wait(self, scope: str | None, now: float, is_tool: bool) -> float:
        since = now - self._last_poll.get(scope, 0)
        delays = (delay(quota, now - at, since, is_tool) for quota, at in self._quotas.get(scope, {}).values())
        return max(0, self._paused_until.get(scope, now) - now, *delays)


class Pacer:
    """A limit that no reply reports: at most `count` requests in any `seconds`."""

    def __init__(self, service: str, count: int, seconds: float) -> None:
        self._service, self._seconds = service, seconds
        self._turns = deque([-math.inf] * count, maxlen=count)
        self._lock = threading.Lock()

    def wait(self) -> None:
        with self._lock:
            now = time.monotonic()
            turn = max(now, self._turns[0] + self._seconds)
            if turn > deadline():
                raise RateLimited(f"{self._service} api rate limit: too many requests wait. Try again in a minute.")
            self._turns.append(turn)
        time.sleep(turn - now)


_limiters: dict[bytes, Limiter] = {}


def limiter_for(*account: str) -> Limiter:
    return _limiters.setdefault(hashlib.sha256(repr(account).encode()).digest(), Limiter())
