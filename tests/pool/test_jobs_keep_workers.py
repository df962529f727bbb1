"""A worker that has a run, or that a wrap-up needs, may hold work that is nowhere else."""

import pytest
from msgspec.structs import replace

from actors.wire import Tick
from lorenz.model.runs import Worker
from lorenz.model.settings import WorkerSettings
from lorenz.model.worker_agents import Agents, ListAgents, WorkerAgentInfo
from lorenz.model.workers import Demand, Lease, Placement, WorkerFailure
from lorenz.pool.state import Call, DriverAnswered, Machine, Saved, Send, Source, restore
from lorenz.pool.step import step

WORKER = Worker("worker-1", "far", "ssh")
CLOUD = WorkerSettings(driver="cloud", disposable=True, max_workers=1, pool={"warm": 1, "ttl_ms": 1 << 40})


class Pool:
    """The pure core, with one machine that stays reachable."""

    def __init__(self, settings, worker=WORKER):
        source = Source(settings.driver, settings.options, settings.disposable)
        machine = Machine(id=worker.id, source=source, worker=worker, born_at=0, since=0, used=True)
        self.state, self.worker = restore(Saved(last_number=1, machines=(machine,))), worker
        self.now, self.destroyed, self.sent = 0, [], []
        self.tell(Agents((WorkerAgentInfo(worker.host, online=True, slots=1),)))

    def tell(self, event):
        self.state, effects = step(self.state, event, self.now)
        for effect in effects:
            if isinstance(effect, Send):
                self.sent.append(effect.message)
            elif isinstance(effect, Call) and effect.verb != "provision":
                self.destroyed += [effect.machine] if effect.verb == "destroy" else []
                self.tell(DriverAnswered(effect.id, () if self.destroyed else (self.worker,)))

    def demand(self, settings, seconds=600, **fields):
        self.tell(Demand(**{"id": str(self.now), "settings": settings, "held": {}, "wanted": ()} | fields))
        for _ in range(seconds // 10):
            self.now += 10_000
            self.tell(Tick())

    def last(self, kind):
        return [message for message in self.sent if isinstance(message, kind)][-1]


def tuned(**pool):
    return {"settings": replace(CLOUD, pool=CLOUD.pool | pool)}


CAUSES = {
    "ttl": tuned(ttl_ms=1000),
    "idle": tuned(warm=0, idle_reap_ms=1000),
    "lower max": {"settings": replace(CLOUD, max_workers=0)},
    "other driver": {"settings": WorkerSettings()},
    "other options": {"settings": replace(CLOUD, options={"image": "new"})},
    "daily spend": tuned(spend={"daily_worker_seconds": 1}),
    "total spend": tuned(spend={"max_worker_seconds": 1}),
    "closing, past the drain deadline": {"settings": CLOUD, "closing": True},
    **{
        fault: {"settings": CLOUD, "worker_failures": {"run-1": WorkerFailure(WORKER, fault, "")}}
        for fault in ("stall", "setup", "unreachable")
    },
}


@pytest.mark.parametrize("cause", CAUSES)
def test_nothing_destroys_a_worker_until_its_run_and_its_wrap_up_are_over(cause):
    pool, held = Pool(CLOUD), {"slot_key": Lease(WORKER, "A-1")}
    pool.demand(CLOUD, held=held)
    pool.demand(**CAUSES[cause], held=held)
    pool.demand(**CAUSES[cause], in_use_by_jobs=(WORKER,))
    pool.state = restore(pool.state.saved)
    pool.demand(**CAUSES[cause], in_use_by_jobs=(WORKER,))
    assert pool.destroyed == []
    pool.demand(**CAUSES[cause])
    assert WORKER.id in pool.destroyed


def test_a_stop_does_not_wait_for_a_worker_that_has_to_stay():
    pool = Pool(CLOUD)
    pool.demand(CLOUD, in_use_by_jobs=(WORKER,))
    pool.demand(CLOUD, seconds=0, in_use_by_jobs=(WORKER,), closing=True)
    assert pool.last(Placement).closed
    assert [machine.worker for machine in pool.state.saved.machines] == [WORKER]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (replace(CLOUD, options={"listen": "old:1"}), replace(CLOUD, options={"listen": "new:2"})),
        (WorkerSettings(driver="agent", options={"listen": "old:1"}), WorkerSettings()),
    ],
)
def test_a_reload_leaves_the_gateway_open_for_a_wrap_up(before, after):
    pool = Pool(before, worker := Worker("far", "far", "agent"))
    pool.demand(before, held={"slot_key": Lease(worker, "A-1")})
    pool.demand(after, in_use_by_jobs=(worker,))
    assert pool.last(ListAgents).listen == "old:1"
    pool.demand(after)
    assert pool.last(ListAgents).listen == after.options.get("listen")
