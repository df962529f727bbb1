"""Stories of budgets, account limits, comments, approvals and checks, on a virtual clock."""

import json

import pytest

from lorenz.model import messages as m
from lorenz.model.jobs import NotifySpec
from lorenz.model.runs import AccountLimit, Approval
from lorenz.model.settings import Budget, Hooks
from tests.support.samples import workflow
from tests.support.world import World

HOOKS = Hooks(scripts={"verify": "make test", "notify": "true"})


def world_with(**budget):
    return World(workflow(budget=Budget(**budget), hooks=HOOKS)).start()


def notified(world):
    world.advance(2)
    return [json.loads(job.event)["event"] for job in world.job_specs if isinstance(job, NotifySpec)]


def end_runs(world, count, how):
    for _ in range(count):
        how(world.agent_on("A-1"))
        world.start().advance(45)


def work_and_finish(agent):
    agent.uses_tool()
    agent.finishes_run()


@pytest.mark.parametrize(
    ("limit", "how", "reason"),
    [
        ("failures", lambda agent: agent.fails("boom"), "3 runs in a row failed (budget.failures); the last: boom"),
        ("idle_runs", lambda agent: agent.finishes_run(), "3 runs in a row made no tool call (budget.idle_runs)"),
        (
            "issue_runs",
            work_and_finish,
            '3 runs started from "Todo", and it is there still or again (budget.issue_runs)',
        ),
    ],
)
def test_a_loop_parks_through_restarts_says_so_once_and_a_retry_starts_afresh(limit, how, reason):
    world = world_with(**{limit: 3})
    world.add_issue("A-1")
    end_runs(world, 3, how)
    world.advance(600)
    assert (len(world.history), world.agents(), world.why("A-1").detail) == (3, [], reason)
    assert [reason in note for note in world.notes] == [True]
    assert (notified(world), world.workspaces) == (["issue_parked"], {"A-1"})
    world.command("retry", "A-1")
    how(world.agent_on("A-1"))
    world.advance(200)
    assert world.agent_on("A-1")


def test_a_success_ends_a_row_of_failures_and_zero_turns_a_limit_off():
    world = world_with(failures=2, idle_runs=0)
    world.add_issue("A-1")
    for _ in range(4):
        end_runs(world, 1, lambda agent: agent.fails("boom"))
        end_runs(world, 1, lambda agent: agent.finishes_run())
    assert world.why("A-1").reason == "running"


def test_a_killed_runs_tokens_count_and_no_turn_starts_past_the_cap():
    world = world_with(issue_tokens=2500)
    first = world.agent_on(world.add_issue("A-1"))
    first.finishes_turn(2000)
    first.is_killed()
    world.start().advance(10)
    second = world.agent_on("A-1")
    second.finishes_turn(500)
    world.advance(60)
    assert (second.progress.turns_started, world.agents(), world.why("A-1").reason) == (1, [], "parked")


def test_an_issue_that_is_finished_with_its_last_token_is_not_parked():
    world = world_with(issue_tokens=100)
    agent = world.agent_on(world.add_issue("A-1"))
    agent.moves_issue("Done")
    agent.finishes_turn(5000)
    assert (world.outcomes("A-1"), world.notes, notified(world)) == (["success"], [], ["issue_finished"])


def test_the_days_cap_holds_every_turn_until_the_next_utc_day():
    world = world_with(daily_tokens=1000)
    first, second = (world.agent_on(world.add_issue(name)) for name in ("A-1", "A-2"))
    first.finishes_turn(1000)
    second.finishes_turn(1)
    world.start().advance(60)
    assert (world.agents(), world.why("A-2").reason) == ([], "daily_budget")
    world.clock_error = world.snapshot().holds[0].until - world.now
    world.advance(1)
    assert sorted((agent.spec.attempt, agent.spec.conversation) for agent in world.agents()) == [
        (0, "s-run-1"),
        (0, "s-run-2"),
    ]


def test_a_spent_quota_pauses_only_that_kind_until_its_reset_and_then_one_run_probes():
    world = world_with(failures=1)
    agent = world.agent_on(world.add_issue("A-1"))
    agent.fails("usage limit reached", AccountLimit("quota", resets_at=world.now + 100_000))
    world.add_issue("A-2"), world.add_issue("A-3", labels=("lorenz:claude",))
    world.start().advance(99)
    assert ([agent.spec.issue.id for agent in world.agents()], world.why("A-2").reason) == (["A-3"], "agent_paused")
    world.advance(20)
    world.agent_on("A-1").fails("usage limit reached", AccountLimit("quota"))
    world.advance(19)
    assert len(world.agents()) == 1
    world.advance(2)
    assert len(world.agents()) == 2
    world.agent_on("A-2").finishes_turn()
    assert [agent.spec.attempt for agent in world.agents()] == [0, 0, 0]
    assert notified(world) == ["agent_paused"]


