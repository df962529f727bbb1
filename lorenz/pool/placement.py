"""Who gets which worker."""

from collections import Counter
from collections.abc import Callable
from itertools import count

from lorenz.model.runs import Worker
from lorenz.model.workers import Demand, NoPlace, Placement


def place(demand: Demand, provision: Callable[[str], Worker]) -> Placement:
    """First come, first served: the least loaded worker that has room, else a new one."""
    settings, load = demand.settings, Counter(lease.worker for lease in demand.held.values())
    used_ids = {worker.id for worker in load}
    new_ids = (name for name in (f"worker-{number}" for number in count(1)) if name not in used_ids)

    def with_room() -> list[Worker]:
        return [worker for worker, runs in load.items() if runs < settings.runs_per_worker]

    granted = {}
    for want in demand.wanted:
        if roomy := with_room():
            granted[want.seat] = min(roomy, key=load.__getitem__)
        elif len(load) < settings.max_workers:
            granted[want.seat] = provision(next(new_ids))
        else:
            break
        load[granted[want.seat]] += 1
    is_full = len(load) >= settings.max_workers and not with_room()
    full = NoPlace("worker_host_capacity", f"all {len(load)} {settings.driver} workers are busy")
    refused = {want.seat: full for want in demand.wanted if want.seat not in granted}
    return Placement(
        id=demand.id, granted=granted, refused=refused, full=full if is_full else None, closed=demand.closing
    )
