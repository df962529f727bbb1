"""From a submission to the base, as the Coordinator decides it."""

import json

import pytest
from msgspec.structs import replace

from lorenz.model import messages as m
from lorenz.model.issue import Blocker
from lorenz.model.jobs import CheckSpec, NotifySpec
from lorenz.model.settings import Budget, DeliverySettings, Hooks, ReviewSettings, TrackerSettings, WorkspaceSettings
from tests.support import samples
from tests.support.world import World


def delivering(review=None, settings=None, **delivery):
    workflow = samples.workflow(
        tracker=TrackerSettings(provider="local", review_state="Review"),
        workspace=WorkspaceSettings(root="/workspaces", repo="/repo"),
        hooks=Hooks(scripts={"verify": "make test", "notify": "true"}),
        delivery=DeliverySettings(**delivery),
        review=review and ReviewSettings(agent=review),
        **settings or {},
    )
    return World(workflow).start()


def add(world, name, *blockers, **fields):
    world.add_issue(name, blockers=tuple(Blocker(each, each) for each in blockers), issue_event_cursor="0", **fields)
    return name


def submitted(world, count):
    """Their commits, by issue."""
    return {name: world.agent_on(add(world, name)).submits() for name in (f"A-{n}" for n in range(1, count + 1))}


def notified(world):
    world.advance(3)
    return [json.loads(job.event)["event"] for job in world.job_specs if isinstance(job, NotifySpec)]


def heard(agent):
    return "\n".join(message.text for message in agent.heard)


def test_twelve_changes_land_with_one_check_and_each_issue_is_moved_once():
    world = delivering()
    commits = submitted(world, 12)
    world.advance(60)
    assert not world.delivery.landings and world.status("A-1").needs_you

    assert all(result.ok for result in world.land())
    world.advance(5)
    world.start()
    world.advance(5)

    assert world.delivery.checked == [{*commits.values()}] == [world.delivery.trees[world.delivery.base]]
    assert {world.phase(name) for name in commits} == {"landed"}
    assert sorted(name for name, state in world.moves if state == "Done") == sorted(commits)
    assert notified(world).count("review_waiting") == notified(world).count("issue_landed") == 12


def test_halving_finds_the_culprit_and_sends_its_output_to_the_same_conversation():
    world = delivering()
    commits = submitted(world, 16)
    world.delivery.failing.add(frozenset([commits["A-3"], commits["A-11"]]))

    world.land()
    world.advance(20)

    assert sorted(world.delivery.landings) == sorted(commits.keys() - {"A-11"})
    assert len(world.delivery.checked) <= 7  # The whole, four halves, the culprit alone, and the rest.
    agent = world.agent_on("A-11")
    assert agent.conversation == "s-run-11" and "test_total failed" in heard(agent)
    agent.submits()
    assert world.phase("A-11") == "review", "a new commit needs a new approval"


def test_a_base_that_fails_by_itself_holds_the_queue_and_blames_nobody():
    world = delivering()
    commits = submitted(world, 2)
    world.delivery.person_commits("broken")
    world.delivery.failing.add(frozenset(["broken"]))

    world.land()
    world.advance(300)

    assert len(world.delivery.checked) == 3 and not world.agents()
    for name in commits:
        assert world.status(name).needs_you and "main fails its check by itself" in world.why(name).detail
    assert notified(world).count("landing_held") == 1
    world.delivery.failing.clear()
    world.delivery.person_commits("mended")
    world.advance(30)
    assert sorted(world.delivery.landings) == sorted(commits)


def test_a_base_that_moves_during_the_check_is_checked_again():
    world = delivering()
    (commit,) = submitted(world, 1).values()
    world.land()
    world.delivery.person_commits("mine")
    world.advance(5)
    assert world.delivery.checked == [{commit}, {commit, "mine"}] and world.phase("A-1") == "landed"


def test_an_issue_that_is_cancelled_during_the_check_does_not_land():
    world = delivering()
    commits = submitted(world, 2)
    world.land()
    world.set_state("A-1", "Cancelled")  # No poll has seen it.
    world.advance(5)
    assert world.delivery.trees[world.delivery.base] == {commits["A-2"]} and world.phase("A-1") == "closed"


