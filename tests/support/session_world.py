"""A run in the World: the Session's real protocol, with a stand-in for its workspace and its agent."""

from collections import deque

from msgspec.structs import replace

from actors.wire import Tick
from lorenz.dispatcher.session_spec import session_spec
from lorenz.ledger.traces.deliveries import split_messages
from lorenz.model import messages as m
from lorenz.model.jobs import WrapUpResult
from lorenz.model.runs import Ending, Progress, Usage
from lorenz.model.workspaces import KeptWork
from lorenz.session.protocol import effects, events
from lorenz.session.protocol.state import initial_state
from lorenz.session.protocol.step import step


class Session:
    """A story plays its agent. Every other blocking action ends at once or, in a storm, perhaps at a later tick."""

    def __init__(self, world, spec, token):
        self.world, self.spec, self.token = world, spec, token
        self.state = initial_state(session_spec(spec), 0, token)
        self.progress, self.approvals = Progress(), ()
        self.acting = False  # It has begun to prepare its workspace.
        self.deaf = False  # Orders do not reach it.
        self.can_be_steered = bool(world.chance(world.faults.steering))
        self.is_in_turn = False
        self.saved = None  # Its last report.
        self.conversation = None
        self.prompts = []
        self.heard = []  # The messages in this run's prompts and steering.
        self.call = None  # The hand-off whose answer its agent waits for.
        self.answers = []
        self.checks_by_itself = True  # Else the story calls `check_ends`.
        self.commit = None  # What it hands off. None: a new one.
        self.files = 1  # That it changes.
        self.work = None
        self._events, self._slow, self._is_stepping = deque(), [], False

    orders = property(lambda self: self.state.orders)
    stop = property(lambda self: self.state.stop)
    checked = property(lambda self: self.state.checked)
    between_turns = property(lambda self: self.state.stage == "between_turns")

    # The actor.

    def tell(self, event):
        self._events.append(event)
        if self._is_stepping:
            return
        self._is_stepping = True
        while self._events:
            seen = events.Observation(self.world.now, self.progress, self.approvals)
            self.state, to_do = step(self.state, self._events.popleft(), seen)
            for effect in to_do:
                self._carry_out(effect)
        self._is_stepping = False

    def obey(self, orders):
        if not self.deaf:
            self.tell(orders)

    def tick(self):
        slow, self._slow = self._slow, []
        for effect in slow:
            self._perform(effect)
        self.tell(Tick())

    def report(self):
        self.tell(events.Progressed(is_important=True))

    def _carry_out(self, effect):
        match effect:
            case effects.SendReport(report=report):
                self.saved = report if effect.is_saved else self.saved
                self.world.post(m.session_name(self.spec.id), m.COORDINATOR, report)
                if report.ending:
                    self.world.job_gone(self.spec.id, report)
            case effects.Interrupt() if self.is_in_turn:
                self._end_turn(events.WorkInterrupted())
            case effects.CancelCheck():
                self._slow = [each for each in self._slow if not isinstance(each, effects.RunCheck)]
            case effects.Interrupt() | effects.AnswerApprovals() | effects.Warn():
                pass
            case _ if self.world.chance(self.world.faults.delay):
                self._slow.append(effect)
            case _:
                self._perform(effect)

    # Its workspace and its bridge.

    def _perform(self, effect):
        match effect:
            case effects.PrepareWorkspace():
                self.acting, self.progress = True, replace(self.progress, workspace_path=self.spec.location.workspace)
                if self.spec.role == "author":
                    self.world.workspaces.add(self.spec.issue.identifier)
                self.tell(events.WorkspacePrepared(self.state.spec.prompt or ""))
            case effects.SetUpWorkspace():
                self.tell(events.WorkspaceSetUp())
            case effects.OpenAgent():
                self._open_conversation()
            case effects.FetchFiles():
                self.tell(events.FilesFetched(effect))
            case effects.StartTurn() if self.state.is_interrupted:
                self.tell(events.WorkInterrupted())
            case effects.StartTurn():
                self.is_in_turn = True
                self.progress = replace(self.progress, turns_started=self.progress.turns_started + 1)
                self.prompts.append(effect.text)
                self._hear(effect.text)
                self.report()
            case effects.Steer():
                if self.is_in_turn:
                    self._hear(effect.text)
                self.tell(events.Steered(self.is_in_turn))
            case effects.RunCheck() if self.checks_by_itself:
                self._check(effect.number)
            case effects.CloseAgent():
                self.call = None
                self.tell(events.AgentClosed())
            case effects.WrapUp():
                self.tell(events.WrappedUp(WrapUpResult(work=self.work)))

    def _open_conversation(self):
        wanted = self.state.spec.conversation
        is_reopened = bool(wanted) and not self.world.chance(self.world.faults.forgetting)
        self.conversation = wanted if is_reopened else f"s-{self.spec.id}"
        self.world.conversations.setdefault(self.conversation, [])
        self.progress = replace(self.progress, session_id=self.conversation)
        self.report()
        self.tell(events.AgentOpened(is_reopened, self.can_be_steered))

    def _hear(self, text):
        messages, _ = split_messages(text)
        self.heard += messages
        self.world.conversations[self.conversation] += [message.text for message in messages]

    def _check(self, number):
        commit, slot = self.commit or f"commit-{next(self.world.numbers)}", self.spec.slot
        self.work = KeptWork(
            slot=slot, repository="/repo", branch=f"b-{slot}", commit=commit, head=commit, files=self.files
        )
        self.tell(m.Checked(number, None, commit=commit, work=self.work))

    def _end_turn(self, event):
        self.is_in_turn = False
        self.tell(event)

    # What a story has its agent do.

    def check_ends(self, failure=None):
        self.tell(m.Checked(self.orders.check, failure))
        self.world.settle()

    def hands_off(self, state="Review", summary=None):
        """Through a tool that declares its move. Returns the answer, if there is one yet."""
        call = f"call-{next(self.world.numbers)}"
        self.uses_tool()
        if any(grant.run for grant in self.world.step("web", m.Authorize(self.token, call))):
            self.call = m.Handoff(self.spec.id, call, "local_update_status", {"status": state}, state, summary)
            return self.asks_again()
        return None

    def submits(self, summary="It is done.", commit=None):
        """And finishes its turn."""
        self.commit = commit
        self.hands_off(summary=summary)
        self.finishes_turn()
        return self.work and self.work.commit

    def calls(self, message):
        """A tool of the `lorenz` pack that the Coordinator answers at once."""
        self.uses_tool()
        answers = self.world.step("web", message)
        self.world.settle()
        return answers[0] if answers else None

    def asks(self, question):
        return self.calls(m.AskQuestion(self.spec.id, question))

    def judges(self, approves, notes="", slot=None):
        return self.calls(m.GiveVerdict(self.spec.id, approves, notes, slot))

    def asks_again(self):
        """As Web does while the agent waits."""
        world, count = self.world, len(self.answers)
        if (call := self.call) and (answers := world.step("web", call)):
            self.call = None
            self.answers.append(result := answers[0].result)
            if result and result.is_error:
                world.conversations[self.conversation].append(result.payload["error"]["message"])
                if world.disk_full:
                    world.told_off_the_record.append(result.payload["error"]["message"])
            world.post("web", m.COORDINATOR, m.CallEnded(self.spec.id, call.call, wrote=True))
        world.settle()
        return self.answers[-1] if self.answers[count:] else None

    def finishes_turn(self, tokens=100, called_tools=True):
        """Without `called_tools`, a continuation is the run's last turn."""
        if self.is_in_turn:
            self.world.thought_over[self.spec.issue.id, self.spec.slot] += self.world.conversations[self.conversation]
            usage = self.progress.usage + Usage(tokens, 0, tokens, tokens / 1024)
            self.progress = replace(self.progress, turn_count=self.progress.turn_count + 1, usage=usage)
            self._end_turn(events.TurnEnded(called_tools))
        self.world.settle()

    def spends(self, tokens):
        """In the middle of a turn."""
        self.progress = replace(self.progress, usage=self.progress.usage + Usage(tokens, 0, tokens, tokens / 1024))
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
        """As at the end of its last turn, but with no further turn on record."""
        self.end("success")
        self.world.settle()

    def end(self, outcome, error=None, **details):
        assert self.is_in_turn, self.state.stage
        self._end_turn(events.WorkFailed(Ending(outcome, self.world.now, error, **details)))

    def is_terminated(self):
        self.tell(events.Terminated())
        self.world.settle()

    def is_killed(self):
        self.world.job_gone(self.spec.id, self.saved)
        self.world.settle()
