"""Stories of a task: hand-offs, review, messages, and what becomes of its workspace."""

import pytest
from msgspec.structs import replace

from lorenz.coordinator.draft import Draft
from lorenz.coordinator.tasks import phases
from lorenz.coordinator.views.snapshot import dry_run_plan
from lorenz.model.daemon import Options
from lorenz.model.issue import Blocker
from lorenz.model.jobs import RemovalSpec, WrapUpSpec
from lorenz.model.messages import COORDINATOR, Checked, Handoff
from lorenz.model.settings import Hooks, WorkerSettings, WorkspaceSettings
from lorenz.model.task_status import status_of
from lorenz.model.workspaces import FinishedBlocker
from tests.support.samples import workflow
from tests.support.world import Faults, World


@pytest.fixture
def world():
    workspace = WorkspaceSettings(root="/workspaces", repo="/repo")
    return World(workflow(workspace=workspace, hooks=Hooks(scripts={"verify": "true", "after_run": "true"}))).start()


def hand_back(agent, state="Review"):
    answer = agent.hands_off(state)
    assert not answer.is_error, answer
    agent.finishes_turn()


def texts(agent):
    return [message.text for message in agent.heard]


def test_work_that_is_handed_back_waits_for_a_person_on_its_branch_also_after_a_restart(world):
    agent = world.agent_on(world.add_issue("A-1"))
    assert world.phase("A-1") == "working"
    hand_back(agent)
    why = world.start().why("A-1")
    assert (why.phase, why.detail) == (
        "review",
        "it waits for a person in Review: the work is on the branch b-0 in /repo",
    )
    (status,) = world.snapshot().tasks
    submission = status.slots[0].submission
    assert (status.needs_you, submission.commit, submission.verified) == (True, agent.checked.commit, True)


def test_a_forbidden_transition_is_refused(world):
    world.add_issue("A-1")
    with pytest.raises(phases.ForbiddenTransition, match="working -> landed"):
        phases.enter(Draft(world.state, world.now), "A-1", "landed", "it says so")


def test_a_send_back_goes_on_in_the_same_conversation_with_the_comments_of_the_review(world):
    hand_back(world.agent_on(world.add_issue("A-1", issue_event_cursor="0")))
    world.person_comments("A-1", "rename it")
    world.start()
    world.person_moves("A-1", "Todo")
    again = world.agent_on("A-1")
    assert (again.conversation, again.spec.sent_back, again.spec.attempt) == ("s-run-1", True, 0)
    assert texts(again) == ["rename it"]


def test_a_send_back_to_another_agent_starts_a_new_conversation(world):
    hand_back(world.agent_on(world.add_issue("A-1")))
    world.issues["A-1"] = replace(world.issues["A-1"], labels=("lorenz:claude",))
    world.person_moves("A-1", "Todo")
    assert world.agent_on("A-1").spec.conversation is None


def test_stopping_the_daemon_keeps_the_conversation(world):
    world.add_issue("A-1")
    world.intend("stop")
    world.intent = "run"
    assert world.start().agent_on("A-1").conversation == "s-run-1"


def test_finishing_reviewed_work_closes_the_task_and_reopening_it_starts_afresh(world):
    hand_back(world.agent_on(world.add_issue("A-1")))
    world.person_moves("A-1", "Done")
    world.advance(3)
    assert (world.phase("A-1"), world.workspaces, world.state.durable.tasks) == ("closed", set(), {})
    assert world.tasks["A-1"].slot(0).work.branch == "b-0"
    world.person_moves("A-1", "Todo")
    assert (world.agent_on("A-1").spec.conversation, world.agent_on("A-1").spec.owner.generation) == (None, 0)


def test_work_that_a_person_shelves_no_longer_needs_them(world):
    hand_back(world.agent_on(world.add_issue("A-1")))
    world.person_moves("A-1", "Backlog")
    world.advance(1)
    assert world.phase("A-1") == "queued"


