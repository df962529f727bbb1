"""The turn protocol, event by event. The storms in tests/coordinator/test_simulation.py run it too."""

import pytest
from msgspec.structs import replace

from actors.wire import Tick
from lorenz.dispatcher.session_spec import session_spec
from lorenz.model.jobs import WrapUpResult
from lorenz.model.messages import Checked, IssueMessage, Orders, Stop, TurnSettings
from lorenz.model.runs import REVIEWER, Approval, Ending, Progress
from lorenz.model.runs import Event as LogEvent
from lorenz.session.agents import NewFiles
from lorenz.session.protocol import effects as do
from lorenz.session.protocol import events as ev
from lorenz.session.protocol import stopping, texts
from lorenz.session.protocol.state import Turns, initial_state
from lorenz.session.protocol.step import step
from lorenz.session.protocol.turns import LAST_CLEARANCE_TICKS, next_turn
from tests.support import samples

MESSAGE = IssueMessage(1, 0, "a person", "Use tabs.")
AFTER_TURN = Stop("it moved its issue", "success", after_turn=True, hands_back=True)


class Run:
    """`tell` returns the effects, without the reports."""

    def __init__(self, **spec):
        self.state = initial_state(replace(session_spec(samples.run_spec()), **spec), 7, "hash")
        self.progress, self.approvals, self.reports = Progress(), (), []

    def tell(self, event, log_events=()):
        self.state, effects = step(self.state, event, ev.Observation(5, self.progress, self.approvals, log_events))
        self.reports += [each.report for each in effects if isinstance(each, do.SendReport)]
        return [each for each in effects if not isinstance(each, do.SendReport | do.CancelCheck)]

    def order(self, **orders):
        return self.tell(Orders(run="run-1", **orders))

    def clear(self, **orders):
        return self.order(issue=samples.issue(), cleared=self.progress.turn_count, **orders)

    def ticks(self, count):
        return [effect for _ in range(count) for effect in self.tell(Tick())]

    def first_prompt(self, agent=ev.AgentOpened(can_be_steered=True), **orders):  # noqa: B008
        assert self.order(**orders) == [do.PrepareWorkspace()]
        assert self.tell(ev.WorkspacePrepared("THE TASK")) == [do.SetUpWorkspace()]
        assert self.tell(ev.WorkspaceSetUp()) == [do.OpenAgent()]
        (prompt,) = self.fetched(self.tell(agent))
        return prompt

    def fetched(self, effects, files=NewFiles(), **more):  # noqa: B008
        (request,) = effects
        return self.tell(ev.FilesFetched(request, files, **more))

    def prompt_is_sent(self):
        self.progress = replace(self.progress, turns_started=self.progress.turns_started + 1)
        self.tell(ev.Progressed(is_important=True))

    def turn_ends(self, called_tools=True, **more):
        self.progress = replace(self.progress, turn_count=self.progress.turn_count + 1)
        return self.tell(ev.TurnEnded(called_tools, **more))

    def ending(self):
        if self.state.stage == "closing":
            self.tell(ev.AgentClosed())
        assert self.state.stage == "wrapping_up"
        self.tell(ev.WrappedUp(WrapUpResult()))
        return self.reports[-1].ending


def in_a_turn(**spec):
    run = Run(**spec)
    run.first_prompt()
    run.prompt_is_sent()
    return run


@pytest.mark.parametrize(
    ("turns", "called_tools", "has_messages", "following"),
    [
        (Turns(), False, False, Turns("continuation", 2)),
        (Turns("continuation", 2), True, False, Turns("continuation", 3)),
        (Turns("continuation", 2), False, False, None),
        (Turns("continuation", 3), True, False, None),
        (Turns("continuation", 3), False, True, Turns("messages", 3, 1)),
        (Turns("messages", 1, 1), False, False, Turns("continuation", 2, 1)),
        (Turns("messages", 1, 3), True, True, Turns("continuation", 2, 3)),
        (Turns("messages", 3, 3), True, True, None),
    ],
)
def test_what_follows_a_turn_when_three_are_allowed(turns, called_tools, has_messages, following):
    assert next_turn(turns, 3, called_tools=called_tools, has_messages=has_messages) == following


def test_a_run_only_reports_until_it_has_orders_and_never_acts_without_a_claim():
    run = Run()
    assert run.ticks(3) == [] and len(run.reports) == 3
    assert do.PrepareWorkspace() not in run.order(stop=Stop("no claim"))
    assert run.ending() == Ending("canceled", 5, "no claim")


def test_a_step_leaves_the_state_that_it_was_given_alone():
    run = Run()
    before = run.state
    run.tell(Orders(run="run-1"), [LogEvent(0, "a", "b")])
    assert before == Run().state != run.state


def test_a_prompt_that_cannot_be_rendered_fails_the_run_before_it_has_a_workspace():
    run = Run(failure="no such variable")
    assert run.order() == [do.WrapUp(commits_leftovers=False)]
    assert run.ending() == Ending("failed", 5, "no such variable")


