"""The Coordinator's pure core among stand-ins for every other actor, on a virtual clock.

With no `Faults` it is a calm world for telling stories. With them it is what `simulation.py` shakes.
"""

import heapq
import itertools
import random
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from actors.link import SUPERVISOR
from actors.tree import Tree
from actors.wire import Tick
from lorenz.coordinator import step as core
from lorenz.coordinator import views
from lorenz.coordinator.draft import Log, Record, Reply, Send, needs_record
from lorenz.coordinator.events import StorageChanged, WorkflowLoaded, WorkflowSaved, WorkflowsRestored
from lorenz.coordinator.state import Books, State
from lorenz.model import messages as m
from lorenz.model.daemon import Options
from lorenz.model.issue import Comment, Listing, NewComments
from lorenz.model.operator import Command
from lorenz.model.runs import Ending, Progress, Usage
from lorenz.model.workers import Demand, PoolChanged
from tests.support import samples
from tests.support.pool_world import PoolWorld

START = 1_800_000_000_000
TICK_MS = 250


@dataclass
class Faults:
    """Chances, for each message or step."""

    drop: float = 0
    double: float = 0
    delay: float = 0
    crash: float = 0
    tracker: float = 0


@dataclass
class Session:
    """A run's whole process tree. It acts once its first orders allow it to."""

    world: "World"
    spec: m.RunSpec
    token: str
    acting: bool = False
    between_turns: bool = False
    stop: m.Stop | None = None
    deaf: bool = False
    seq: int = 0
    progress: Progress = field(default_factory=Progress)
    saved: m.Report | None = None
    heard: list = field(default_factory=list)
    orders: m.Orders | None = None
    approvals: tuple = ()
    checked: m.Checked | None = None

    def report(self, ending=None):
        self.seq += 1
        self.saved = m.Report(
            run=self.spec.id,
            seq=self.seq,
            token_hash=self.token,
            progress=self.progress,
            between_turns=self.between_turns,
            heard=max((said.number for said in self.heard), default=0),
            approvals=self.approvals,
            checked=self.checked,
            ending=ending,
        )
        self.world.post(m.session_name(self.spec.id), m.COORDINATOR, self.saved)

    def obey(self, orders):
        self.orders, self.stop = orders, orders.stop or self.stop
        if self.deaf:
            return
        if self.stop and (not self.stop.after_turn or self.between_turns or not self.acting):
            self.end(
                self.stop.outcome,
                None if self.stop.outcome == "success" else self.stop.reason,
                interrupted=self.stop.resume,
            )
        elif not self.acting or (self.between_turns and orders.cleared >= self.progress.turn_count):
            self.acting, self.between_turns = True, False
            self.heard += [said for said in orders.inbox if said not in self.heard]
            started = self.progress.turns_started + 1
            self.progress = replace(
                self.progress, turns_started=started, workspace_path=self.spec.workspace, session_id=f"s-{self.spec.id}"
            )
            self.world.workspaces.add(self.spec.issue.identifier)
            self.report()

    def finishes_turn(self, tokens=100):
        usage = self.progress.usage + Usage(tokens, 0, tokens, tokens / 1024)
        self.progress = replace(self.progress, turn_count=self.progress.turn_count + 1, usage=usage)
        self.between_turns = True
        self.report()
        self.world.settle()

    def uses_tool(self):
        self.progress = replace(self.progress, tool_call_count=self.progress.tool_call_count + 1)

    def moves_issue(self, state):
        """Through a tool: noted first, as Web does, and not at all if the note goes unanswered."""
        world, call = self.world, f"call-{next(self.world.numbers)}"
        self.uses_tool()
        if any(grant.run for grant in world.step("web", m.Authorize(self.token, call))):
            world.set_state(self.spec.issue.id, state)
            world.post("web", m.COORDINATOR, m.CallEnded(self.spec.id, call, wrote=True))
        world.settle()

    def fails(self, error, limit=None):
        self.end("failed", error, limit=limit)
        self.world.settle()

    def finishes_run(self):
        self.end("success")
        self.world.settle()

    def end(self, outcome, error=None, **details):
        self.report(Ending(outcome, self.world.now, error, **details))
        self.world.job_gone(self.spec.id, self.saved)

    def is_killed(self):
        self.world.job_gone(self.spec.id, self.saved)
        self.world.settle()