def test_an_ensemble_moves_when_its_last_slot_has_handed_off(world):
    world.add_issue("A-1", labels=("ensemble:3",))
    first, second, third = world.agents()
    hand_back(first)
    hand_back(second)
    world.start().advance(60)
    assert (world.issues["A-1"].state, world.agents()) == ("Todo", [third])
    hand_back(third)
    assert (world.issues["A-1"].state, world.phase("A-1"), world.outcomes("A-1")) == (
        "Review",
        "review",
        ["success"] * 3,
    )
    assert "the branches b-0, b-1, b-2" in world.why("A-1").detail


def test_an_ensemble_that_is_sent_back_to_one_agent_goes_on_in_that_slots_workspace(world):
    for agent in world.agents(world.add_issue("A-1", labels=("ensemble:2",))):
        hand_back(agent)
    world.advance(1)
    world.add_issue("A-1", labels=())
    world.advance(6)
    assert world.agent_on("A-1").spec.location.workspace == "/workspaces/A-1/0"


def test_an_ensemble_is_not_finished_while_one_slot_wants_a_review(world):
    world.add_issue("A-1", labels=("ensemble:2",))
    first, second = world.agents()
    hand_back(first, "Review")
    hand_back(second, "Done")
    assert world.issues["A-1"].state == "Review"


def test_a_move_that_lorenz_cannot_make_parks_the_task_and_a_retry_makes_it(world):
    world.add_issue("A-1", labels=("ensemble:2",))
    world.move_error = "the token has expired"
    for agent, state in zip(world.agents(), ("Review", "Done"), strict=True):
        hand_back(agent, state)
    assert (world.phase("A-1"), "the token has expired" in world.why("A-1").detail) == ("parked", True)
    world.move_error = None
    world.command("retry", "A-1")
    assert (world.phase("A-1"), len(world.sessions)) == ("review", 2)


def test_a_move_that_the_tracker_refuses_is_the_tools_error_and_the_run_goes_on(world):
    agent = world.agent_on(world.add_issue("A-1"))
    world.move_error = "no such state"
    assert agent.hands_off("Reveiw").is_error
    agent.finishes_turn()
    assert (agent.progress.turns_started, world.tasks["A-1"].slot(0).finished) == (2, False)


def test_an_agent_may_correct_its_own_move_but_not_a_persons(world):
    agent = world.agent_on(world.add_issue("A-1"))
    assert not agent.hands_off("Done").is_error and not agent.hands_off("Review").is_error
    world.person_moves("A-1", "Backlog")
    assert agent.hands_off("Done").is_error and world.issues["A-1"].state == "Backlog"


def test_a_message_comes_before_the_hand_off_and_only_once(world):
    agent = world.agent_on(world.add_issue("A-1"))
    world.command("say", "A-1", "keep the fixtures")
    assert "keep the fixtures" in agent.hands_off().payload["error"]["message"]
    assert world.issues["A-1"].state == "Todo"
    hand_back(agent)
    world.person_moves("A-1", "Todo")
    assert texts(world.agent_on("A-1")) == []


def test_a_comment_that_no_poll_has_seen_still_comes_before_the_move(world):
    agent = world.agent_on(world.add_issue("A-1", issue_event_cursor="0"))
    world.person_comments("A-1", "wait, one more thing")
    assert "one more thing" in agent.hands_off().payload["error"]["message"]


@pytest.mark.parametrize("end", ["fails", "is cancelled"])
def test_a_message_outlasts_a_run_that_took_it_into_no_finished_turn(world, end):
    world.add_issue("A-1", "Backlog")
    world.command("say", "A-1", "use tabs")
    world.person_moves("A-1", "Todo")
    assert texts(world.agent_on("A-1")) == ["use tabs"]
    world.agent_on("A-1").fails("overloaded") if end == "fails" else world.command("cancel", "A-1")
    world.command("retry", "A-1")
    assert texts(world.agent_on("A-1")) == ["use tabs"]


