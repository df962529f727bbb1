"""The turn protocol under random orders, ticks and outcomes, which come in any order that the threads allow."""

import random
from collections import Counter

import pytest
from msgspec.structs import replace

from actors.wire import Tick
from lorenz.dispatcher.session_spec import session_spec
from lorenz.ledger.traces.deliveries import split_messages
from lorenz.model.jobs import WrapUpResult
from lorenz.model.messages import Checked, IssueMessage, Orders, Stop
from lorenz.model.runs import REVIEWER, Ending, Progress
from lorenz.session.protocol import effects as do
from lorenz.session.protocol import events as ev
from lorenz.session.protocol.state import initial_state
from lorenz.session.protocol.step import step
from lorenz.session.protocol.stopping import LAST_TURN_TICKS
from tests.support import samples

RUNS, EVENTS_A_RUN = 500, 150
AUTHOR = replace(session_spec(samples.run_spec()), max_turns=4, orphan_grace_ms=3_600_000)
STOPS = (Stop("at once"), Stop("it moved its issue", "success", after_turn=True, hands_back=True))
MAY_FAIL = (do.PrepareWorkspace, do.SetUpWorkspace, do.OpenAgent, do.StartTurn)


class Run:
    """It plays the Coordinator and the Session's three threads, and checks each effect as it is asked for."""

    def __init__(self, seed, slot):
        self.random = random.Random(seed)
        self.state = initial_state(replace(AUTHOR, slot=slot), 7, "hash")
        self.orders, self.progress, self.report = Orders(run="run-1"), Progress(), None
        self.work, self.steering, self.check = None, [], None
        self.is_in_turn = self.is_interrupted = False
        self.messages, self.checks, self.heard = 0, 0, []
        self.asked = Counter()

    def chance(self, probability):
        return self.random.random() < probability

    def tell(self, event):
        self.state, effects = step(self.state, event, ev.Observation(5, self.progress))
        for effect in effects:
            self.take(effect)

    def take(self, effect):
        assert not self.has_ended, "an effect follows the last report"
        if isinstance(effect, (*MAY_FAIL, do.Steer)):
            assert not self.state.stop, "something new begins after a stop"
        match effect:
            case do.SendReport(report=report):
                assert report.seq == (self.report.seq + 1 if self.report else 1)
                assert max(report.heard, report.delivered) <= len(self.heard), "it reports a message that was not given"
                self.report = report
            case do.Interrupt():
                self.is_interrupted = True
            case do.CancelCheck():
                self.check = None
            case do.RunCheck():
                assert self.check is None and not self.asked[do.WrapUp]
                self.check = effect
            case do.Steer() | do.FetchFiles(purpose="steering" | "handoff"):
                self.steering.append(effect)
            case do.Warn():
                pass
            case _:
                assert self.work is None, "two actions at once"
                assert not (self.check and isinstance(effect, do.WrapUp)), "the wrap-up would wait for a check"
                self.work = effect
        self.asked[type(effect)] += 1

    @property
    def has_ended(self):
        return bool(self.report and self.report.ending)

    def hear(self, text):
        self.heard += [int(message.text) for message in split_messages(text)[0]]

    def count(self, field):
        self.progress = replace(self.progress, **{field: getattr(self.progress, field) + 1})

    def coordinator_answers(self):
        """It may not have seen the latest report."""
        orders, report = self.orders, self.report
        if report and self.chance(0.7):
            checked = report.checked if report.checked and report.checked.number == orders.check else None
            if checked and checked.heard > orders.heard:
                self.hear(checked.failure)
            heard = max(orders.heard, report.heard, checked.heard if checked else 0)
            orders = replace(orders, heard=heard, check=0 if checked else orders.check)
            may_go_on = report.between_turns and not orders.check
            orders = replace(orders, cleared=report.progress.turn_count if may_go_on else orders.cleared)
            orders = replace(orders, issue=AUTHOR.issue if report.between_turns else None)
        if self.state.spec.role == "author":
            self.messages += self.chance(0.3)
            if self.is_in_turn and not orders.check and self.chance(0.1):
                self.checks += 1
                orders = replace(orders, check=self.checks)
        inbox = tuple(IssueMessage(it, 0, "a person", str(it)) for it in range(orders.heard + 1, self.messages + 1))
        self.orders = replace(orders, inbox=inbox, is_handing_off=bool(orders.check))
        self.tell(self.orders)

    def work_goes_on(self):
        if isinstance(self.work, do.StartTurn) and not (self.is_in_turn or self.is_interrupted):
            self.is_in_turn = True
            self.hear(self.work.text)
            self.count("turns_started")
            self.tell(ev.Progressed(is_important=True))
        elif self.work:
            action, self.work, self.is_in_turn = self.work, None, False
            self.tell(self.outcome_of(action))

    def steering_goes_on(self):
        if self.steering:
            self.tell(self.outcome_of(self.steering.pop(0)))

    def check_ends(self):
        if self.check:
            check, self.check = self.check, None
            self.tell(Checked(check.number, None))

    def outcome_of(self, action):
        if isinstance(action, MAY_FAIL) and self.is_interrupted:
            return ev.WorkInterrupted()
        if isinstance(action, MAY_FAIL) and self.chance(0.02):
            return self.random.choice([ev.WorkFailed(Ending("failed", 5, "it broke")), ev.BudgetSpent()])
        match action:
            case do.PrepareWorkspace():
                return ev.WorkspacePrepared("THE TASK")
            case do.SetUpWorkspace():
                return ev.WorkspaceSetUp()
            case do.OpenAgent():
                return ev.AgentOpened(can_be_steered=self.chance(0.8))
            case do.FetchFiles():
                return ev.FilesFetched(action, is_incomplete=self.chance(0.2))
            case do.StartTurn():
                self.count("turn_count")
                return ev.TurnEnded(called_tools=self.chance(0.9))
            case do.Steer():
                if has_joined := self.is_in_turn and self.chance(0.8):
                    self.hear(action.text)
                return ev.Steered(has_joined)
            case do.CloseAgent():
                return ev.AgentClosed()
        return ev.WrappedUp(WrapUpResult())

    def stop_while_the_turn_hangs(self):
        self.orders = replace(self.orders, stop=self.random.choice(STOPS))
        self.tell(self.orders if self.chance(0.8) else ev.Terminated())
        for _ in range(LAST_TURN_TICKS + 10):
            if self.has_ended:
                return
            self.tell(Tick())
            self.steering_goes_on()
            if self.is_interrupted or not self.is_in_turn:
                self.work_goes_on()


@pytest.mark.parametrize("slot", [0, REVIEWER])
def test_any_run_ends_in_order_and_its_agent_hears_each_message_once(slot):
    asked = Counter()
    for seed in range(RUNS):
        run = Run(seed, slot)
        moves = [run.coordinator_answers, run.work_goes_on, run.steering_goes_on, run.check_ends]
        moves.append(lambda run=run: run.tell(Tick()))
        for move in run.random.choices(moves, [4, 2, 3, 1, 1], k=run.random.randrange(EVENTS_A_RUN)):
            if not run.has_ended:
                move()
        run.stop_while_the_turn_hangs()

        assert run.has_ended and run.asked[do.WrapUp] == 1, seed
        assert run.asked[do.CloseAgent] == run.asked[do.OpenAgent], seed
        assert run.heard == list(range(1, len(run.heard) + 1)), seed
        asked += run.asked
    assert asked[do.StartTurn] > RUNS and (slot == REVIEWER or (asked[do.Steer] and asked[do.RunCheck]))
