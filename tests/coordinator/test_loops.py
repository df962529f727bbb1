"""Stories of loops that no single run shows, and of who may renew an allowance."""

import itertools

from lorenz.model import messages as m
from lorenz.model.runs import Allowance
from lorenz.model.settings import Budget, Hooks
from tests.support.samples import workflow
from tests.support.world import World

numbers = itertools.count(2)


def world_with(**budget):
    hooks = Hooks(scripts={"verify": "make test"})
    return World(workflow(budget=Budget(**budget), hooks=hooks, max_concurrent_agents=100)).start()


def files(agent, title, answered=True):
    """As Web does it. The tracker lists the issue before the call has ended. Returns its name, or the answer."""
    world, name = agent.world, f"A-{next(numbers)}"
    world.step("web", m.Authorize(agent.token, call := f"call-{name}"))
    (filing,) = world.step("web", m.FileIssue(agent.spec.id, call, title))
    if not filing.result:
        world.add_issue(name, title=title)
        world.settle()
    if answered:
        world.step("web", m.CallEnded(agent.spec.id, call, True, None if filing.result else m.MadeIssue(name, name)))
    world.advance(1)
    return filing.result.payload if filing.result else name


def test_a_chain_of_follow_ups_waits_for_a_person_after_three():
    world = world_with()
    name = world.add_issue("A-1")
    for _ in range(4):
        agent = world.agent_on(name)
        name = files(agent, "One more")
        agent.moves_issue("Done")
        agent.finishes_turn()
        world.start().advance(60)
    assert world.agents() == [] and world.phase(name) == "parked" and len(world.notes) == 1
    assert "4 steps from A-1, and budget.follow_up_depth is 3" in world.why(name).detail
    world.command("retry", name)
    assert world.phase(files(world.agent_on(name), "And another")) == "parked"


def test_a_family_is_limited_in_number_even_if_every_answer_is_lost():
    world = world_with(follow_ups=3)
    root = world.agent_on(world.add_issue("A-1"))
    first = files(root, "Part 1", answered=False)
    names = [first, *(files(world.agent_on(first), f"Part {n}", answered=False) for n in (2, 3, 4))]
    world.start().advance(60)
    assert [world.phase(name) for name in names] == ["working", "working", "working", "parked"]
    assert not any(agent.spec.issue.id == names[-1] for agent in world.sessions)
    assert world.agent_on(world.add_issue("B-1", title="Part 4"))  # A person's, whatever its title.


def test_filing_ends_when_a_hundred_wait():
    world = world_with(follow_ups=1)
    agent = world.agent_on(world.add_issue("A-1"))
    answers = [files(agent, f"Part {number}") for number in range(102)]
    assert isinstance(answers[100], str) and "101 have come from A-1" in answers[101]["error"]["message"]


def test_a_retry_is_told_of_the_issue_that_was_filed_already_and_may_move_it():
    world = world_with()
    first = world.agent_on(world.add_issue("A-1"))
    name = files(first, "Fix the  docs", answered=False)
    first.is_killed()
    world.start().advance(30)
    second = world.agent_on("A-1")
    assert files(second, "fix the docs")["issue"]["identifier"] == name and len(world.issues) == 2
    world.command("cancel", name)
    (grant,) = world.step("web", m.Authorize(second.token))
    assert grant.made == grant.parked == (name,)


def test_rounds_of_review_count_and_so_do_those_through_done():
    world = world_with(issue_runs=3)
    world.add_issue("A-1")
    for state in ("Review", "Done", "Review"):
        agent = world.agent_on("A-1")
        agent.hands_off(state)
        agent.finishes_turn()
        world.advance(30)
        world.person_moves("A-1", "Todo")
        world.advance(30)
    assert world.agents() == [] and "budget.issue_runs" in world.why("A-1").detail


def test_three_runs_that_end_on_a_failed_check_park_the_issue_with_its_output():
    world = world_with()
    world.add_issue("A-1")
    for output in ("first", None, "second", "third", f"{'noise ' * 900}2 tests failed"):
        agent = world.agent_on("A-1")
        if output:
            agent.checks_by_itself = False
            agent.hands_off()
            agent.check_ends(output)
        agent.uses_tool()
        agent.finishes_run()
        world.start().advance(30)
    detail = world.why("A-1").detail
    assert world.agents() == [] and detail.startswith("3 runs in a row ended on a failed check")
    assert detail.endswith("2 tests failed") and "2 tests failed" in world.notes[0]


def test_neither_a_retry_of_a_live_run_nor_its_agents_own_move_renews_the_allowance():
    world = world_with(issue_tokens=1000)
    agent = world.agent_on(world.add_issue("A-1"))
    agent.finishes_turn(600)
    world.command("retry", "A-1")
    agent.spends(400)
    assert world.phase("A-1") == "parked"
    agent.moves_issue("Review")
    agent.finishes_turn(0)
    world.person_moves("A-1", "Todo")
    world.advance(60)
    assert world.agents() == [] and "budget.issue_tokens" in world.why("A-1").detail


def test_each_run_is_told_how_far_it_may_go_and_runs_share_the_days_dollars():
    world = world_with(issue_tokens=5000, daily_tokens=6000, daily_usd=9)
    first, second = (world.agent_on(world.add_issue(name)) for name in ("A-1", "A-2"))
    first.spends(2048)  # Two dollars.
    second.spends(1024)
    first.spends(0)
    assert first.orders.allowance == Allowance(tokens=6000 - 1024, usd=8, share_usd=2 + 3)