class World:
    def __init__(self, workflow=None, options=None, seed=0, faults=None):
        self.random, self.faults = random.Random(seed), faults or Faults()
        self.workflow, self.options = workflow or samples.workflow(), options or Options()
        self.known_workflows = {self.workflow.digest: self.workflow}
        self.elapsed = self.clock_error = 0
        self.numbers = itertools.count(1)
        self.in_flight, self.last_to = [], {m.DISPATCHER: 0, m.POOL: 0}
        self.pool = PoolWorld(self)
        self.issues, self.unreadable, self.tracker_error, self.fetches = {}, {}, None, []
        self.workspaces, self.chores_done, self.chore_specs = set(), [], []
        self.comments, self.posted = {}, {}
        self.live, self.ended, self.sessions = {}, {}, []
        self.books, self.history, self.events, self.unsaved, self.disk_full = Books(), [], [], [], False
        self.intent, self.exit_status, self.state, self.eager = "run", None, None, True
        self.after_step = lambda before, after: None

    @property
    def now(self):
        return START + self.elapsed + self.clock_error

    # What a story does.

    def start(self):
        """Also a restart: all but the ledger is forgotten."""
        books = msgspec.json.decode(msgspec.json.encode(self.books), type=Books)
        incarnation, self.unsaved = str(next(self.numbers)), []
        self.state = State(
            options=self.options, incarnation=incarnation, workflow=self.workflow, books=books, loading=True
        )
        kept = [self.known_workflows[digest] for digest in books.sources]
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

    def advance(self, seconds):
        for _ in range(int(seconds * 1000) // TICK_MS):
            self.elapsed += TICK_MS
            self.step("coordinator", Tick())
            self.pool.tick()
            if self.elapsed % 1000 == 0:
                for job in list(self.live.values()):
                    job.report() if isinstance(job, Session) else self.finish_chore(job)
            self.deliver()

    def settle(self):
        if self.eager:
            self.deliver()

    # What an operator would see.

    @property
    def notes(self):
        return list(self.posted.values())

    def snapshot(self):
        return views.snapshot(self.state, self.now, views.Storage(START))

    def why(self, name):
        return views.explain(self.state, self.issues[name], self.now)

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
            if to in self.last_to:  # ZeroMQ keeps one link's order. Demands, and a chore's Forget, rely on that.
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
        before = self.state
        self.state, effects = core.step(before, event, self.now)
        crashes = self.chance(self.faults.crash)
        self.unsaved += [effect for effect in effects if isinstance(effect, Log | Record)]
        if crashes and self.chance(0.3):
            effects = []
        elif not self.disk_full:
            self.books = self.state.books
            self.history += [effect.run for effect in self.unsaved if isinstance(effect, Record)]
            self.events += [effect.event for effect in self.unsaved if isinstance(effect, Log)]
            self.unsaved = []
        self.after_step(before, self.state)
        effects = effects[: self.random.randrange(len(effects) + 1)] if crashes else effects
        for effect in effects:
            if isinstance(effect, Send) and not (self.disk_full and needs_record(effect)):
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
            case m.RunSpec() if message.id not in self.live | self.ended:
                self.live[message.id] = session = Session(self, message, f"token-{next(self.numbers)}")
                self.sessions.append(session)
                session.report()
            case m.ChoreSpec() if message.id not in self.live | self.ended:
                self.live[message.id] = message
            case m.FetchComments():
                comments = self.comments.get(message.issue_id, [])
                found = NewComments(tuple(comments[int(message.cursor) :]), str(len(comments)))
                self.post(to, m.COORDINATOR, m.CommentsFetched(message.id, found))
            case m.PostNote():
                self.posted.setdefault(message.id, message.markdown)
                self.post(to, m.COORDINATOR, m.NotePosted(message.id))
            case m.CallTool():
                self.set_state(message.issue_id, message.arguments["status"])
                self.post(to, m.COORDINATOR, m.ToolResult({"ok": True}, call=message.id))
            case m.TakeCensus():
                self.send_census(message.expected)
            case m.Forget():
                self.ended = {key: job for key, job in self.ended.items() if key not in message.ids}
            case m.ListWorkspaces():
                self.post(to, m.COORDINATOR, m.Workspaces(message.id, tuple(sorted(self.workspaces))))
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
        readable = tuple(issue for issue in found if issue.id not in self.unreadable)
        return m.Fetched(request.id, Listing(readable, dict(self.unreadable)))

    def finish_chore(self, chore):
        assert not self.agents(chore.issue.id) or chore.hook != "before_remove", "removed a workspace under an agent"
        if chore.hook == "before_remove":
            self.workspaces.discard(chore.issue.identifier)
        self.chore_specs.append(chore)
        self.chores_done.append((chore.hook, chore.workspace))
        self.job_gone(chore.id, m.Report(run=chore.id, seq=1, ending=Ending("success", self.now)))

    def job_gone(self, key, report):
        del self.live[key]
        self.ended[key] = m.EndedJob(key, self.now, report, "was killed by SIGKILL")
        self.send_census()

    def send_census(self, expected=()):
        traceless = [m.EndedJob(key, 0, None, "left no trace") for key in expected if key not in self.live | self.ended]
        self.post(m.DISPATCHER, m.COORDINATOR, m.Census(tuple(self.live), (*self.ended.values(), *traceless)))
