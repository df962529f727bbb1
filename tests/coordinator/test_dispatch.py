"""Stories of dispatch, retries and reconciliation, on a virtual clock."""

import pytest
from msgspec.structs import replace

from lorenz.coordinator.events import WorkflowRejected
from lorenz.coordinator.records.durable import DurableState
from lorenz.coordinator.step import step
from lorenz.model.daemon import Options
from lorenz.model.issue import Blocker
from lorenz.model.messages import Authorize, Fetch, Refresh
from lorenz.model.runs import Worker
from lorenz.model.settings import Hooks, TrackerSettings, WorkerSettings, WorkspaceSettings
from lorenz.model.workers import Demand, Placement, PoolChanged, WorkerStatus
from tests.support import samples
from tests.support.samples import profile, workflow
from tests.support.world import World


@pytest.fixture
def world():
    return World().start()


def test_a_step_leaves_the_state_that_it_was_given_untouched(world):
    agent = world.agent_on(world.add_issue("A-1"))
    before = repr(world.state)
    after, _ = step(world.state, Authorize(agent.token, "call"), world.now)
    assert repr(world.state) == before != repr(after)


def test_failures_back_off_and_a_restart_forgives_none(world):
    issue = world.add_issue("A-1")
    for attempt, seconds in ((1, 10), (2, 20), (3, 40)):
        world.agent_on(issue).fails("out of memory")
        world.start()
        world.advance(seconds - 1)
        assert world.why(issue).reason == "retry_not_due"
        assert "out of memory" in world.why(issue).detail
        world.advance(1)
        assert world.agent_on(issue).spec.attempt == attempt


def test_a_run_that_leaves_its_issue_active_is_continued_after_a_second(world):
    world.agent_on(world.add_issue("A-1")).finishes_run()
    assert [retry.attempt for retry in world.snapshot().retrying] == [1]
    world.advance(1)
    assert (world.agent_on("A-1").spec.attempt, world.agent_on("A-1").spec.conversation) == (1, None)


def test_waiting_for_a_slot_is_no_failure():
    world = World(workflow(max_concurrent_agents=1)).start()
    world.agent_on(world.add_issue("A-1")).fails("boom")
    world.add_issue("A-2")
    world.advance(300)
    assert [(each.issue.id, each.reason) for each in world.snapshot().waiting] == [("A-1", "global_concurrency_cap")]
    world.person_moves("A-2", "Done")
    assert world.agent_on("A-1").spec.attempt == 1


def test_a_full_pool_is_named_as_the_reason():
    world = World(workflow(worker=WorkerSettings(max_workers=1))).start()
    world.add_issue("A-1"), world.add_issue("A-2")
    world.advance(20)
    assert world.why("A-2").reason == "worker_host_capacity"
    world.person_moves("A-1", "Done")
    assert world.agent_on("A-2").spec.id == "run-2"


def test_an_ensemble_starts_together_retries_apart_and_is_removed_once(world):
    issue = world.add_issue("A-1", labels=("ensemble:3",))
    assert [agent.spec.location.workspace for agent in world.agents()] == [
        f"/workspaces/A-1/{slot}" for slot in range(3)
    ]
    world.agents()[1].fails("boom")
    world.advance(10)
    assert sorted((agent.spec.slot, agent.spec.attempt) for agent in world.agents()) == [(0, 0), (1, 1), (2, 0)]
    world.agents()[0].moves_issue("Done")
    world.advance(5)
    assert world.jobs_done == []
    world.agent_on(issue).finishes_turn()
    world.advance(5)
    assert world.outcomes(issue) == ["failed", "canceled", "canceled", "success"]
    assert world.jobs_done == [("removal", "/workspaces/A-1")]