def test_a_rework_during_the_check_ends_that_check():
    world = delivering()
    submitted(world, 1)
    world.land()
    assert any(isinstance(job, CheckSpec) for job in world.live.values())
    world.command("rework", "A-1", "Wait, rename it.")
    world.advance(5)
    assert not world.delivery.landings and "rename it" in heard(world.agent_on("A-1"))
    assert any("rename it" in note for note in world.notes)


def test_a_push_whose_outcome_is_unknown_is_followed_up_and_not_called_off():
    world = delivering()
    submitted(world, 1)
    world.delivery.is_out_of_reach = True
    world.land()
    world.advance(60)
    assert "does not answer" in world.why("A-1").detail and not world.command("cancel", "A-1").ok
    world.delivery.is_out_of_reach = False
    world.start()
    world.advance(5)
    assert world.delivery.landings == ["A-1"] and world.phase("A-1") == "landed"


def test_a_landed_issue_that_the_tracker_will_not_move_needs_a_person_and_lands_no_second_time():
    world = delivering()
    submitted(world, 1)
    world.move_error = "no state is named Done"
    world.land()
    world.advance(100)
    assert world.status("A-1").needs_you and "no state is named Done" in world.status("A-1").detail
    world.move_error = None
    world.advance(40)
    assert world.delivery.landings == ["A-1"] and world.issues["A-1"].state == "Done"


def test_rounds_end_at_the_limit_and_a_retry_gives_more():
    world = delivering(approval="checks", max_rounds=2)
    add(world, "A-1")
    for number in range(3):
        world.delivery.conflicting.add(f"try-{number}")
        world.agent_on("A-1").submits(commit=f"try-{number}")
        world.advance(5)
    assert world.phase("A-1") == "parked" and "app.py" in world.why("A-1").detail

    world.command("retry", "A-1")
    world.advance(2)
    assert "git merge origin/main" in heard(world.agent_on("A-1"))


def test_a_round_with_no_new_commit_parks_and_one_with_a_question_does_not():
    world = delivering(approval="checks")
    world.delivery.conflicting |= {"one", "two"}
    world.agent_on(add(world, "A-1")).submits(commit="one")
    world.agent_on(add(world, "A-2")).submits(commit="two")
    world.advance(5)

    world.agent_on("A-1").submits(commit="one")
    world.agent_on("A-2").asks("Whose version wins?")
    world.agent_on("A-2").finishes_turn()
    world.advance(60)

    assert world.phase("A-1") == "parked" and "no new commit" in world.why("A-1").detail
    assert world.phase("A-2") == "asking" and "Whose version wins?" in world.why("A-2").detail


def test_an_agent_cannot_finish_or_cancel_its_own_issue():
    world = delivering()
    agent = world.agent_on(add(world, "A-1"))
    assert "lorenz_ask" in agent.hands_off("Cancelled").payload["error"]["message"]
    assert not agent.hands_off("Done").is_error
    agent.finishes_turn()
    assert (world.issues["A-1"].state, world.phase("A-1")) == ("Review", "review")


def test_checks_alone_do_not_land_what_a_person_should_see():
    world = delivering(approval="checks")
    blocked = world.agent_on(add(world, "A-1"))
    blocked.hands_off("Blocked")
    blocked.finishes_turn()
    commented = world.agent_on(add(world, "A-2"))
    commented.hands_off(summary="Done.")
    world.command("say", "A-2", "Hold on.")
    commented.finishes_turn()
    world.advance(60)

    assert not world.delivery.landings and [result.identifier for result in world.land()] == ["A-2"]
    assert "did not submit it for landing" in world.status("A-1").detail


def test_land_names_the_commit_that_was_read():
    world = delivering()
    first = submitted(world, 1)["A-1"]
    world.command("rework", "A-1", "More tests.")
    second = world.agent_on("A-1").submits()
    assert not world.land("A-1", commit=first)[0].ok and world.phase("A-1") == "review"
    assert world.land("A-1", commit=second)[0].ok


def test_an_issue_that_a_person_closed_can_still_be_landed():
    world = delivering()
    submitted(world, 1)
    world.person_moves("A-1", "Done")
    world.advance(10)
    assert world.phase("A-1") == "closed" and not world.delivery.landings
    world.land("A-1")
    world.advance(5)
    assert world.phase("A-1") == "landed" and world.delivery.landings == ["A-1"]


