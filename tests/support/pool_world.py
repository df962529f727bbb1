"""The pool's pure core in a `World`, with a stand-in for every driver. It checks the pool's promises as it goes."""

import heapq
from collections import Counter

import msgspec

from actors.wire import Tick
from lorenz.model import messages as m
from lorenz.model.runs import Worker
from lorenz.model.time import DAY_MS
from lorenz.model.worker_agents import Agents, ListAgents
from lorenz.model.workers import Placement
from lorenz.pool import step as core
from lorenz.pool.state import Call, DriverAnswered, Saved, restore

BOOT_MS = 1000


class PoolWorld:
    """Any disposable driver makes machines in `machines`. Any other lists its `ssh_hosts`."""

    def __init__(self, world):
        self.world, self.disk = world, msgspec.json.encode(Saved())
        self.state, self.pending, self.calls = restore(Saved()), [], []
        self.machines, self.made = {}, []  # By id: the worker, and when it is up.
        self.down, self.errors, self.hanging = set(), {}, set()  # Hosts; verb -> error; verbs.
        self.agents, self.listen = Agents(), None
        self.boot_ms, self.faults = BOOT_MS, 0

    def restart(self):
        """Calls that were under way still take effect, and their answers are lost."""
        self.state = restore(msgspec.json.decode(self.disk, type=Saved))
        self.pending = [(at, number, call, None) for at, number, call, _ in self.pending if call]
        heapq.heapify(self.pending)

    def set_agents(self, *agents, error=None):
        self.agents = Agents(agents, error)
        self.receive(self.agents)
        self.world.settle()

    def tick(self):
        world = self.world
        while self.pending and self.pending[0][0] <= world.elapsed:
            _, number, call, answer = heapq.heappop(self.pending)
            if call is None:
                self.receive(answer)
            elif (result := self.carry_out(call)) and answer:
                heapq.heappush(self.pending, (world.elapsed + self.delay(), number, None, result))
        state = self.state
        if state.wake_at is not None and not 0 <= world.now - state.wall < state.wake_at - state.clock:
            self.receive(Tick())

    def delay(self):
        return self.world.random.randrange(6000) if self.world.chance(self.faults) else 0

    def receive(self, message):
        world, before = self.world, self.state
        self.state, effects = core.step(before, message, world.now)
        crashes = world.chance(self.faults / 20)
        for effect in effects[: world.random.randrange(len(effects) + 1)] if crashes else effects:
            if isinstance(effect, Saved):
                self.disk = msgspec.json.encode(effect)
            elif isinstance(effect, Call):
                self.check_call(effect)
                self.calls.append(effect)
                heapq.heappush(self.pending, (world.elapsed + self.delay(), next(world.numbers), effect, True))
            elif isinstance(effect.message, ListAgents):
                self.listen = effect.message.listen
                heapq.heappush(self.pending, (world.elapsed, next(world.numbers), None, self.agents))
            else:
                if isinstance(effect.message, Placement):
                    self.check_placement(before, effect.message)
                world.post(m.POOL, effect.to, effect.message)
        if crashes:
            world.restart_pool()

    def carry_out(self, call):
        world, workers = self.world, ()
        error = self.errors.get(call.verb) or (world.chance(self.faults) and "the cloud answered 500") or None
        if error and not world.chance(self.faults):  # A call that fails may still have done its work.
            return DriverAnswered(call.id, error=error)
        if call.verb == "workers" and call.source.disposable:
            workers = tuple(worker for worker, _ in self.machines.values())
        elif call.verb == "workers":
            workers = tuple(Worker(host, host, "ssh") for host in call.source.options["ssh_hosts"])
        elif call.verb == "provision":
            assert call.machine not in self.made, "a worker's id was used twice"
            workers = (Worker(call.machine, f"{call.machine}.cloud", call.source.options.get("via", "ssh")),)
            self.machines[call.machine] = (workers[0], world.elapsed + self.boot_ms)
            self.made.append(call.machine)
        elif call.verb == "destroy":
            busy = [agent.spec.id for agent in world.agents() if agent.spec.worker.id == call.machine]
            assert not busy, f"{call.machine} was destroyed under {busy}"
            self.machines.pop(call.machine, None)
        elif not self.is_up(call.worker, call.source.disposable):
            error = f"{call.worker.host} refused the connection"
        return None if call.verb in self.hanging else DriverAnswered(call.id, () if error else workers, error)

    def is_up(self, worker, disposable):
        has_booted = worker.id in self.machines and self.machines[worker.id][1] <= self.world.elapsed
        return worker.host not in self.down and (has_booted or not disposable)

    def check_call(self, call):
        state = self.state
        if call.verb == "destroy":
            live = [run for run in self.world.durable.runs.values() if run.id not in self.world.ended]
            claimed = [run.id for run in live if run.location.worker.id == call.machine]
            assert not claimed, f"{call.machine} is being destroyed, though {claimed} holds it"
        if call.verb == "provision":
            ours = [it for it in state.machines.values() if it.source.driver == call.source.driver]
            assert len(ours) <= state.settings.max_workers, "more workers than max"
            assert call.machine.encode() in self.disk, "a machine was made before it was on record"
            self.check_spend()

    def check_placement(self, before, placement):
        state = self.state
        if before.answer and before.answer.id == placement.id:
            assert placement == before.answer, "a repeated Demand got another answer"
            return
        leases = [(lease.worker, lease.issue_id) for lease in state.demand.held.values()]
        held = {worker for worker, _ in leases}
        leases += [
            (placement.granted[it.slot_key], it.issue_id)
            for it in state.demand.wanted
            if it.slot_key in placement.granted
        ]
        for worker in set(placement.granted.values()):
            self.check_spend()
            machine = state.machines[worker.id]
            assert machine.phase == "ready" and not machine.retiring, "a run was given a worker that takes none"
            assert Counter(it for it, _ in leases)[worker] <= state.settings.runs_per_worker, (
                "a worker is over capacity"
            )
            if worker not in held and (most := state.pool_settings.max_concurrent_tunnels) and worker.via == "ssh":
                assert len({it for it, _ in leases if it.via == "ssh"}) <= most, "too many tunnels"

    def check_spend(self):
        caps, meter = self.state.pool_settings.spend, self.state.meter
        assert meter.day == self.world.now // DAY_MS
        for cap, spent in ((caps.max_worker_seconds, meter.total_ms), (caps.daily_worker_seconds, meter.today_ms)):
            assert not cap or spent < cap * 1000, "something started past a spend cap"