@pytest.mark.parametrize(("forgetting", "expected"), [(0, []), (1, ["use tabs"])])
def test_a_message_in_a_killed_run_is_repeated_only_if_its_conversation_is_lost(world, forgetting, expected):
    agent = world.agent_on(world.add_issue("A-1"))
    world.command("say", "A-1", "use tabs")
    agent.finishes_turn()
    world.faults.forgetting = forgetting
    agent.is_killed()
    world.advance(11)
    assert texts(world.agent_on("A-1")) == expected


def test_a_message_reaches_a_slot_that_has_handed_off_and_one_that_has_not_started():
    world = World(workflow(max_concurrent_agents=1)).start()
    hand_back(world.agent_on(world.add_issue("A-1", labels=("ensemble:3",))))
    world.command("say", "A-1", "use tabs")
    world.agent_on("A-1").finishes_turn()
    while world.agents():
        hand_back(world.agent_on("A-1"))
    assert [(each.spec.slot, texts(each)) for each in world.sessions[1:]] == [(n, ["use tabs"]) for n in (1, 0, 2)]
    assert (world.phase("A-1"), world.tasks["A-1"].messages) == ("review", ())


@pytest.mark.parametrize("old_state", ["Review", "Done", "parked", "working"])
def test_another_card_under_a_number_that_was_gone_is_a_new_issue(world, old_state):
    agent = world.agent_on(world.add_issue("A-1", description="old", created_at="1"))
    if old_state == "parked":
        world.command("cancel", "A-1")
    elif old_state != "working":
        hand_back(agent, old_state)
    world.command("say", "A-1", "drop the old table")
    old = world.issues.pop("A-1")
    world.advance(0.5 if old_state == "working" else 55)
    world.command("resume")  # It polls.
    world.issues["A-1"] = replace(old, title="Another job", description="new", created_at="2", state="Todo")
    world.advance(15)
    new = world.agent_on("A-1")
    assert (new.spec.owner.generation, new.spec.conversation, new.spec.sent_back, new.heard) == (1, None, False, [])
    assert [job.owner.generation for job in world.job_specs if isinstance(job, RemovalSpec)] == [0]


@pytest.mark.parametrize("old_state", ["Review", "Done"])
@pytest.mark.parametrize("is_replaced", [True, False])
@pytest.mark.parametrize("seed", range(20))
def test_once_starts_a_card_that_is_active_again_in_whatever_order_its_reads_come(world, old_state, is_replaced, seed):
    hand_back(world.agent_on(world.add_issue("A-1", description="old", created_at="1")), old_state)
    world.advance(10)
    if is_replaced:
        world.issues["A-1"] = replace(world.issues["A-1"], title="Another job", description="new", created_at="2")
    world.set_state("A-1", "Todo")
    world.options, world.faults = Options(once=True), Faults(delay=0.3)
    world.last_to[COORDINATOR] = 0  # Job lists come in order, as they do over ZeroMQ.
    world.random.seed(seed)
    world.start().advance(60)
    assert (world.exit_status, world.agent_on("A-1").spec.owner.generation) == (None, int(is_replaced))


def test_the_same_card_that_comes_back_much_later_goes_on_where_it_was(world):
    hand_back(world.agent_on(world.add_issue("A-1", created_at="1")))
    card = world.issues.pop("A-1")
    world.advance(100)
    world.elapsed += 3 * 86_400_000
    world.advance(600)
    assert (world.phase("A-1"), world.workspaces) == ("closed", {"A-1"})
    world.issues["A-1"] = replace(card, created_at="2", state="Todo")
    world.advance(6)
    assert world.agent_on("A-1").conversation == "s-run-1"


def test_work_in_review_that_was_gone_for_an_hour_needs_a_person_again(world):
    hand_back(world.agent_on(world.add_issue("A-1")))
    world.advance(1)
    card = world.issues.pop("A-1")
    world.advance(3600)
    assert not status_of(world.tasks["A-1"]).needs_you
    world.issues["A-1"] = card
    world.advance(100)
    assert status_of(world.tasks["A-1"]).needs_you and world.phase("A-1") == "review"


