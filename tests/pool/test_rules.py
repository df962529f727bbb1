"""The pool's rules, with the real Coordinator, on a virtual clock."""

from collections import Counter

import pytest
from msgspec.structs import replace

from actors.wire import Tick
from lorenz.model.messages import LiveJobs
from lorenz.model.runs import Worker
from lorenz.model.settings import Budget, WorkerSettings
from lorenz.model.worker_agents import WorkerAgentInfo
from lorenz.model.workers import Demand, Lease, LeaseRequest, Placement
from lorenz.pool import maintenance, placement
from lorenz.pool.state import Call, Saved, restore
from lorenz.pool.step import step
from tests.support import samples
from tests.support.simulation import simulate
from tests.support.world import World


def cloud(most=2, runs=1, options=None, **pool):
    return WorkerSettings(
        driver="cloud", options=options or {}, disposable=True, max_workers=most, runs_per_worker=runs, pool=pool
    )


def hosts(*names, runs=10, **pool):
    options = {"ssh_hosts": list(names)}
    return WorkerSettings(driver="static-ssh", options=options, max_workers=len(names), runs_per_worker=runs, pool=pool)


def workflow(worker, **fields):
    return samples.workflow(worker=worker, poll_interval_ms=1000, budget=Budget(failures=0), **fields)


def world_with(worker, issues=0, **fields):
    world = World(workflow(worker, **fields))
    world.issues = {f"A-{number}": samples.issue(f"A-{number}", "Todo") for number in range(1, issues + 1)}
    return world


def started(worker, issues=0, seconds=3, **fields):
    world = world_with(worker, issues, **fields).start()
    world.advance(seconds)
    return world


def load(world):
    return Counter(agent.spec.worker.host for agent in world.agents())


def shown(world):
    return {status.worker.id: status.state for status in world.snapshot().workers}


def finish(world, name):
    agent = world.agent_on(name)
    agent.moves_issue("Done")
    agent.finishes_turn()
    world.advance(2)


def fault(world, name, kind):
    world.agent_on(name).end("failed", "it broke", worker_fault=kind)
    world.advance(1)


def test_local_runs_are_placed_at_once_and_leave_the_pool_asleep():
    world = started(WorkerSettings(max_workers=2), issues=3, seconds=0)
    assert len(world.agents()) == 2 and world.why("A-3").reason == "worker_host_capacity"
    fault(world, "A-1", "stall")
    assert len(world.agents()) == 2
    assert (world.pool.state.wake_at, world.pool.calls, world.pool.state.saved) == (None, [], Saved())


def test_runs_spread_over_the_hosts_and_a_retry_returns_to_its_own():
    world = started(hosts("a", "b", "c"), issues=6)
    assert load(world) == {"a": 2, "b": 2, "c": 2}
    home = world.agent_on("A-2").spec.worker.host
    for agent in world.agents():
        if agent.spec.worker.host != home:
            finish(world, agent.spec.issue.id)
    world.agent_on("A-2").fails("out of memory")
    world.restart_pool()
    world.advance(20)
    assert load(world) == {home: 2}


def test_a_dead_host_is_skipped_tried_less_and_less_often_and_used_when_it_is_back():
    world = world_with(hosts("dead", "b", runs=2), issues=3)
    world.pool.down = {"dead"}
    world.start().advance(600)
    assert load(world) == {"b": 2} and "dead is set aside: dead refused the connection" in world.why("A-3").detail
    assert sum(call.machine == "dead" for call in world.pool.calls) == 8
    assert len(world.logged("worker_pool_degraded")) == 1
    world.pool.down = set()
    world.advance(125)
    assert load(world) == {"b": 2, "dead": 1}


def test_a_host_that_hangs_holds_up_the_others_for_seconds_only():
    world = world_with(hosts("a", "b"), issues=1)
    answer = world.pool.carry_out
    world.pool.carry_out = lambda call: None if call.machine == "a" else answer(call)
    world.start().advance(4)
    assert load(world) == {"b": 1}


def test_a_stall_costs_a_lasting_host_a_probe_and_a_failed_setup_sets_it_aside():
    world = started(hosts("a"), issues=2)
    fault(world, "A-1", "stall")
    assert shown(world) == {"a": "busy"}
    fault(world, "A-2", "setup")
    assert shown(world) == {"a": "set aside"}
    world.advance(30)
    assert load(world) == {"a": 2}


