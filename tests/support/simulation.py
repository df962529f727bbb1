"""A seeded storm around the Coordinator's and the Sessions' cores."""

import re
from collections import Counter

from lorenz.coordinator.tasks.phases import TRANSITIONS
from lorenz.model.issue import state_key
from lorenz.model.runs import AccountLimit
from lorenz.model.settings import Budget, Hooks, WorkerSettings, WorkspaceSettings
from tests.support import samples
from tests.support.world import Faults, World

DAY_MS = 86_400_000

STORM_SECONDS = 120
CALM_SECONDS = 900
HOSTS = ["a", "b", "c"]


def simulate(seed, kind=None):
    try:
        (kind or Storm)(seed).run()
    except AssertionError as error:
        raise AssertionError(f"seed {seed}: {error}. Replay it with `scripts/simulate 1 {seed}`") from error


class Storm:
    resting_phases = {"review", "closed", "queued"}

    def __init__(self, seed):
        self.world = world = World(seed=seed)
        self.random = world.random
        world.faults = Faults(*(self.random.choice([0, most / 5, most]) for most in (0.2, 0.2, 0.3, 0.02, 0.3, 0.3, 1)))
        world.pool.faults = self.random.choice([0, 0.04, 0.2])
        world.workflow = self.some_workflow()
        world.known_workflows = {world.workflow.digest: world.workflow}
        world.eager, world.after_step = False, self.check
        self.tokens_on_record = 0

    def some_workflow(self):
        pick = self.random.randint
        return samples.workflow(
            max_concurrent_agents=pick(1, 6),
            poll_interval_ms=self.random.choice([500, 5000]),
            base=samples.profile(ensemble_size=pick(1, 2), max_retry_backoff_ms=15_000),
            by_state={"in progress": samples.profile(state_cap=pick(1, 3), max_retry_backoff_ms=15_000)},
            workspace=WorkspaceSettings(root="/workspaces", repo=self.random.choice([None, "/repo"])),
            worker=self.some_workers(),
            hooks=Hooks(scripts={"after_run": "true", "notify": "true"}),
            budget=Budget(
                failures=pick(0, 3),
                idle_runs=pick(0, 2),
                issue_usd=pick(0, 3),
                daily_usd=pick(0, 2) * 10,
                issue_runs=pick(0, 6),
                issue_tokens=pick(0, 3) * 1000,
                daily_tokens=pick(0, 2) * 10_000,
            ),
        )

    def calm_workflow(self, **settings):
        return samples.workflow(**settings)

    def some_workers(self):
        pick, choice = self.random.randint, self.random.choice
        most, driver = pick(1, 6), choice(["local", "static-ssh", "cloud", "cloud"])
        if driver == "local":
            return WorkerSettings(max_workers=most)
        return WorkerSettings(
            driver=driver,
            options={"image": pick(1, 2)}
            if driver == "cloud"
            else {"ssh_hosts": self.random.sample(HOSTS, pick(1, 3))},
            disposable=driver == "cloud",
            max_workers=most,
            runs_per_worker=pick(1, 3),
            pool={
                "warm": pick(0, most),
                "ttl_ms": choice([8000, 3_600_000]),
                "idle_reap_ms": choice([1, 5000]),
                "acquire_timeout_ms": choice([3000, 30_000]),
                "reap_interval_ms": 2000,
                "stale_heartbeat_ms": 10_000,
                "max_workers_per_issue": choice([None, 1, 2]),
                "max_concurrent_tunnels": choice([None, 2]),
                "spend": {"daily_worker_seconds": choice([None, None, 200])},
            },
        )

    def run(self):
        world = self.world.start()
        for _ in range(STORM_SECONDS * 2):
            self.disturb()
            self.work(stormy=True)
            world.advance(0.5)

        world.faults, world.disk_full, world.unreachable = Faults(), False, False
        world.pool.faults, world.pool.down = 0, set()
        cloud = WorkerSettings(driver="cloud", disposable=True, max_workers=6, pool={"idle_reap_ms": 1000})
        world.reload(self.calm_workflow(budget=Budget(idle_runs=0, failures=0, issue_runs=0), worker=cloud))
        world.command("resume")
        for name in world.issues:
            world.command("retry", name)
        for _ in range(CALM_SECONDS):
            self.work(stormy=False)
            world.advance(1)
            durable = world.durable
            is_busy = (
                self.active()
                or world.live
                or world.ended
                or durable.runs
                or world.state.ready_jobs()
                or self.unsettled()
            )
            if not (is_busy or world.pool.machines):
                break
        self.check_the_end()

    def active(self):
        return [name for name, issue in self.world.issues.items() if self.world.workflow.tracker.is_active(issue.state)]

    def unsettled(self):
        world = self.world
        return [
            name for name, it in world.tasks.items() if it.is_open and it.issue != world.as_read(world.issues[name])
        ]

    def disturb(self):
        world, chance, choice = self.world, self.world.chance, self.random.choice
        if chance(0.08) or not world.issues:
            self.add_issue(labels=choice([(), (), ("ensemble:3",)]), priority=choice([None, 1, 4]))
        name = choice(list(world.issues))
        if chance(0.08):
            world.person_moves(name, choice(["Todo", "In Progress", "Review", "Done"]))
        if chance(0.04):
            world.command(choice(["cancel", "retry", "retry", "pause", "resume", "resume"]), name)
        if chance(0.1):
            world.command("say", name, f"<{next(world.numbers)}>")
        if chance(0.05):
            world.person_comments(name, f"<{next(world.numbers)}>")
        world.unreachable = chance(0.9 if world.unreachable else 0.01)
        if chance(0.02):
            world.reload(self.some_workflow())
        if chance(0.01):
            world.start()
        if chance(0.01):
            world.clock_error += choice([-1, 1]) * choice([3000, 86_400_000])
        if chance(0.01):
            world.restart_pool()
        if chance(0.03):
            world.pool.down ^= {choice([*HOSTS, *(worker.host for worker, _ in world.pool.machines.values())])}
        if chance(0.01) and world.pool.machines:
            del world.pool.machines[choice(list(world.pool.machines))]
        world.disk_full = chance(0.8 if world.disk_full else 0.01)

    def add_issue(self, **fields):
        self.world.add_issue(f"A-{len(self.world.issues) + 1}", issue_event_cursor="0", **fields)

    def work(self, stormy):
        chance = self.world.chance
        for agent in self.world.agents():
            agent.deaf = stormy and chance(0.9 if agent.deaf else 0.05)  # Slow to stop, as a real one can be.
            if stormy and chance(0.02):
                self.random.choice([agent.is_killed, agent.is_killed, agent.is_terminated])()
            elif not agent.is_in_turn:
                continue
            elif stormy and chance(0.02):
                agent.fails("out of memory", AccountLimit("rate_limit") if chance(0.2) else None)
            elif stormy and chance(0.01):
                agent.end("failed", "no route", worker_fault=self.random.choice(["unreachable", "setup", "stall"]))
            elif not agent.call:
                self.take_a_step(agent, stormy)

    def take_a_step(self, agent, stormy):
        chance = self.world.chance
        if chance(0.12 if stormy else 0.4):
            agent.hands_off(self.random.choice(["Review", "Review", "Done"]))
        elif chance(0.05 if stormy else 0.1):
            agent.moves_issue(self.random.choice(["In Progress", "Done"]))
        elif chance(0.3):
            agent.finishes_turn(self.random.randrange(1000), called_tools=chance(0.6))

    def check(self, before, after):
        world = self.world
        seats = Counter((agent.spec.issue.id, agent.spec.slot) for agent in world.agents())
        assert max(seats.values(), default=0) <= 1, f"two agents on one slot: {seats.most_common(1)}"
        assert all(agent.spec.id in world.durable.runs for agent in world.agents()), "an agent has no claim on disk"

        runs, workflow = list(after.durable.runs.values()), after.workflow
        for run in (run for run in runs if run.id not in before.durable.runs):
            assert len(runs) <= workflow.max_concurrent_agents, "the global cap was passed"
            peers = [other for other in runs if state_key(other.issue.state) == state_key(run.issue.state)]
            assert len(peers) <= (workflow.profile(run.issue.state).state_cap or len(peers)), "a state's cap was passed"
            sharing = sum(other.location.worker == run.location.worker for other in runs)
            assert sharing <= (3 if run.location.worker.host else 1), "a worker has more runs than any workflow allowed"
            was_parked = run.issue.id in before.durable.tasks and before.durable.tasks[run.issue.id].phase == "parked"
            is_unmoved = was_parked and before.durable.tasks[run.issue.id].issue.state == run.issue.state
            assert not (after.durable.totals.paused or is_unmoved), "it started though held"
            self.check_budgets(after, run)
            if run.role == "reviewer":
                continue
            task, hold = after.durable.tasks[run.issue.id], before.durable.account_backoffs.get(run.agent_kind)
            size = max(task.size, before.durable.tasks.get(run.issue.id, task).size)
            spend, budget = task.spend, workflow.budget
            assert not 0 < budget.failures * size <= spend.failures, "it failed too often to start"
            assert not 0 < budget.idle_runs * size <= spend.idle_runs, "it idled too often to start"
            in_state = spend.runs_by_state.get(state_key(run.issue.state), 0)
            assert not 0 < budget.issue_runs * size <= in_state, "it ran too often to start"
            assert not hold or (hold.timer.is_due(world.now) and not hold.probe), "it started on a paused account"
        for key, session in after.sessions.items():
            if key in before.sessions and session.cleared > before.sessions[key].cleared:
                self.check_budgets(after, after.durable.runs[key])

        live = sum(run.progress.usage.total_tokens for run in world.durable.runs.values())
        tokens = world.durable.totals.usage.total_tokens + live
        assert tokens >= self.tokens_on_record, f"usage fell from {self.tokens_on_record} to {tokens}"
        self.tokens_on_record = tokens
        self.check_tasks(before, after)
        self.check_messages(before, after)

    def check_tasks(self, before, after):
        world = self.world
        changes = [event.event.message for event in world.last_effects if getattr(event, "event", None)]
        for name, task in after.durable.tasks.items():
            known = before.durable.tasks.get(name)
            phase = known.phase if known else "queued" if task.is_open else task.phase  # New, or recalled.
            for old, new in re.findall(rf"^{name} (\w+) -> (\w+): .", "\n".join(changes), re.MULTILINE):
                assert old == phase and new in TRANSITIONS[old], f"{name} went from {phase} to {new}"
                phase = new
            assert task.phase == phase, f"{name} became {task.phase} with no transition"
            if runs := after.runs_of(name):
                (role,) = {run.role for run in runs}
                at_work = "working" if role == "author" else "checking"
                assert task.phase in (at_work, "parked"), f"{name} has a run, and is {task.phase}"
            else:
                assert task.phase != "working" or after.is_wrapping_up(name), f"{name} is working, with no run"
            assert task.phase != "review" or not after.workflow.tracker.is_active(task.issue.state), "active, in review"
        assert all(name in after.durable.tasks for name, task in before.durable.tasks.items() if task.is_open)

    def check_messages(self, before, after):
        """A message leaves its task only once each slot has had it in a turn that ended well, or the issue is over."""
        for name, old in before.durable.tasks.items():
            task = after.durable.tasks.get(name)
            for message in {*old.messages} - {*task.messages} if task and task.is_open else ():
                for slot in filter(message.is_for, range(task.size)) if message.author != "lorenz" else ():
                    has_had_it = message.text in " ".join(self.world.thought_over[name, slot])
                    is_on_its_way = any(it.slot == slot and message.text in it.text for it in task.messages)
                    is_on_its_way |= any(run.slot == slot and run.is_handing_off for run in after.runs_of(name))
                    assert has_had_it or is_on_its_way, f"slot {slot} of {name} lost the message {message.text}"

    def check_budgets(self, state, run):
        budget, totals, spend = state.workflow.budget, state.durable.totals, state.durable.tasks[run.issue.id].spend
        assert not 0 < budget.issue_tokens <= spend.usage.total_tokens, "a turn began past its issue's cap"
        assert not 0 < budget.issue_usd <= (spend.usage.cost_usd or 0), "a turn began past its issue's dollars"
        dollars = totals.day_usage.cost_usd if totals.day == self.world.now // DAY_MS else 0
        assert not 0 < budget.daily_usd <= (dollars or 0), "a turn began past the day's dollars"
        today = totals.day_usage.total_tokens if totals.day == self.world.now // DAY_MS else 0
        assert not 0 < budget.daily_tokens <= today, "a turn began past the day's cap"

    def check_the_end(self):
        world = self.world
        assert not self.active(), f"never finished: {[(name, world.why(name).detail) for name in self.active()]}"
        assert not (world.live or world.durable.runs), "something was left behind"
        assert {task.phase for task in world.tasks.values()} <= self.resting_phases, "a task never settled"
        for name, texts in world.conversations.items():
            heard = Counter(re.findall(r"<\d+>", " ".join(texts)))
            heard -= Counter(re.findall(r"<\d+>", " ".join(world.told_off_the_record)))
            assert max(heard.values(), default=0) <= 1, f"{name} heard {heard.most_common(1)} twice"
        assert not world.pool.machines, f"machines were left running: {list(world.pool.machines)}"
        recorded = Counter(run.id for run in world.history)
        acted = [session for session in world.sessions if session.acting]
        assert all(recorded[session.spec.id] == 1 for session in acted), "a run is not on record exactly once"
        spent = sum(session.progress.usage.total_tokens for session in acted)
        assert world.durable.totals.usage.total_tokens == spent, "usage on record is not what was spent"