def test_comments_land_and_rework_and_an_early_one_approves_nothing():
    world = delivering()
    world.agent_on(add(world, "A-1"))
    world.person_comments("A-1", "!land")
    world.advance(6)
    assert "has not handed it off" in world.notes[-1]
    world.agent_on("A-1").submits()
    world.person_comments("A-1", "!rework Use tabs.")
    world.advance(12)
    assert heard(world.agent_on("A-1")) == "Use tabs."
    world.agent_on("A-1").submits()
    world.person_comments("A-1", "!Land please")
    world.advance(12)
    assert world.phase("A-1") == "landed"


def test_a_question_frees_its_place_and_a_comment_answers_it():
    world = delivering(settings={"max_concurrent_agents": 1})
    agent = world.agent_on(add(world, "A-1"))
    add(world, "A-2")
    agent.asks("Tabs or spaces?")
    assert agent.hands_off(summary="Done anyway.").is_error
    agent.finishes_turn()
    world.start().advance(1)
    world.agent_on("A-2").submits()
    world.advance(600)
    assert world.phase("A-1") == "asking" and "question_asked" in notified(world) and not world.agents()

    world.person_comments("A-1", "Spaces.")
    world.advance(6)
    again = world.agent_on("A-1")
    assert (again.conversation, heard(again), again.spec.waited_for) == (agent.conversation, "Spaces.", "answer")


def test_a_chain_is_worked_in_one_night_and_lands_only_in_order():
    world = delivering()
    add(world, "A-1"), add(world, "A-2", "A-1"), add(world, "A-3", "A-2")
    first = world.agent_on("A-1").submits()
    second = world.agent_on("A-2").submits()
    assert [change.commit for change in world.agent_on("A-3").spec.checkout.stack] == [first, second]
    world.agent_on("A-3").submits()

    (refused,) = world.land("A-3")
    assert not refused.ok and "A-2" in refused.message and world.phase("A-3") == "review"
    world.land("A-3", "A-2", "A-1")
    world.advance(5)
    assert world.delivery.landings == ["A-1", "A-2", "A-3"] and len(world.delivery.checked) == 1


def test_without_stack_an_issue_waits_for_its_blocker_to_land():
    world = delivering(stack=False)
    add(world, "A-1"), add(world, "A-2", "A-1")
    world.agent_on("A-1").submits()
    world.advance(60)
    assert world.why("A-2").reason == "blocked"
    world.land()
    world.advance(5)
    assert world.agent_on("A-2").spec.checkout.stack == ()


def test_a_clean_restack_keeps_the_approval_and_a_running_dependent_goes_on():
    world = delivering()
    add(world, "A-1"), add(world, "A-2", "A-1"), add(world, "A-3", "A-1")
    world.delivery.conflicting.add(world.agent_on("A-1").submits())
    before, running = world.agent_on("A-2").submits(), world.agent_on("A-3")
    world.land("A-1", "A-2")
    world.advance(10)
    assert "waits for A-1" in world.status("A-2").obstacle and world.agent_on("A-3") is running and not running.stop

    mended = world.agent_on("A-1").submits()
    restacked = world.tasks["A-2"].chosen
    assert restacked.commit != before and restacked.stacked_on == (mended,) and restacked.approval
    world.land("A-1")
    world.advance(5)
    assert world.delivery.landings == ["A-1", "A-2"]


def test_blockers_that_conflict_with_each_other_delay_their_dependent_and_do_not_park_it():
    world = delivering()
    add(world, "A-1"), add(world, "A-2"), add(world, "A-3", "A-1", "A-2")
    world.agent_on("A-1").submits(), world.agent_on("A-2").submits()
    agent = world.agent_on("A-3")
    agent.progress = type(agent.progress)()
    agent.saved = None
    agent.end("failed", "they conflict", needs_person=True)
    world.advance(600)
    assert world.phase("A-3") == "queued" and "could not be put together" in world.why("A-3").detail
    world.land("A-1", "A-2")
    world.advance(10)
    assert world.agents("A-3")