def test_comments_reach_the_agent_once_and_in_order_also_those_made_while_the_daemon_was_down():
    world = world_with()
    agent = world.agent_on(world.add_issue("A-1", issue_event_cursor="0"))
    world.person_comments("A-1", "first")
    world.advance(5)
    world.person_comments("A-1", "second")
    world.start()
    world.person_comments("A-1", "x" * 100_000 + "the end")
    agent.finishes_turn()
    world.start().advance(20)
    agent.finishes_turn()
    first, second, long = (message.text for message in agent.heard)
    assert (first, second) == ("first", "second")
    assert len(long) <= 64 << 10 and "[message shortened" in long and long.endswith("the end")


def test_an_approval_is_announced_once_and_answered_only_by_what_came_after_it():
    world = world_with()
    agent = world.agent_on(world.add_issue("A-1", issue_event_cursor="0"))
    world.person_comments("A-1", "!approve")
    world.clock_error = 4000
    agent.approvals = (Approval(id="a", kind="execute", title="Run", command="rm -rf build", asked_at=world.now),)
    agent.report()
    world.settle()
    world.start().advance(10)
    assert (agent.orders.answers, len(world.snapshot().approvals), len(world.notes)) == ({}, 1, 1)
    world.command("say", "A-1", "while you wait")
    world.person_comments("A-1", "!Deny use make clean")
    world.advance(5)
    world.start().advance(2)
    assert agent.orders.answers == {"a": False}
    assert [message.text for message in agent.orders.inbox] == ["while you wait", "!Deny use make clean"]
    assert not world.command("approve", "A-1").ok


def asked_to_run(command):
    world = world_with()
    agent = world.agent_on(world.add_issue("A-1", issue_event_cursor="0"))
    rule = "approvals.ask: git push"
    agent.approvals = (Approval(id="a", kind="execute", title="Run", command=command, asked_at=world.now, rule=rule),)
    agent.report()
    world.advance(2)
    return world, agent


def test_a_reply_approves_a_command_that_the_comment_showed_whole():
    world, agent = asked_to_run('TOKEN="$(any command)" git push')
    assert 'execute (approvals.ask: git push): TOKEN="$(any command)" git push\n' in world.notes[0]
    world.person_comments("A-1", "!approve")
    world.advance(10)
    assert agent.orders.answers == {"a": True}


@pytest.mark.parametrize("command", [f"echo {'x' * 1200}; git push", "echo ```date```; git push"])
def test_a_reply_can_only_deny_a_command_that_no_comment_can_show_whole(command):
    world, agent = asked_to_run(command)
    assert "no reply can approve it" in world.notes[0] and "`lorenz approve A-1 --request a`" in world.notes[0]
    world.person_comments("A-1", "!approve")
    world.advance(10)
    assert agent.orders.answers == {} and "This request still waits" in world.notes[1]
    world.person_comments("A-1", "!deny")
    world.advance(10)
    assert agent.orders.answers == {"a": False}


def hand_off(world, call, status="Done"):
    world.sessions[0].checks_by_itself = False
    replies = world.step("web", m.Handoff("run-1", call, "local_update_status", {"status": status}, status))
    world.settle()
    return replies[0] if replies else None


def test_only_handing_on_needs_a_check():
    world = world_with()
    world.add_issue("A-1")
    for status in ("In Progress", "cancelled"):
        assert hand_off(world, "call", status) == m.HandoffAnswer(None)
    assert hand_off(world, "call", "Review") is None


def test_a_failed_check_keeps_the_status_and_a_passed_one_moves_it_even_across_a_restart():
    world = world_with()
    agent = world.agent_on(world.add_issue("A-1"))
    hand_off(world, "first")
    agent.check_ends("3 tests failed")
    refusal = hand_off(world, "first").result
    assert refusal.is_error and "3 tests failed" in refusal.payload["error"]["message"]
    assert world.issues["A-1"].state == "Todo"
    hand_off(world, "second")
    world.start()
    agent.check_ends(None)
    assert not hand_off(world, "second").result.is_error
    agent.finishes_turn()
    assert (world.issues["A-1"].state, world.outcomes("A-1")) == ("Done", ["success"])


@pytest.mark.parametrize("failure", [None, "3 tests failed"])
def test_a_slow_check_says_so_and_its_outcome_moves_the_status_or_is_the_next_turn(failure):
    world = world_with()
    agent = world.agent_on(world.add_issue("A-1"))
    hand_off(world, "call")
    world.advance(45)
    assert hand_off(world, "call").result.payload["pending"]
    agent.finishes_turn()
    world.advance(300)
    agent.check_ends(failure)
    assert agent.progress.turns_started == 1
    world.advance(1)
    assert world.issues["A-1"].state == ("Todo" if failure else "Done")
    assert agent.progress.turns_started == (2 if failure else 1)
    assert [failure in message.text for message in agent.heard] == ([True] if failure else [])