@pytest.mark.parametrize("kind", ["unreachable", "setup", "stall"])
def test_a_poisoned_worker_takes_no_new_run_and_goes_when_it_is_free(kind):
    world = started(cloud(runs=2), issues=2)
    fault(world, "A-1", kind)
    world.advance(20)
    assert shown(world) == {"worker-1": "draining", "worker-2": "busy"}
    finish(world, "A-2")
    assert list(world.pool.machines) == ["worker-2"]


def test_idle_workers_are_reaped_down_to_warm_and_old_ones_are_replaced():
    world = started(cloud(most=3, warm=1, idle_reap_ms=20_000, ttl_ms=100_000), issues=3)
    for name in world.issues:
        finish(world, name)
    assert len(world.pool.machines) == 3
    world.advance(60)
    assert list(shown(world).values()) == ["idle"] and len(world.pool.made) == 3
    world.advance(60)
    assert shown(world) == {"worker-4": "idle"}


def test_a_worker_whose_issue_is_backing_off_is_not_idle():
    world = started(cloud(warm=0, idle_reap_ms=1000, reap_interval_ms=1000), issues=1)
    agent = world.agents()[0]
    agent.fails("boom")
    world.advance(12)
    assert world.agents()[0].spec.worker == agent.spec.worker


def test_a_slow_worker_is_waited_for():
    world = world_with(cloud(), issues=1)
    world.pool.boot_ms = 20_000
    world.start().advance(27)
    assert load(world) == {"worker-1.cloud": 1} and not world.logged("dispatch_skipped")


def test_a_sick_idle_worker_and_a_vanished_one_are_replaced_and_a_stray_is_destroyed():
    world = started(cloud(warm=2))
    world.pool.down.add("worker-1.cloud")
    del world.pool.machines["worker-2"]
    world.pool.machines["stray"] = (Worker("stray", "stray.cloud", "ssh"), 0)
    world.advance(20)
    assert sorted(world.pool.machines) == ["worker-3", "worker-4"]
    assert all(world.logged(f"worker_pool_{it}") for it in ("probe_failed", "reconcile_destroy_unknown"))


def test_a_busy_worker_is_probed_when_its_heartbeat_is_stale():
    world = started(cloud(runs=2, stale_heartbeat_ms=60_000), issues=1)
    world.pool.down.add("worker-1.cloud")
    world.advance(50)
    assert shown(world) == {"worker-1": "busy"}
    world.advance(15)
    assert shown(world) == {"worker-1": "draining"} and world.agents()


def refuse(verb):
    return lambda pool: pool.errors.update({verb: "the cloud said no"})


@pytest.mark.parametrize(
    ("worker", "break_it", "seconds", "reason", "detail", "fix"),
    [
        (cloud(most=1), None, 5, "worker_host_capacity", "all 1 cloud workers are busy", "worker_pool.max"),
        (hosts("a"), lambda pool: pool.down.add("a"), 5, "worker_unreachable", "a refused the conn", "doctor --live"),
        (cloud(most=1), refuse("provision"), 5, "worker_driver_error", "the cloud said no", "Repair"),
        (cloud(), refuse("workers"), 5, "worker_driver_error", "the cloud said no", "Repair"),
        (cloud(), lambda pool: pool.hanging.add("workers"), 35, "worker_driver_error", "took over 30000 ms", "Repair"),
        (cloud(), refuse("probe"), 40, "worker_unreachable", "the cloud said no", "acquire_timeout_ms"),
        (cloud(most=1, spend={"max_worker_seconds": 3}), None, 5, "worker_spend_cap", "3 worker sec", "start it again"),
        (hosts("a", "b", runs=1, max_concurrent_tunnels=1), None, 5, "worker_tunnel_cap", "tunnel", "max_concurrent_t"),
    ],
)
def test_each_refusal_has_its_own_reason(worker, break_it, seconds, reason, detail, fix):
    world = world_with(worker, issues=2)
    if break_it:
        break_it(world.pool)
    world.start().advance(seconds)
    why = world.why("A-2")
    assert (why.reason, detail in why.detail, fix in why.fix) == (reason, True, True), why
    assert not world.history