def test_a_reviewer_s_objection_starts_a_round_and_its_approval_lands():
    world = delivering(review="claude", approval="checks")
    author = world.agent_on(add(world, "A-1"))
    commit = author.submits("Adds it.")
    reviewer = world.agent_on("A-1")
    assert world.phase("A-1") == "checking" and reviewer.spec.conversation is None
    assert [(each.commit, each.summary) for each in reviewer.spec.to_review] == [(commit, "Adds it.")]

    reviewer.judges(False, "It needs a test.")
    reviewer.finishes_turn()
    again = world.agent_on("A-1")
    assert again.conversation == author.conversation and "It needs a test." in heard(again)
    again.submits()
    world.agent_on("A-1").judges(True)
    world.agent_on("A-1").finishes_turn()
    world.advance(5)

    assert world.phase("A-1") == "landed" and world.tasks["A-1"].usage.total_tokens == 400
    assert [(run.role, run.agent_kind) for run in world.history] == [("author", "codex"), ("reviewer", "claude")] * 2


def test_a_reviewer_with_no_verdict_has_approved_nothing():
    world = delivering(review="claude", approval="checks")
    world.agent_on(add(world, "A-1")).submits()
    world.agent_on("A-1").finishes_run()
    world.agent_on(add(world, "A-2")).submits()
    for _ in range(3):
        world.agent_on("A-2").fails("out of memory")
        world.advance(45)
    for name in ("A-1", "A-2"):
        assert world.phase(name) == "review" and "gave no verdict" in world.status(name).detail
    assert not world.delivery.landings and not world.agents()


def test_a_reviewer_counts_against_the_caps():
    world = delivering(review="claude", settings={"budget": Budget(issue_tokens=100)})
    world.agent_on(add(world, "A-1")).submits()
    world.advance(5)
    assert not world.agents() and "budget.issue_tokens" in world.status("A-1").detail


def test_the_reviewer_picks_one_of_an_ensemble_and_only_that_one_goes_back():
    world = delivering(
        review="codex", settings={"base": samples.profile(ensemble=("claude", "codex"), ensemble_size=2)}
    )
    add(world, "A-1")
    assert [run.agent_kind for run in world.durable.runs.values()] == ["claude", "codex"]
    for agent in world.agents():
        agent.submits()
    reviewer = world.agent_on("A-1")
    assert reviewer.judges(True).is_error, "it must name a slot"
    world.command("say", "A-1", "Keep it short.")
    reviewer.judges(False, "Rename it.", slot=1)
    reviewer.finishes_turn()

    mended = (agent := world.agent_on("A-1")).submits()
    assert agent.spec.slot == 1 and [each.commit for each in world.agent_on("A-1").spec.to_review] == [mended]
    assert world.land("A-1")[0].ok
    world.advance(5)
    assert world.delivery.trees[world.delivery.base] == {mended}


def test_a_split_issue_waits_for_its_parts_in_their_order_on_a_tracker_with_no_links():
    world = delivering()
    parent = world.agent_on(add(world, "A-1", state="In Progress"))
    made = []
    for name in ("A-2", "A-3"):
        parent.calls(m.FileIssue(parent.spec.id, name, f"Title of {name}", is_part=True, after=tuple(made)))
        add(world, name)  # A poll lists it before the call has ended.
        made.append(m.MadeIssue(name, name))
        parent.calls(m.CallEnded(parent.spec.id, name, wrote=False, made=made[-1]))
    parent.calls(m.AwaitParts(parent.spec.id))
    parent.finishes_turn()
    world.advance(30)
    assert [agent.spec.issue.id for agent in world.agents()] == ["A-2"]

    world.agent_on("A-2").submits()
    world.advance(6)
    assert "A-3" in world.why("A-1").detail
    world.agent_on("A-3").submits()
    world.advance(6)
    again = world.agent_on("A-1")
    assert again.conversation == parent.conversation
    assert [change.identifier for change in again.spec.checkout.stack] == ["A-2", "A-3"]


def test_attach_holds_an_issue_only_while_it_is_renewed():
    world = delivering()
    agent = world.agent_on(add(world, "A-1"))
    for _ in range(3):
        world.command("attach", "A-1")
        world.advance(20)
        assert not world.agents() and world.why("A-1").reason == "attached"
    world.advance(20)
    assert world.agent_on("A-1").conversation == agent.conversation


def split_into_one(world, parent, part):
    agent = world.agent_on(parent)
    agent.calls(m.FileIssue(agent.spec.id, part, f"Title of {part}", is_part=True))
    add(world, part)
    agent.calls(m.CallEnded(agent.spec.id, part, wrote=False, made=m.MadeIssue(part, part)))
    agent.calls(m.AwaitParts(agent.spec.id))
    agent.finishes_turn()
    world.advance(6)


