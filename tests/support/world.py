"""The Coordinator's and the Sessions' pure cores, among stand-ins for every other actor, on a virtual clock.

With no `Faults` it is a calm world for telling stories. With them it is what `simulation.py` shakes.
"""

import heapq
import itertools
import random
from collections import defaultdict
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from actors.link import SUPERVISOR
from actors.tree import Tree
from actors.wire import Tick
from lorenz.coordinator import step as core
from lorenz.coordinator.effects import AddEntry, Log, Record, Reply, Send, SendOnceRecorded
from lorenz.coordinator.events import StorageChanged, TasksRecalled, WorkflowLoaded, WorkflowSaved, WorkflowsRestored
from lorenz.coordinator.records.durable import DurableState
from lorenz.coordinator.state import Project, State
from lorenz.coordinator.tasks.lifecycle import ids_to_recall
from lorenz.coordinator.views.explaining import explain
from lorenz.coordinator.views.snapshot import Storage, snapshot
from lorenz.model import messages as m
from lorenz.model.daemon import Options
from lorenz.model.issue import Blocker, Comment, Listing, NewComments
from lorenz.model.jobs import CheckSpec, NotifySpec, RemovalResult, RemovalSpec, RunSpec, WrapUpResult, WrapUpSpec
from lorenz.model.operator import Command, Land, LandChoice
from lorenz.model.runs import Ending
from lorenz.model.workers import Demand, PoolChanged
from lorenz.model.workspaces import OwnedFolder, Owner
from tests.support import samples
from tests.support.delivery_world import DeliveryWorld
from tests.support.pool_world import PoolWorld
from tests.support.session_world import Session

START = 1_800_000_000_000
TICK_MS = 250
PROJECT = Project("shop", "/state", "/state/ledger.db")


@dataclass
class Faults:
    """Chances, for each message or step."""

    drop: float = 0
    double: float = 0
    delay: float = 0
    crash: float = 0
    tracker: float = 0
    forgetting: float = 0  # That an agent cannot reopen its conversation.
    steering: float = 0  # That an agent takes messages in the middle of a turn.