def test_a_wait_that_times_out_says_what_it_waited_for():
    world = world_with(cloud(), issues=1)
    world.pool.boot_ms = 31_000
    world.start().advance(31)
    assert "worker_acquire_timeout: no cloud worker was ready within 30000 ms: worker-1.cloud refused" in "".join(
        world.logged("dispatch_skipped")
    )


def test_an_ensemble_keeps_to_its_share_of_workers():
    world = started(cloud(most=5, runs=2, max_workers_per_issue=1), issues=1, base=samples.profile(ensemble_size=3))
    assert load(world) == {"worker-1.cloud": 2} and len(world.pool.made) == 1
    assert "worker_issue_cap" in world.logged("dispatch_skipped")[0]


def test_the_daily_cap_counts_idle_time_and_time_without_a_daemon_and_stops_no_run():
    world = started(cloud(warm=2, spend={"daily_worker_seconds": 200}), issues=1, seconds=40)
    world.elapsed += 55_000  # Nothing runs, but two machines do.
    world.restart_pool()
    world.start().advance(3)
    assert sorted(shown(world).values()) == ["busy", "idle"]
    world.advance(5)
    assert list(shown(world).values()) == ["draining"] and world.agents()
    world.add_issue("A-2")
    world.advance(60)
    assert world.why("A-2").reason == "worker_spend_cap" and len(world.logged("worker_pool_topup_budget_blocked")) == 1
    finish(world, "A-1")
    world.elapsed += 86_400_000
    world.advance(5)
    assert world.agents("A-2")


def test_leased_time_on_a_lasting_host_counts_while_it_runs_and_through_a_restart():
    world = started(hosts("a", "b", spend={"max_worker_seconds": 100}), seconds=200)
    world.add_issue("A-1")
    world.advance(60)
    world.restart_pool()
    world.advance(50)
    world.add_issue("A-2")
    world.advance(2)
    assert world.why("A-2").reason == "worker_spend_cap"

    world.intend("stop")
    world.advance(2)
    world.intent = "run"
    world.restart_pool()
    world.start().advance(30)
    assert world.agents("A-2")


def test_a_reload_retires_old_workers_as_they_fall_idle():
    world = started(cloud(most=3, warm=2, options={"image": "old"}), issues=1)
    world.reload(workflow(cloud(most=3, warm=1, options={"image": "new"})))
    world.advance(5)
    assert shown(world) == {"worker-1": "draining", "worker-3": "idle"}
    world.restart_pool()
    finish(world, "A-1")
    destroyed = [(call.machine, call.source.options["image"]) for call in world.pool.calls if call.verb == "destroy"]
    assert destroyed == [("worker-2", "old"), ("worker-1", "old")]


def test_survivors_are_adopted_even_if_the_pools_file_is_lost():
    world = started(cloud(most=3, warm=2), issues=1)
    world.pool.disk = b"{}"
    world.restart_pool()
    world.start().advance(5)
    assert shown(world) == {"worker-1": "busy", "worker-2": "idle"} and len(world.pool.made) == 2


def test_a_worker_that_an_earlier_pool_gave_up_is_not_adopted():
    world = started(cloud(most=3, warm=1))
    late = dict(world.pool.machines)
    world.reload(workflow(cloud(most=3, warm=1, options={"image": "new"})))
    world.advance(5)
    world.pool.machines |= late  # Its making outlasted the call to destroy it.
    world.restart_pool()
    world.start().advance(5)
    assert shown(world) == {"worker-2": "idle"} and list(world.pool.machines) == ["worker-2"]


@pytest.mark.parametrize(("errors", "left", "seconds"), [({}, 0, 2), ({"destroy": "no"}, 2, 11)])
def test_a_stop_destroys_the_workers_or_gives_up_at_its_deadline(errors, left, seconds):
    world = started(cloud(warm=2, drain_deadline_ms=10_000), issues=1)
    world.pool.errors = errors
    world.intend("stop")
    world.advance(seconds - 2)
    assert world.exit_status is None
    world.advance(2)
    assert (world.exit_status, len(world.pool.machines)) == (0, left)