@pytest.mark.parametrize(
    ("change", "word"),
    [
        ({"state": "Review"}, "inactive"),
        ({"assigned_to_worker": False}, "unrouted"),
        ({"labels": ("lorenz:",)}, "unrouted"),
        ({"blockers": (Blocker(identifier="A-9", state="Todo"),)}, "blocked"),
        (None, "missing"),
    ],
)
def test_an_issue_that_is_no_longer_ours_stops_and_keeps_its_workspace(world, change, word):
    issue = world.issues.pop(world.add_issue("A-1"))
    if change:
        world.issues["A-1"] = replace(issue, **change)
    world.advance(30)
    assert (world.outcomes("A-1"), world.logged("run_reconciled")) == (["canceled"], [f"A-1 {word}"])
    assert world.workspaces == {"A-1"}
    assert not world.snapshot().retrying


def test_a_crowd_of_blockers_is_counted(world):
    world.add_issue("A-1", blockers=tuple(Blocker(identifier=f"B-{number}", state="Todo") for number in range(500)))
    world.advance(30)
    (waiting,) = world.snapshot().waiting
    assert waiting.detail.endswith("B-8 (Todo), B-9 (Todo) and 490 more")


def test_a_move_after_the_agents_own_write_was_seen_is_a_persons(world):
    agent = world.agent_on(world.add_issue("A-1"))
    agent.moves_issue("In Progress")
    world.person_moves("A-1", "Done")
    assert world.outcomes("A-1") == ["canceled"]


@pytest.mark.parametrize("fault", ["tracker_error", "unreadable"])
def test_a_tracker_that_cannot_be_read_stops_no_run_and_only_delays_the_next_turn(world, fault):
    agent = world.agent_on(world.add_issue("A-1"))
    setattr(world, fault, "503" if fault == "tracker_error" else {"A-1": "503"})
    world.advance(120)
    agent.finishes_turn()
    world.advance(600)
    assert agent.progress.turns_started == 1
    assert "the tracker cannot be read" in world.why("A-1").detail
    world.tracker_error, world.unreadable = None, {}
    world.advance(5)
    assert (agent.progress.turns_started, world.history) == (2, [])


def test_a_bad_card_is_named_once(world):
    world.unreadable = {"A-7": "A-7 has no status"}
    world.advance(60)
    assert world.logged("issue_malformed") == ["A-7 has no status"]
    assert [each.reason for each in world.snapshot().waiting] == ["malformed"]


def test_an_issue_is_read_again_just_before_it_starts(world):
    fetch = world.fetch

    def close_it_after_the_poll(request):
        answer = fetch(request)
        if request.ids is None:
            world.set_state("A-1", "Done")
        return answer

    world.fetch = close_it_after_the_poll
    world.add_issue("A-1")
    assert not world.sessions
    assert world.logged("dispatch_skipped")[0].startswith("A-1 stale_before_dispatch")


def test_sixty_running_issues_take_one_lookup_a_poll():
    world = World(workflow(max_concurrent_agents=60, worker=WorkerSettings(max_workers=60))).start()
    for number in range(60):
        world.add_issue(f"A-{number}")
    world.fetches.clear()
    world.advance(5)
    assert [len(fetch.ids or ()) for fetch in world.fetches] == [0, 60]
    assert len(world.agents()) == 60


def test_a_live_run_is_judged_by_the_workflow_that_it_started_with(world):
    world.add_issue("A-1")
    world.reload(workflow(tracker=TrackerSettings(provider="local", active_states=("Ready",))))
    world.add_issue("A-2", "Ready"), world.add_issue("A-3")
    world.start()
    world.advance(30)
    assert [agent.spec.issue.id for agent in world.agents()] == ["A-1", "A-2"]


def test_a_failed_reload_is_repeated_at_each_poll_and_dispatch_goes_on(world):
    world.step("coordinator", WorkflowRejected("workflow_parse_error: line 3"))
    world.advance(11)
    assert len(world.logged("workflow_reload_failed")) == 3
    assert world.agent_on(world.add_issue("A-1"))