class World:
    def __init__(self, workflow=None, options=None, seed=0, faults=None):
        self.random, self.faults = random.Random(seed), faults or Faults()
        self.workflow, self.options = workflow or samples.workflow(), options or Options()
        self.known_workflows = {self.workflow.digest: self.workflow}
        self.elapsed = self.clock_error = 0
        self.numbers = itertools.count(1)
        self.in_flight, self.last_to = [], {m.DISPATCHER: 0, m.POOL: 0, m.DELIVERY: 0}
        self.pool, self.delivery = PoolWorld(self), DeliveryWorld(self)
        self.moves = []  # By Lorenz itself, that changed an issue's state.
        self.issues, self.unreadable, self.tracker_error, self.fetches = {}, {}, None, []
        self.workspaces, self.jobs_done, self.job_specs, self.unreachable = set(), [], [], False
        self.conversations, self.thought_over = {}, defaultdict(list)  # The latter: by slot, in turns that ended well.
        self.told_off_the_record = []  # While the ledger could not be written, so a restart forgets it.
        self.tasks, self.move_error = {}, None  # The ledger's, finished ones too.
        self.comments, self.posted = {}, {}
        self.live, self.ended, self.sessions = {}, {}, []
        self.durable, self.history, self.events, self.unsaved, self.disk_full = DurableState(), [], [], [], False
        self.entries = []
        self.intent, self.exit_status, self.state, self.eager = "run", None, None, True
        self.after_step = lambda before, after: None

    @property
    def now(self):
        return START + self.elapsed + self.clock_error

    # What a story does.

    def start(self):
        """Also a restart: all but the ledger is forgotten."""
        durable = msgspec.json.decode(msgspec.json.encode(self.durable), type=DurableState)
        durable.tasks = {key: task for key, task in durable.tasks.items() if task.is_open}
        incarnation, self.unsaved = str(next(self.numbers)), []
        self.state = State(
            options=self.options,
            project=PROJECT,
            incarnation=incarnation,
            workflow=self.workflow,
            durable=durable,
            loading=True,
        )
        kept = [self.known_workflows[digest] for digest in durable.sources]
        self.post("coordinator", m.COORDINATOR, WorkflowsRestored((self.workflow, *kept)), reliable=True)
        self.post(SUPERVISOR, m.COORDINATOR, Tree(self.intent, ()), reliable=True)
        self.settle()
        return self

    def restart_pool(self):
        self.pool.restart()
        self.post(SUPERVISOR, m.COORDINATOR, PoolChanged(), reliable=True)  # As news of the crash makes it ask again.

    def add_issue(self, name, state="Todo", **fields):
        self.issues[name] = samples.issue(name, state, **fields)
        self.post(m.TRACKER, m.COORDINATOR, m.TrackerChanged())
        self.settle()
        return name

    def set_state(self, name, state):
        self.issues[name] = replace(self.issues[name], state=state, state_type=samples.issue(name, state).state_type)

    def person_moves(self, name, state):
        self.set_state(name, state)
        self.post(m.TRACKER, m.COORDINATOR, m.TrackerChanged())
        self.settle()

    def person_comments(self, name, text):
        self.comments.setdefault(name, []).append(Comment(self.now, "a person", text))
        self.issues[name] = replace(self.issues[name], issue_event_cursor=str(len(self.comments[name])))

    def reload(self, workflow):
        self.workflow = self.known_workflows[workflow.digest] = workflow
        self.step("coordinator", WorkflowSaved())
        self.step("coordinator", WorkflowLoaded(workflow))
        self.settle()

    def intend(self, intent):
        self.intent = intent
        self.step(SUPERVISOR, Tree(intent, ()))
        self.settle()

    def command(self, verb, name=None, text="", id=None):
        replies = self.step("web", Command(id or f"c{next(self.numbers)}", verb, self.issues.get(name), text))
        self.settle()
        return replies[0] if replies else None

    def land(self, *names, **choice):
        request = Land(id=f"c{next(self.numbers)}", issue_ids=names or None, choice=LandChoice(**choice))
        replies = self.step("web", request)
        self.settle()
        return replies[0].results if replies else ()

    def advance(self, seconds):
        for _ in range(int(seconds * 1000) // TICK_MS):
            self.elapsed += TICK_MS
            self.step("coordinator", Tick())
            self.pool.tick()
            if self.elapsed % 1000 == 0:
                for job in list(self.live.values()):
                    job.tick() if isinstance(job, Session) else self.finish_job(job)
                for agent in self.agents():
                    agent.asks_again()
            self.deliver()

    def settle(self):
        if self.eager:
            self.deliver()

    # What an operator would see.

    @property
    def notes(self):
        return list(self.posted.values())

    def snapshot(self):
        return snapshot(self.state, self.now, Storage(START))

    def why(self, name):
        return explain(self.state, self.as_read(self.issues[name]), self.now)

    def phase(self, name):
        return self.tasks[name].phase

    def status(self, name):
        return next(status for status in self.snapshot().tasks if status.issue.id == name)

    def agents(self, name=None):
        acting = [job for job in self.live.values() if isinstance(job, Session) and job.acting]
        return [session for session in acting if name in (None, session.spec.issue.id)]

    def agent_on(self, name):
        (only,) = self.agents(name)
        return only

    def outcomes(self, name):
        return [run.ending.outcome for run in self.history if run.issue_id == name]

    def logged(self, kind):
        return [event.message for event in self.events if event.type == kind]

    # The bus.

    def chance(self, probability):
        return probability and self.random.random() < probability

    def post(self, sender, to, message, reliable=False):
        copies = 1 if reliable else 0 if self.chance(self.faults.drop) else 2 if self.chance(self.faults.double) else 1
        for _ in range(copies):
            at = self.elapsed + (self.random.randrange(4000) if not reliable and self.chance(self.faults.delay) else 0)
            if to in self.last_to:  # ZeroMQ keeps one link's order. Demands, and a job's Forget, rely on that.
                at = self.last_to[to] = max(at, self.last_to[to])
            heapq.heappush(self.in_flight, (at, next(self.numbers), sender, to, message, self.state))

    def deliver(self):
        for _ in range(100_000):
            if not (self.state and self.in_flight and self.in_flight[0][0] <= self.elapsed):
                return
            _, _, sender, to, message, sent_under = heapq.heappop(self.in_flight)
            if to != m.COORDINATOR:
                self.serve(to, message)
            elif sender != "coordinator" or sent_under.incarnation == self.state.incarnation:
                self.step(sender, message)
        raise AssertionError("the actors never stop talking")

    def step(self, sender, event):
        """As the actor does it, but it may crash before the record, or between any two effects. Returns the replies."""
        if recalled := [self.tasks[key] for key in sorted(ids_to_recall(self.state, event) & self.tasks.keys())]:
            self.step("coordinator", TasksRecalled(tuple(recalled)))
        before = self.state
        self.state, effects = core.step(before, event, self.now)
        self.last_effects = effects
        crashes = self.chance(self.faults.crash)
        self.unsaved += [effect for effect in effects if isinstance(effect, Log | Record | AddEntry)]
        if crashes and self.chance(0.3):
            effects = []
        elif not self.disk_full:
            self.durable = self.state.durable
            self.tasks |= self.durable.tasks
            self.history += [effect.run for effect in self.unsaved if isinstance(effect, Record)]
            self.events += [effect.event for effect in self.unsaved if isinstance(effect, Log)]
            self.entries += [effect.entry for effect in self.unsaved if isinstance(effect, AddEntry)]
            self.unsaved = []
        self.after_step(before, self.state)
        effects = effects[: self.random.randrange(len(effects) + 1)] if crashes else effects
        for effect in effects:
            if isinstance(effect, Send) and not (self.disk_full and isinstance(effect, SendOnceRecorded)):
                self.post(m.COORDINATOR, effect.to, effect.message, reliable=effect.to == SUPERVISOR)
            elif isinstance(effect, Reply):
                self.post(m.COORDINATOR, sender, effect.message)
        if crashes:
            self.start()
        elif self.disk_full != bool(self.state.storage_error):
            self.step("coordinator", StorageChanged("disk full" if self.disk_full else None))
        return [effect.message for effect in effects if isinstance(effect, Reply)]

    # The other actors.

    def serve(self, to, message):
        match message:
            case m.Fetch():
                self.post(to, m.COORDINATOR, self.fetch(message))
            case Demand():
                self.pool.receive(message)
            case RunSpec() if message.id not in self.live | self.ended:
                self.live[message.id] = session = Session(self, message, f"token-{next(self.numbers)}")
                self.sessions.append(session)
                session.tick()
            case WrapUpSpec() | RemovalSpec() | NotifySpec() | CheckSpec() if message.id not in self.live | self.ended:
                self.live[message.id] = message
            case m.EndJob() if message.id in self.live:
                self.job_gone(message.id, None)
            case _ if to == m.DELIVERY:
                self.delivery.receive(message)
            case m.FetchComments():
                comments = self.comments.get(message.issue_id, [])
                found = NewComments(tuple(comments[int(message.cursor) :]), str(len(comments)))
                self.post(to, m.COORDINATOR, m.CommentsFetched(message.id, found))
            case m.PostNote():
                self.posted.setdefault(message.id, message.markdown)
                self.post(to, m.COORDINATOR, m.NotePosted(message.id))
            case m.CallTool() if self.move_error:
                self.post(to, m.COORDINATOR, m.ToolResult({"error": {"message": self.move_error}}, True, message.id))
            case m.CallTool():
                self.set_state(message.issue_id, message.arguments["status"])
                self.post(to, m.COORDINATOR, m.ToolResult({"ok": True}, call=message.id))
            case m.MoveIssue():
                if not self.move_error and self.issues[message.issue_id].state != message.state:
                    self.moves.append((message.issue_id, message.state))
                    self.set_state(message.issue_id, message.state)
                self.post(to, m.COORDINATOR, m.IssueMoved(message.id, self.move_error))
            case m.Answerable():
                for agent in self.agents():
                    agent.asks_again()
            case m.ListJobs():
                self.send_live_jobs(message.expected)
            case m.Forget():
                self.ended = {key: job for key, job in self.ended.items() if key not in message.ids}
            case m.ListWorkspaces():
                found = (OwnedFolder(Owner(PROJECT.id, name), name) for name in sorted(self.workspaces))
                self.post(to, m.COORDINATOR, m.Workspaces(message.id, tuple(found)))
            case m.Orders() if message.run in self.live:
                self.live[message.run].obey(message)
            case _ if to == SUPERVISOR:
                self.exit_status = message.status

    def fetch(self, request):
        self.fetches.append(request)
        if error := self.tracker_error or (self.chance(self.faults.tracker) and "the tracker answered 503"):
            return m.Fetched(request.id, error=error)
        if request.ids is None:
            found = [issue for issue in self.issues.values() if request.tracker.is_active(issue.state)]
        else:
            found = [self.issues[name] for name in request.ids if name in self.issues]
        readable = tuple(self.as_read(issue) for issue in found if issue.id not in self.unreadable)
        return m.Fetched(request.id, Listing(readable, dict(self.unreadable)))

    def as_read(self, issue):
        """With today's states of those blockers that are on the board."""
        known = (self.issues.get(each.id) or each for each in issue.blockers)
        return replace(issue, blockers=tuple(Blocker(it.id, it.identifier, it.state, it.state_type) for it in known))

    def finish_job(self, job):
        ending, result = Ending("success", self.now), None
        if self.unreachable and not isinstance(job, NotifySpec):
            ending = Ending("failed", self.now, "no route to the host", interrupted=True)
        elif isinstance(job, CheckSpec):
            result = self.delivery.check(job)
        elif isinstance(job, RemovalSpec):
            hosts = [agent.spec.worker.host for agent in self.agents(job.issue.id) if agent.spec.owner == job.owner]
            assert job.worker.host not in hosts, "removed a workspace under an agent"
            self.workspaces.discard(job.issue.identifier)
            self.jobs_done.append(("removal", job.location.folder))
            result = RemovalResult()
        elif isinstance(job, WrapUpSpec):
            self.jobs_done.append(("after_run" if job.after_run else "wrap-up", job.location.workspace))
            result = WrapUpResult()
        self.job_specs.append(job)
        self.job_gone(job.id, m.Report(run=job.id, seq=1, ending=ending, result=result))

    def job_gone(self, key, report):
        del self.live[key]
        self.ended[key] = m.EndedJob(key, self.now, report, "was killed by SIGKILL")
        self.send_live_jobs()

    def send_live_jobs(self, expected=()):
        traceless = [m.EndedJob(key, 0, None, "left no trace") for key in expected if key not in self.live | self.ended]
        self.post(m.DISPATCHER, m.COORDINATOR, m.LiveJobs(tuple(self.live), (*self.ended.values(), *traceless)))