def test_a_part_has_its_parent_s_blockers_and_a_parent_with_nothing_to_add_holds_nobody_up():
    world = delivering()
    add(world, "A-1"), add(world, "A-2", "A-1"), add(world, "A-3", "A-2")
    world.agent_on("A-1").submits()
    split_into_one(world, "A-2", "A-4")
    assert [change.identifier for change in world.agent_on("A-4").spec.checkout.stack] == ["A-1"]
    world.agent_on("A-4").submits()
    world.advance(6)
    assert not world.land("A-4")[0].ok

    parent = world.agent_on("A-2")
    parent.files = 0
    parent.submits()
    assert world.tasks["A-2"].chosen.is_empty and world.agents("A-3")
    world.land()
    world.advance(5)
    assert world.delivery.landings == ["A-1", "A-4", "A-2"]
    causes = {name: world.tasks[name].cause for name in ("A-2", "A-4")}
    assert "no commit of its own" in causes["A-2"] and "in commit" in causes["A-4"]


def test_a_question_does_not_outlive_an_approval():
    world = delivering(settings={"base": samples.profile(ensemble_size=2)})
    add(world, "A-1")
    asker, author = world.agents()
    asker.asks("Which?")
    asker.finishes_turn()
    world.delivery.conflicting.add(author.submits())
    world.command("cancel", "A-1")
    world.land("A-1", slot=1)
    world.advance(10)
    assert "app.py" in heard(next(agent for agent in world.agents() if agent.spec.slot == 1))


def test_work_that_has_changed_since_its_submission_lands_only_by_its_commit():
    world = delivering()
    commit = submitted(world, 1)["A-1"]
    world.command("rework", "A-1", "Try another way.")
    world.agent_on("A-1").work = replace(world.tasks["A-1"].slot(0).work, head="newer")
    world.command("cancel", "A-1")
    (refused,) = world.land("A-1")
    assert not refused.ok and "--commit" in refused.message and world.land("A-1", commit=commit)[0].ok


def test_a_drain_does_not_wait_for_the_dependent_of_a_landing_that_is_held():
    world = delivering()
    add(world, "A-1"), add(world, "A-2", "A-1")
    world.agent_on("A-1").submits(), world.agent_on("A-2").submits()
    world.delivery.held.add("A-1")
    world.land()
    world.intend("drain")
    world.advance(10)
    assert world.exit_status == 0 and not world.delivery.landings


def test_a_closed_issue_lands_after_a_blocker_that_landed_since():
    world = delivering()
    add(world, "A-1"), add(world, "A-2", "A-1")
    world.agent_on("A-1").submits(), world.agent_on("A-2").submits()
    world.person_moves("A-2", "Done")
    world.advance(6)
    assert not world.land("A-2")[0].ok
    for name in ("A-1", "A-2"):
        world.land(name)
        world.advance(6)
    assert world.delivery.landings == ["A-1", "A-2"]


def test_a_comment_approves_nothing_once_the_issue_has_been_moved():
    world = delivering()
    submitted(world, 1)
    world.person_comments("A-1", "!land")
    world.set_state("A-1", "Backlog")
    world.advance(20)
    assert not world.delivery.landings and "moved to Backlog" in world.notes[-1]


def test_a_commit_that_a_reviewer_rejected_gets_no_second_reviewer():
    world = delivering(review="claude", approval="checks")
    commit = world.agent_on(add(world, "A-1")).submits()
    world.agent_on("A-1").judges(False, "It is wrong.")
    world.agent_on("A-1").finishes_turn()
    world.agent_on("A-1").submits(commit=commit)
    world.command("retry", "A-1")
    world.advance(20)
    assert world.phase("A-1") == "review" and not world.agents()


def test_a_hand_off_that_the_ledger_lost_does_not_answer_the_next():
    world = delivering()
    agent = world.agent_on(add(world, "A-1"))
    world.command("say", "A-1", "Use tabs.")
    world.disk_full = True
    assert agent.hands_off(summary="Done.").is_error
    world.disk_full = False
    world.start().advance(2)
    agent.finishes_turn()

    agent.submits(commit="late")

    assert world.tasks["A-1"].chosen.commit == "late"