def test_a_check_that_passes_after_a_person_has_moved_the_issue_moves_nothing():
    world = world_with()
    agent = world.agent_on(world.add_issue("A-1"))
    hand_off(world, "call")
    agent.deaf = True
    world.person_moves("A-1", "Backlog")
    agent.check_ends(None)
    assert world.issues["A-1"].state == "Backlog"


def test_a_second_call_is_not_passed_by_the_check_that_began_before_it():
    world = world_with()
    agent = world.agent_on(world.add_issue("A-1"))
    hand_off(world, "first")
    earlier = agent.orders.check
    hand_off(world, "second")
    late = m.Report(run="run-1", seq=agent.state.seq + 1, token_hash=agent.token, checked=m.Checked(earlier, None))
    world.step(m.session_name("run-1"), late)
    world.advance(5)
    assert (world.issues["A-1"].state, agent.orders.check) == ("Todo", earlier + 1)


def slow_check(world, status="Done"):
    agent = world.agent_on(world.add_issue("A-1"))
    hand_off(world, "call", status)
    world.advance(45)
    assert hand_off(world, "call", status).result.payload["pending"]
    return agent


def test_a_run_that_dies_during_its_check_moves_nothing():
    world = world_with()
    agent = world.agent_on(world.add_issue("A-1"))
    hand_off(world, "call")
    agent.is_killed()
    assert hand_off(world, "call").result.is_error


def test_two_calls_at_once_do_not_keep_restarting_the_check():
    world = world_with()
    agent = world.agent_on(world.add_issue("A-1"))
    for call in "ab":
        world.step("web", m.Authorize(agent.token, call))
    for _ in range(5):
        hand_off(world, "a"), hand_off(world, "b")
    assert agent.orders.check == 2


def test_a_late_pass_does_not_undo_a_move_that_no_poll_has_seen():
    world = world_with()
    agent = slow_check(world, "Review")
    world.set_state("A-1", "Cancelled")
    agent.check_ends(None)
    world.advance(5)
    assert world.issues["A-1"].state == "Cancelled"


@pytest.mark.parametrize(("failure", "state"), [(None, "Done"), ("3 tests failed", "Todo")])
def test_a_spent_budget_lets_a_check_finish_but_starts_no_turn_after_it(failure, state):
    world = world_with(issue_tokens=100)
    agent = slow_check(world)
    agent.finishes_turn(500)
    world.advance(5)
    agent.check_ends(failure)
    world.advance(10)
    assert (world.issues["A-1"].state, agent.progress.turns_started, world.agents()) == (state, 1, [])


def test_a_run_that_is_still_setting_up_is_stopped_by_the_days_cap():
    world = world_with(daily_tokens=1000)
    first, serve = world.agent_on(world.add_issue("A-1")), world.serve
    world.serve = lambda to, message: None if to == "session:run-2" else serve(to, message)
    world.add_issue("A-2")
    first.finishes_turn(5000)
    world.advance(1)
    world.serve = serve
    world.advance(2)
    assert world.outcomes("A-2") == ["canceled"] and not world.sessions[1].acting


def test_a_park_outlasts_a_card_that_is_away_for_a_moment():
    world = world_with(issue_tokens=100)
    world.agent_on(world.add_issue("A-1")).finishes_turn(500)
    card = world.issues.pop("A-1")
    world.advance(6)
    world.issues["A-1"] = card
    world.advance(120)
    assert world.why("A-1").reason == "parked"


@pytest.mark.parametrize("fault", ["lost message", "full disk"])
def test_a_park_gets_exactly_one_comment(fault):
    world = world_with(failures=1)
    agent, serve = world.agent_on(world.add_issue("A-1")), world.serve
    world.disk_full = fault == "full disk"
    if fault == "lost message":
        world.serve = lambda to, message: None if isinstance(message, m.PostNote) else serve(to, message)
    agent.fails("boom")
    world.advance(3)
    world.serve, world.disk_full = serve, False
    world.start().advance(60)
    assert len(world.notes) == 1


def test_an_issue_that_is_always_refused_does_not_keep_its_agent_from_the_others():
    world = world_with()
    world.agent_on(world.add_issue("A-1")).fails("429 too large", AccountLimit("rate_limit"))
    world.add_issue("A-2")
    for _ in range(60):
        world.advance(1)
        for agent in world.agents("A-1"):
            agent.fails("429 too large", AccountLimit("rate_limit"))
    assert world.agents("A-2")


def test_a_limit_that_lets_a_few_calls_through_is_still_one_pause():
    world = world_with()
    world.add_issue("A-1")
    for _ in range(300):
        for agent in world.agents():
            agent.uses_tool()
            agent.fails("429", AccountLimit("rate_limit"))
        world.advance(1)
    assert (notified(world), len(world.history)) == (["agent_paused"], 5)


def test_the_comment_on_a_parked_issue_has_the_end_of_a_long_error():
    world = world_with(failures=1)
    world.agent_on(world.add_issue("A-1")).fails(f"hook failed with status 1: {'noise ' * 600}no disk")
    (note,) = world.notes
    assert "hook failed with status 1" in str(note) and "no disk" in str(note)