def test_no_report_follows_the_one_with_the_ending():
    run = in_a_turn()
    run.tell(ev.WorkFailed(Ending("failed", 0, "boom")))
    assert run.ending().error == "boom"
    run.ticks(3)
    run.tell(ev.Progressed(is_important=True))
    assert [bool(each.ending) for each in run.reports] == [False] * (len(run.reports) - 1) + [True]


@pytest.mark.parametrize(("needs_person", "outcome"), [(False, "canceled"), (True, "failed")])
def test_a_hook_that_a_stop_cut_short_did_not_fail(needs_person, outcome):
    run = Run()
    run.order()
    assert run.order(stop=Stop("cancelled")) == [do.Interrupt()]
    run.tell(ev.WorkFailed(Ending("failed", 0, "hook canceled", needs_person=needs_person)))
    assert run.ending().outcome == outcome


def test_a_wrap_up_that_breaks_ends_the_run_and_is_left_for_a_job_of_its_own():
    run = in_a_turn()
    run.tell(ev.WorkFailed(Ending("stalled", 0, "silence")))
    run.tell(ev.AgentClosed())
    assert run.tell(ev.WorkFailed(Ending("failed", 0, "a bug"))) == []
    report = run.reports[-1]
    assert (report.ending.error, report.result) == ("a bug", WrapUpResult(owes_after_run=True, owes_work=True))


def test_a_stop_after_the_turn_lets_it_finish_and_keeps_what_the_agent_left():
    run = in_a_turn()
    assert run.order(stop=AFTER_TURN) == []
    assert run.turn_ends() == [do.CloseAgent()]
    assert run.tell(ev.AgentClosed()) == [do.WrapUp(commits_leftovers=True)]
    assert run.ending() == Ending("success", 5)


def test_a_last_turn_that_goes_on_and_on_is_interrupted_and_the_first_reason_stands():
    run = in_a_turn()
    run.order(stop=AFTER_TURN)
    assert run.ticks(stopping.LAST_TURN_TICKS - 1) == [] and run.ticks(1) == [do.Interrupt()]
    run.tell(ev.WorkInterrupted())
    assert run.ending().outcome == "success"


def test_a_run_stops_itself_when_its_daemon_has_been_away_for_the_grace():
    run = in_a_turn(orphan_grace_ms=5000)
    assert run.ticks(5) == [] and run.order() == [] and run.ticks(5) == []
    assert run.ticks(1) == [do.Interrupt()]
    run.tell(ev.WorkInterrupted())
    assert run.ending().interrupted


def test_the_next_turn_waits_for_a_read_of_the_issue_that_is_newer_than_the_last_turn():
    run = in_a_turn()
    assert run.turn_ends() == [] and run.reports[-1].between_turns
    assert run.order(issue=samples.issue(), cleared=0) == [] and run.ticks(60) == []
    (prompt,) = run.clear()
    assert "This is turn 2 of 20" in prompt.text and prompt.full_prompt == "THE TASK"


def test_a_run_that_is_over_anyway_does_not_wait_long_for_that_read():
    run = in_a_turn(max_turns=1)
    run.turn_ends()
    assert run.ticks(LAST_CLEARANCE_TICKS - 1) == [] and run.ticks(1) == [do.CloseAgent()]
    assert run.ending() == Ending("success", 5)


@pytest.mark.parametrize("settings", [TurnSettings(20, has_other_agent=True), TurnSettings(1)])
def test_the_issues_new_state_ends_the_run_if_it_has_another_agent_or_fewer_turns(settings):
    run = in_a_turn()
    run.turn_ends()
    assert run.clear(settings=settings) == [do.CloseAgent()]


def test_an_agent_that_is_out_of_budget_gets_no_further_turn_and_its_conversation_is_kept():
    run = in_a_turn()
    run.turn_ends(is_out_of_budget=True)
    assert run.clear() == [do.Interrupt(), do.CloseAgent()]
    assert run.ending() == Ending("canceled", 5, stopping.SHARE_SPENT.reason, interrupted=True)


def test_a_published_agent_that_never_reached_the_tools_fails_its_run():
    run = in_a_turn(max_turns=1, family="codex")
    run.turn_ends()
    warning, _ = run.clear(reached_tools=False)
    assert run.ending() == Ending("failed", 5, warning.text)


def test_a_message_in_a_prompt_is_heard_once_that_is_sent_and_delivered_once_its_turn_ends_well():
    run = Run()
    assert "Use tabs." in run.first_prompt(inbox=(MESSAGE,)).text
    run.ticks(1)
    assert run.reports[-1].heard == 0
    run.prompt_is_sent()
    assert (run.reports[-1].heard, run.reports[-1].delivered) == (1, 0)
    run.turn_ends()
    assert run.reports[-1].delivered == 1


@pytest.mark.parametrize("is_resumed", [True, False])
def test_only_a_new_conversation_gets_the_earlier_messages_again(is_resumed):
    prompt = Run(heard=1).first_prompt(ev.AgentOpened(is_resumed), inbox=(MESSAGE,))
    assert ("Use tabs." in prompt.text, texts.RESUMED in prompt.text) == (not is_resumed, is_resumed)