def test_a_killed_session_keeps_its_usage_runs_after_run_and_hands_on_its_conversation():
    world = World(workflow(hooks=Hooks(scripts={"after_run": "true"}))).start()
    agent = world.agent_on(world.add_issue("A-1"))
    agent.finishes_turn(tokens=700)
    agent.is_killed()
    world.advance(10)
    (run,) = world.history
    assert (run.ending.outcome, run.progress.usage.total_tokens, run.usage_partial) == ("failed", 700, True)
    assert world.jobs_done == [("after_run", "/workspaces/A-1")]
    assert world.agent_on("A-1").spec.conversation == "s-run-1"


def test_a_session_that_a_new_ledger_does_not_know_must_end_before_its_issue_starts_again(world):
    stranger = world.agent_on(world.add_issue("A-1"))
    stranger.deaf, world.durable = True, DurableState()
    world.start()
    world.advance(30)
    assert (world.agents(), world.why("A-1").reason) == ([stranger], "workspace_busy")
    stranger.deaf = False
    world.advance(2)
    assert world.agent_on("A-1").spec.id == "run-2"


@pytest.mark.parametrize("jump", [-86_400_000, 86_400_000])
def test_a_clock_jump_holds_up_no_retry_and_stops_no_run(world, jump):
    steady = world.agent_on(world.add_issue("A-1"))
    world.agent_on(world.add_issue("A-2")).fails("boom")
    world.clock_error = jump
    world.advance(10)
    assert world.agent_on("A-1") is steady
    assert world.agent_on("A-2").spec.attempt == 1


def test_the_start_removes_only_finished_issues_workspaces():
    world = World()
    world.add_issue("A-1", "Done"), world.add_issue("A-2", "Review")
    world.workspaces = {"A-1", "A-2", "notes"}
    world.start().advance(2)
    assert (world.workspaces, world.logged("startup_workspace_cleanup")) == ({"A-2", "notes"}, ["terminal=1"])


def test_without_isolation_every_run_works_in_the_root_and_nothing_is_removed():
    world = World(workflow(workspace=WorkspaceSettings(root="/repo", isolation="none"))).start()
    assert world.agent_on(world.add_issue("A-1")).spec.location.workspace == "/repo"
    world.person_moves("A-1", "Done")
    world.advance(5)
    assert world.jobs_done == []


def test_once_polls_once_and_waits_for_what_it_started():
    world = World(workflow(max_concurrent_agents=1, base=profile()), Options(once=True))
    world.add_issue("A-1"), world.add_issue("A-2")
    world.start().advance(60)
    world.step("web", Refresh())
    assert world.exit_status is None
    world.agent_on("A-1").fails("boom")
    world.advance(60)
    assert (world.exit_status, len(world.sessions)) == (0, 1)
    assert sum(fetch.ids is None for fetch in world.fetches) == 1


def test_once_fails_if_its_poll_does():
    world = World(options=Options(once=True))
    world.tracker_error = "503"
    assert world.start().exit_status == 1


def test_draining_starts_nothing_and_ends_after_the_last_cleanup(world):
    agent = world.agent_on(world.add_issue("A-1"))
    world.intend("drain")
    assert world.why(world.add_issue("A-2")).reason == "stopping"
    agent.moves_issue("Done")
    agent.finishes_turn()
    assert world.exit_status is None
    world.advance(2)
    assert (world.exit_status, world.workspaces, len(world.sessions)) == (0, set(), 1)


def test_cancel_pause_and_messages_outlast_a_restart(world):
    world.add_issue("A-1")
    world.command("cancel", "A-1"), world.command("pause")
    world.command("say", "A-1", "use v2", id="same"), world.command("say", "A-1", "use v2", id="same")
    world.start().advance(60)
    assert (world.why("A-1").reason, world.why(world.add_issue("A-2")).reason) == ("parked", "paused")
    world.command("resume")
    world.person_moves("A-1", "In Progress")
    assert [message.text for message in world.agent_on("A-1").heard] == ["use v2"]