def test_a_cancelled_issue_that_was_gone_for_a_while_stays_parked(world):
    world.command("cancel", world.add_issue("A-1"))
    world.advance(3)
    card, cause = world.issues.pop("A-1"), world.tasks["A-1"].cause
    world.advance(90)
    assert world.phase("A-1") == "closed"
    world.issues["A-1"] = card
    world.advance(20)
    assert (world.phase("A-1"), world.tasks["A-1"].cause, world.agents()) == ("parked", cause, [])


@pytest.mark.parametrize(("title", "generation"), [("Translate our manual", 1), ("Fix the login form's bug", 0)])
def test_a_card_that_changes_unseen_is_a_new_issue_unless_it_was_reworded(world, title, generation):
    card = {"title": "Fix the login bug", "description": "Old text", "created_at": "1"}
    hand_back(world.agent_on(world.add_issue("A-1", **card)))
    world.advance(1)
    world.add_issue("A-1", title=title, description="New text", created_at="2")
    world.advance(10)
    spec = world.agent_on("A-1").spec
    assert (spec.owner.generation, spec.conversation is None) == (generation, bool(generation))


def test_a_move_that_is_noticed_between_turns_puts_nothing_on_the_reviewed_branch(world):
    hand_back(world.agent_on(world.add_issue("A-1")))
    world.advance(1)
    reviewed = world.tasks["A-1"].slot(0).submission
    world.person_moves("A-1", "Todo")
    world.advance(2)
    agent = world.agent_on("A-1")
    world.set_state("A-1", "Backlog")
    agent.finishes_turn()
    world.advance(3)
    assert not agent.stop.hands_back
    assert (world.phase("A-1"), world.tasks["A-1"].slot(0).submission) == ("queued", reviewed)


def test_a_run_that_follows_a_failed_move_is_not_told_of_a_send_back(world):
    agent = world.agent_on(world.add_issue("A-1"))
    world.move_error = "503"
    agent.hands_off()
    agent.is_killed()
    world.advance(30)
    assert not world.agent_on("A-1").spec.sent_back


def test_a_message_during_a_check_that_outlasts_its_call_comes_once(world):
    agent = world.agent_on(world.add_issue("A-1"))
    agent.checks_by_itself = False
    agent.hands_off()
    world.advance(50)
    world.command("say", "A-1", "USE TABS")
    waiting = world.tasks["A-1"].messages[0]
    agent.tell(Checked(1, waiting.text, "messages", heard=waiting.number))
    world.advance(10)
    agent.fails("overloaded")
    world.advance(30)
    assert sum("USE TABS" in message.text for message in world.agent_on("A-1").heard) == 1


def test_a_message_in_a_refusal_that_the_agent_never_got_comes_once(world):
    agent = world.agent_on(world.add_issue("A-1"))
    world.command("say", "A-1", "USE TABS")
    world.step("web", Handoff(agent.spec.id, "call", "local_update_status", {"status": "Review"}, "Review"))
    world.settle()
    agent.fails("overloaded")
    world.advance(30)
    assert " ".join(texts(world.agent_on("A-1"))).count("USE TABS") == 1


def test_a_message_outlasts_a_last_turn_that_is_cut_short(world):
    agent = world.agent_on(world.add_issue("A-1"))
    agent.hands_off()
    world.command("say", "A-1", "use tabs")
    assert "use tabs" in agent.hands_off().payload["error"]["message"]
    world.command("cancel", "A-1")
    world.faults.forgetting = 1
    world.person_moves("A-1", "Todo")
    assert texts(world.agent_on("A-1")) == ["use tabs"]