def test_a_hand_off_just_after_a_restart_is_not_answered_by_an_older_check():
    world = delivering()
    agent = world.agent_on(add(world, "A-1"))
    world.command("say", "A-1", "Use tabs.")
    world.disk_full = True
    assert agent.hands_off(summary="Done.").is_error
    agent.state = replace(agent.state, taken=agent.checked.heard)
    world.disk_full, agent.commit = False, "late"
    world.start()
    assert not world.state.sessions

    agent.hands_off(summary="Done.")
    world.advance(3)

    assert not agent.answers[-1].is_error and world.tasks["A-1"].chosen.commit == "late"


def moved_to(world, name, state, kind):
    world.issues[name] = replace(world.issues[name], state=state, state_type=kind)
    world.advance(60)


@pytest.mark.parametrize(("state", "kind", "needed"), [("Released", "completed", ["A-1"]), ("Dropped", "canceled", [])])
def test_a_blocker_that_the_tracker_calls_finished_holds_nothing_back(state, kind, needed):
    world = delivering()
    add(world, "A-1", state="Backlog"), add(world, "A-2", "A-1")
    assert world.why("A-2").reason == "blocked"

    moved_to(world, "A-1", state, kind)

    checkout = world.agent_on("A-2").spec.checkout
    assert [each.issue_id for each in checkout.blockers] == needed and checkout.stack == ()
    world.agent_on("A-2").submits()
    world.land("A-2")
    world.advance(10)
    assert world.delivery.landings == ["A-2"]


@pytest.mark.parametrize("state", ["Review", "In Progress"])
def test_a_state_that_the_workflow_works_in_finishes_no_blocker_whatever_its_type(state):
    world = delivering()
    add(world, "A-1", state=state, state_type="completed", assigned_to_worker=False), add(world, "A-2", "A-1")
    world.advance(60)
    assert world.why("A-2").reason == "blocked"


def test_submitted_work_in_a_completed_kind_of_state_is_stacked_on_and_lands_first():
    world = delivering()
    add(world, "A-1"), add(world, "A-2", "A-1"), add(world, "A-3", "A-1", state="Backlog")
    first = world.agent_on("A-1").submits()
    moved_to(world, "A-1", "Review", "completed")
    assert [change.commit for change in world.agent_on("A-2").spec.checkout.stack] == [first]
    world.agent_on("A-2").submits()

    moved_to(world, "A-1", "Resolved", "completed")
    world.person_moves("A-3", "Todo")
    world.advance(60)

    assert world.phase("A-1") == "review" and not world.land("A-2")[0].ok
    assert world.why("A-3").reason == "blocked" and "add Resolved to tracker.terminal_states" in world.why("A-3").fix
    world.land("A-1", "A-2")
    world.advance(20)
    assert world.delivery.landings == ["A-1", "A-2"] and world.agents("A-3")


@pytest.mark.parametrize("restarts", [False, True])
def test_an_issue_does_not_move_while_its_submission_cannot_be_recorded(restarts):
    world = delivering(approval="checks")
    agent = world.agent_on(add(world, "A-1"))
    world.disk_full = True
    agent.submits()
    world.advance(300)
    assert world.issues["A-1"].state == "Todo"

    world.disk_full = False
    if restarts:
        world.start().advance(5)
        world.agent_on("A-1").submits()
    world.advance(30)
    assert world.phase("A-1") == "landed"


@pytest.mark.parametrize(("kinds", "withheld"), [(["codex"], ("JIRA",)), (["codex", "other"], ("GH", "JIRA"))])
def test_the_queues_check_gets_the_credentials_that_all_agents_of_its_batch_get(kinds, withheld):
    world = delivering()
    base = world.workflow.base
    agents = {
        "codex": replace(base.agents["codex"], pass_env=("GH",)),
        "other": replace(base.agents["codex"], kind="other"),
    }
    world.reload(replace(world.workflow, digest="2", base=replace(base, agents=agents), credential_env=("GH", "JIRA")))
    for kind in kinds:
        world.agent_on(add(world, f"A-{kind}", labels=(f"lorenz:{kind}",))).submits()
    world.advance(2)
    world.land()
    world.advance(5)
    assert [job.withheld for job in world.job_specs if isinstance(job, CheckSpec)] == [withheld]