def test_a_message_that_a_run_never_heard_goes_with_the_next(world):
    agent = world.agent_on(world.add_issue("A-1"))
    world.command("say", "A-1", "use v2")
    agent.fails("boom")
    world.command("retry", "A-1")
    assert [message.text for message in world.agent_on("A-1").heard] == ["use v2"]
    world.agent_on("A-1").finishes_turn()
    world.agent_on("A-1").fails("boom")
    world.command("retry", "A-1")
    assert world.agent_on("A-1").heard == []


def test_a_card_that_is_away_for_a_moment_stops_nothing(world):
    agent = world.agent_on(world.add_issue("A-1"))
    issue = world.issues.pop("A-1")
    for _ in range(3):
        world.step("web", Refresh())
        world.advance(0.5)
    world.issues["A-1"] = issue
    world.advance(30)
    assert world.agents() == [agent]


def test_a_tracker_call_that_hangs_becomes_an_error_and_holds_up_no_other_tracker(world):
    serve = world.serve
    world.serve = lambda to, message: (
        None if isinstance(message, Fetch) and message.tracker.provider == "local" else serve(to, message)
    )
    world.add_issue("A-1")
    world.advance(610)
    assert "gave no answer in 600 s" in world.snapshot().poll.last_error
    world.reload(workflow(tracker=TrackerSettings(provider="another")))
    assert world.agent_on("A-1")


def test_a_workspace_whose_issue_is_finished_after_its_review_goes_soon_after(world):
    world.add_issue("A-1")
    world.person_moves("A-1", "Review"), world.person_moves("A-1", "Done")
    world.advance(32)
    assert world.workspaces == set()


def test_why_says_that_a_worker_is_being_started_and_later_that_it_is_offline(world):
    pod, serve = Worker("pod-1", "pod-1", "agent"), world.serve

    def pool_answers(state, grants):
        def answer(to, message):
            if not isinstance(message, Demand):
                return serve(to, message)
            granted = {want.slot_key: pod for want in message.wanted if grants}
            workers = (WorkerStatus(pod, state, 0, 1, "the image is being pulled"),)
            return world.post(to, "coordinator", Placement(id=message.id, granted=granted, workers=workers))

        world.serve = answer
        world.step("pool", PoolChanged())
        world.settle()

    pool_answers("starting", grants=False)
    assert world.why(world.add_issue("A-1")).detail == "it waits for a worker: the image is being pulled"
    pool_answers("busy", grants=True)
    pool_answers("offline", grants=False)
    assert "is on pod-1, which is offline" in world.why("A-1").detail


def test_a_finished_issue_is_neither_parked_nor_written_to(world):
    world.add_issue("A-1", "Done")
    assert not world.command("cancel", "A-1").ok and not world.command("say", "A-1", "hello").ok
    assert world.tasks == {}


def test_a_crowd_is_forked_a_few_at_a_time_and_then_reports_less_often():
    world = World(workflow(max_concurrent_agents=100, worker=WorkerSettings(max_workers=100)))
    for number in range(100):
        world.add_issue(f"A-{number}")
    unheard = []
    world.after_step = lambda _, state: unheard.append(sum(key not in state.sessions for key in state.launches))
    world.start().advance(1)
    assert (len(world.agents()), max(unheard), world.agents()[0].orders.report_seconds) == (100, 16, 3)


@pytest.mark.parametrize(("label", "outcomes"), [("bug", []), ("lorenz:other", ["success"])])
def test_a_new_label_ends_a_run_after_its_turn_only_if_it_names_another_agent(label, outcomes):
    base = samples.profile()
    agents = base.agents | {"other": replace(base.agents[base.kind], kind="other")}
    world = World(samples.workflow(base=replace(base, agents=agents))).start()
    agent = world.agent_on(world.add_issue("A-1"))
    world.issues["A-1"] = replace(world.issues["A-1"], labels=(label,))
    world.step("web", Authorize(agent.token))  # Or its run would fail, for never having reached the tools.
    agent.finishes_turn()
    assert (world.outcomes("A-1"), agent.progress.turns_started) == (outcomes, 1 if outcomes else 2)