@pytest.mark.parametrize("has_joined", [True, False])
def test_a_message_that_is_offered_as_the_turn_ends_reaches_the_agent_once(has_joined):
    run = in_a_turn()
    (steer,) = run.fetched(run.order(inbox=(MESSAGE,)), NewFiles(("- a.png",)))
    assert "Use tabs." in steer.text and "a.png" in steer.text
    run.turn_ends()
    assert run.clear(inbox=(MESSAGE,)) == []
    following = run.tell(ev.Steered(has_joined))
    (prompt,) = following if has_joined else run.fetched(following)
    assert ("Use tabs." in prompt.text, run.reports[-1].delivered) == (not has_joined, int(has_joined))


def test_a_message_is_offered_to_a_turn_once():
    run = in_a_turn()
    run.fetched(run.order(inbox=(MESSAGE,)))
    run.tell(ev.Steered(has_joined=False))
    assert run.order(inbox=(MESSAGE,)) == []


def test_files_that_were_fetched_for_one_turn_do_not_steer_the_next():
    run, later = in_a_turn(), replace(MESSAGE, number=2)
    slow = run.order(inbox=(MESSAGE,))
    run.turn_ends()
    run.fetched(run.clear(inbox=(MESSAGE,)))
    run.prompt_is_sent()
    assert run.order(inbox=(later,)) == [] and run.fetched(slow) == []
    assert run.order(inbox=(later,)) == [do.FetchFiles("steering", 2)]


def test_no_message_is_offered_during_a_hand_off_or_while_an_approval_waits():
    run = in_a_turn()
    assert run.order(inbox=(MESSAGE,), is_handing_off=True) == []
    run.approvals = (Approval(id="a", kind="execute", title="", command="", asked_at=0),)
    assert run.order(inbox=(MESSAGE,)) == []


def test_files_that_could_not_be_fetched_are_tried_again_before_the_next_turn():
    run = in_a_turn()
    run.fetched(run.order(inbox=(MESSAGE,)), is_incomplete=True)
    run.tell(ev.Steered(has_joined=True))
    run.turn_ends()
    (prompt,) = run.fetched(run.clear(), NewFiles(("- a.png",)))
    assert "Continuation guidance" in prompt.text and "a.png" in prompt.text


def test_a_hand_off_is_answered_with_the_messages_that_wait_and_nothing_is_checked():
    run = in_a_turn()
    assert run.fetched(run.order(check=1, is_handing_off=True, inbox=(MESSAGE,))) == []
    report = run.reports[-1]
    assert (report.checked.step, report.checked.heard, report.heard) == ("messages", 1, 0)


def test_a_hand_off_waits_to_learn_whether_a_message_has_joined_the_turn():
    run = in_a_turn()
    run.fetched(run.order(inbox=(MESSAGE,)))
    assert run.order(check=1, is_handing_off=True, inbox=(MESSAGE,)) == []
    assert run.tell(ev.Steered(has_joined=True)) == [do.RunCheck(1)]


def test_a_newer_check_replaces_the_last_and_no_turn_follows_until_it_has_ended():
    run = in_a_turn(max_turns=1)
    assert run.order(check=1) == [do.RunCheck(1)] and run.order(check=1) == []
    _, effects = step(run.state, Orders(run="run-1", check=2), ev.Observation(5, run.progress))
    assert effects == [do.CancelCheck(), do.RunCheck(2)]
    run.order(check=2)
    run.turn_ends()
    run.tell(Checked(1, None))
    assert (run.reports[-1].checked, run.reports[-1].between_turns) == (None, False)
    run.tell(Checked(2, None))
    assert run.reports[-1].between_turns and run.ticks(60) == []  # Its outcome may still have to move the issue.


def test_no_check_starts_before_the_set_up_is_done_or_after_an_interrupt():
    run = Run()
    assert run.order(check=1) == [do.PrepareWorkspace()]
    assert in_a_turn().order(check=1, stop=Stop("cancelled")) == [do.Interrupt()]


def test_a_reviewer_has_one_turn_and_a_reminder():
    run = in_a_turn(slot=REVIEWER)
    run.turn_ends()
    assert [prompt.text for prompt in run.clear()] == [texts.REMINDER]
    run.prompt_is_sent()
    assert run.turn_ends() == [do.CloseAgent()]


def test_events_are_repeated_until_orders_acknowledge_them():
    run, (first, second) = in_a_turn(), (LogEvent(0, "a", text) for text in "12")
    run.tell(Tick(), [first])
    run.tell(Tick(), [second])
    assert run.reports[-1].events == {1: first, 2: second}
    run.order(events_seen=1)
    run.ticks(1)
    assert run.reports[-1].events == {2: second}


def test_with_no_news_it_reports_only_as_often_as_it_is_told_to():
    run = in_a_turn()
    run.order(report_seconds=10)
    count = len(run.reports)
    run.ticks(9)
    assert len(run.reports) == count
    run.progress = replace(run.progress, last_message="thinking")
    run.order(report_seconds=10)
    run.ticks(1)
    assert run.reports[-1].progress.last_message == "thinking"