def test_a_stop_that_gives_up_on_one_worker_destroys_the_others():
    world = started(cloud(warm=2), issues=1)
    agent = world.agent_on("A-1")
    agent.deaf = True
    world.intend("stop")
    world.advance(5)
    assert (world.exit_status, len(world.pool.machines)) == (None, 2)
    world.step("dispatcher", LiveJobs((agent.spec.id,), (), given_up=True))
    world.advance(5)
    assert (world.exit_status, list(world.pool.machines)) == (0, [agent.spec.worker.id])


def test_the_pool_hears_of_a_removal_that_needs_a_worker():
    world = started(cloud(warm=1), issues=1)
    agent = world.agent_on("A-1")
    agent.moves_issue("Review")
    agent.finishes_turn()
    world.advance(3)
    world.person_moves("A-1", "Done")
    assert world.pool.state.demand.in_use_by_jobs == (agent.spec.worker,)


def test_an_issue_that_closes_during_a_stop_leaves_no_worker_behind():
    world = started(cloud(most=3), issues=2, seconds=5)
    first, slow = world.agent_on("A-1"), world.agent_on("A-2")
    slow.deaf = True
    world.set_state("A-1", "Done")
    world.intend("stop")
    world.advance(3)
    assert world.jobs_done == [("removal", first.spec.location.folder)]
    slow.deaf = False
    world.advance(5)
    assert (world.exit_status, world.pool.machines) == (0, {})


def test_agents_take_as_many_runs_as_they_have_slots():
    agents = WorkerSettings(driver="agent", options={"listen": "tcp://127.0.0.1:1"}, max_workers=99, runs_per_worker=9)
    world = started(agents, issues=6)
    assert world.pool.listen == "tcp://127.0.0.1:1" and "workers invite" in world.why("A-1").fix
    world.pool.set_agents(error="the port is in use")
    assert world.why("A-1").detail == "the port is in use"
    online = [
        WorkerAgentInfo("big", True, 3),
        WorkerAgentInfo("small", True, 1),
        WorkerAgentInfo("leaving", True, 5, draining=True),
    ]
    world.pool.set_agents(*online, WorkerAgentInfo("away", detail="it has never joined"))
    world.advance(5)
    assert load(world) == {"big": 3, "small": 1} and "away is offline: it has never joined" in world.why("A-6").detail


def test_a_new_pool_destroys_nothing_that_the_last_one_may_have_granted():
    world = started(cloud(warm=1, ttl_ms=10_000))
    saved, worker = world.pool.state.saved, world.pool.machines["worker-1"][0]
    saved = replace(saved, machines=(replace(saved.machines[0], retiring="it is older than ttl_ms"),))
    first = Demand(id="1", settings=cloud(), held={}, wanted=(LeaseRequest("slot_key", "A-1"),))
    events = [
        first,
        Tick(),
        first,
        Demand(id="2", settings=cloud(), held={"slot_key": Lease(worker, "A-1")}, wanted=()),
    ]
    state, effects = restore(saved), []
    for event in events:
        state, more = step(state, event, world.now)
        effects += more
    assert not [effect for effect in effects if isinstance(effect, Call) and effect.verb == "destroy"]
    answers = [effect.message for effect in effects if isinstance(getattr(effect, "message", None), Placement)]
    assert answers[0] == answers[1]
    _, effects = step(state, Demand(id="3", settings=cloud(), held={}, wanted=()), world.now)
    assert [effect.machine for effect in effects if isinstance(effect, Call) and effect.verb == "destroy"] == [
        worker.id
    ]


def destroy_whatever_retires(monkeypatch):
    retire = maintenance.retire

    def hasty(draft, machine, why, event=None):
        retire(draft, machine, why, event)
        if machine.source.disposable:
            maintenance._destroy(draft, draft.state.machines[machine.id])

    monkeypatch.setattr(maintenance, "retire", hasty)


@pytest.mark.parametrize(
    ("break_pool", "complaint"),
    [
        (destroy_whatever_retires, "destroyed"),
        (lambda patch: patch.setattr(placement, "capacity_of", lambda *_: 9), "over capacity"),
        (lambda patch: patch.setattr(placement, "occupied", lambda _: 0), "more workers than max"),
    ],
)
def test_the_storm_catches_a_broken_pool(monkeypatch, break_pool, complaint):
    break_pool(monkeypatch)
    with pytest.raises(AssertionError, match=complaint):
        for seed in range(40):
            simulate(seed)
