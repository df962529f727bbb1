"""Worker seconds. A disposable machine costs for as long as it exists, and any other while it has a run."""

from lorenz.model.time import DAY_MS
from lorenz.model.workers import PlacementRefusal
from lorenz.pool.draft import Draft
from lorenz.pool.state import Meter


def running_meters(draft: Draft) -> int:
    return sum(map(draft.is_in_use, draft.machines))


def pass_time(draft: Draft, now: int) -> None:
    """Machines that outlived the last process are charged for the time between, too."""
    state, meters = draft.state, running_meters(draft)
    elapsed = 0 if state.wall is None else max(0, now - state.wall)
    state.clock, state.wall = state.clock + elapsed, now
    day, meter = now // DAY_MS, state.meter
    today = meter.today_ms + meters * elapsed if day == meter.day else meters * min(elapsed, now % DAY_MS)
    state.meter = Meter(day, today, meter.total_ms + meters * elapsed)


def reached_cap(draft: Draft) -> PlacementRefusal | None:
    """It also has the pool wake when the answer is due to change."""
    state, meters, caps = draft.state, running_meters(draft), draft.state.pool_settings.spend
    for key, cap, spent, remedy in (
        ("max_worker_seconds", caps.max_worker_seconds, state.meter.total_ms, "stop the daemon and start it again"),
        ("daily_worker_seconds", caps.daily_worker_seconds, state.meter.today_ms, "wait for 00:00 UTC"),
    ):
        if cap and spent >= cap * 1000:
            draft.wake_at(state.clock + DAY_MS - (state.wall or 0) % DAY_MS)
            fix = f"Raise worker.worker_pool.spend.{key}, or {remedy}."
            return PlacementRefusal("worker_spend_cap", f"the {cap} worker seconds of spend.{key} are used up", fix)
        if cap and meters:
            draft.wake_at(state.clock + (cap * 1000 - spent) // meters + 1)
    return None