def test_a_dependent_starts_with_its_finished_blockers_work_once_that_is_home_and_never_a_cancelled_ones(world):
    blocker = world.agent_on(world.add_issue("A-1"))
    blocker.hands_off("Done")
    world.add_issue("A-2", blockers=(Blocker("A-1", "A-1", "Done"), Blocker("A-0", "A-0", "Cancelled")))
    assert world.why("A-2").detail == "the work of A-1 has not come home yet"
    blocker.finishes_turn()
    assert world.agent_on("A-2").spec.checkout.blockers == (FinishedBlocker("A-1", "A-1"),)


def test_a_run_that_is_killed_after_its_hand_off_is_wrapped_up_before_the_review(world):
    agent = world.agent_on(world.add_issue("A-1"))
    agent.hands_off()
    agent.is_killed()
    assert world.phase("A-1") == "working"
    world.advance(1)
    (job,) = [job for job in world.job_specs if isinstance(job, WrapUpSpec)]
    assert (job.submitted, job.after_run, world.phase("A-1")) == (agent.checked.commit, True, "review")


def test_jobs_whose_host_is_away_are_tried_again_in_order(world):
    agent = world.agent_on(world.add_issue("A-1"))
    agent.hands_off("Done")
    world.unreachable = True
    agent.is_killed()
    world.start().advance(100)
    assert (world.jobs_done, world.workspaces, world.logged("workspace_cleanup_failed")) == ([], {"A-1"}, [])
    world.unreachable = False
    world.advance(100)
    assert world.jobs_done == [("after_run", "/workspaces/A-1"), ("removal", "/workspaces/A-1")]


def test_the_leftovers_of_a_worker_that_was_destroyed_are_saved_from_the_home_repository():
    cloud = WorkerSettings(driver="cloud", disposable=True, pool={"warm": 0, "idle_reap_ms": 1000})
    world = World(workflow(workspace=WorkspaceSettings(root="/workspaces", repo="/repo"), worker=cloud)).start()
    world.add_issue("A-1")
    world.advance(10)
    hand_back(world.agent_on("A-1"))
    world.advance(60)
    assert not world.pool.machines
    world.person_moves("A-1", "Done")
    world.advance(2)
    assert [(job.worker.host, job.checkout.identifier) for job in world.job_specs] == [("", "A-1")]


def test_a_stop_waits_for_a_killed_runs_work_to_come_home(world):
    agent = world.agent_on(world.add_issue("A-1"))
    agent.deaf = True
    world.intend("stop")
    agent.is_killed()
    assert world.exit_status is None
    world.advance(2)
    assert (world.exit_status, world.jobs_done) == (0, [("after_run", "/workspaces/A-1")])


def test_a_fault_that_no_retry_can_mend_parks_at_once(world):
    world.agent_on(world.add_issue("A-1")).end("failed", "A-0's work conflicts with main", needs_person=True)
    world.advance(600)
    assert (world.why("A-1").detail, len(world.sessions)) == ("A-0's work conflicts with main", 1)


def test_work_in_review_costs_the_tracker_one_read_in_ten_polls(world):
    hand_back(world.agent_on(world.add_issue("A-1")))
    world.advance(1)
    world.fetches.clear()
    world.advance(100)
    assert [sum((fetch.ids is None) == is_poll for fetch in world.fetches) for is_poll in (True, False)] == [20, 2]


def test_a_route_label_that_names_no_agent_is_reported(world):
    world.agent_on(world.add_issue("A-1", labels=("lorenz:cluade",)))
    world.agent_on(world.add_issue("A-2", labels=("lorenz:claude", "lorenz:api")))
    remark = 'its label "Lorenz:cluade" names none of the agents (codex, claude), so it gets the usual one'
    assert world.logged("agent_route_unknown") == [f"A-1 {remark}"]
    assert remark in world.why("A-1").detail and remark in world.status("A-1").detail

    dry = World(options=Options(dry_run=True))
    dry.add_issue("A-1", labels=("lorenz:cluade",))
    assert dry_run_plan(dry.start().state, dry.now)[1] == f"  A-1: would start 1 x codex; {remark}"
