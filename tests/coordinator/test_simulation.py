import pytest
from msgspec.structs import replace

from lorenz.coordinator.delivery import landed, queue, readiness, rounds, stacks
from lorenz.coordinator.dispatch import gates
from lorenz.coordinator.forge import verdicts
from lorenz.coordinator.runs import endings, watching
from lorenz.coordinator.tasks import messages, phases
from lorenz.model.messages import EndedJob
from lorenz.model.runs import Progress
from tests.support.landing_simulation import LandingStorm
from tests.support.pull_simulation import PullStorm
from tests.support.simulation import simulate

SEEDS = [*range(40), 154, 841, 1532]  # The last three each reach a rare order of events.
# In 123, 133 and 182 an ensemble shrinks in the middle of a round. In 360 a full disk loses the record of a hand-off.
LANDING_SEEDS = [*range(30), 123, 133, 182, 360]


@pytest.mark.parametrize("seed", [*SEEDS[:8], *(pytest.param(seed, marks=pytest.mark.slow) for seed in SEEDS[8:])])
def test_the_invariants_hold_through_a_storm(seed):
    simulate(seed)


@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(seed, marks=pytest.mark.slow) for seed in LANDING_SEEDS[6:])]
)
def test_the_invariants_of_landing_hold_through_a_storm(seed):
    simulate(seed, LandingStorm)


# In 28 a person approves stacked work that had been sent back.
@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (*range(2, 10), 28))])
def test_the_invariants_of_pull_requests_hold_through_a_storm(seed):
    simulate(seed, PullStorm)


@pytest.mark.slow
def test_a_merge_with_no_green_checks_is_caught(monkeypatch):
    monkeypatch.setattr(verdicts, "verdict_of", lambda checks: "passed")
    with pytest.raises(AssertionError, match="was merged with checks"):
        for seed in range(12):
            simulate(seed, PullStorm)


def free_the_slot_as_soon_as_the_run_is_told_to_stop(monkeypatch):
    def stop(draft, run, order):
        endings.close_run(draft, run, EndedJob(run.id, draft.now, None, "is assumed dead"))

    monkeypatch.setattr(watching.handoffs, "on_read", lambda *_: None)
    monkeypatch.setattr(watching, "stop", stop)


def forget_the_global_cap(monkeypatch):
    monkeypatch.setattr(gates, "GATES", [gate for gate in gates.GATES if gate.name != "global cap"])


def record_no_usage_for_a_run_that_was_killed(monkeypatch):
    run_record = endings.run_record

    def forgetful(run, report, ending):
        record = run_record(run, report, ending)
        return replace(record, progress=Progress()) if ending.interrupted else record

    monkeypatch.setattr(endings, "run_record", forgetful)


def count_a_message_as_delivered_once_it_is_heard(monkeypatch):
    def pass_on(draft, run, ending, progress):
        messages.mark_delivered(draft, run.issue.id, run.slot, run.heard)

    monkeypatch.setattr(endings, "_pass_on_conversation", pass_on)


def forget_what_a_reopened_conversation_has_heard(monkeypatch):
    def pass_on(draft, run, ending, progress):
        draft.change_slot(run.issue.id, run.slot, conversation=progress.session_id, agent_kind=run.agent_kind)

    monkeypatch.setattr(endings, "_pass_on_conversation", pass_on)


def change_the_phase_behind_the_tables_back(monkeypatch):
    monkeypatch.setattr(phases, "enter", lambda draft, issue_id, phase, cause: draft.change_task(issue_id, phase=phase))


@pytest.mark.parametrize(
    ("break_core", "complaint"),
    [
        (free_the_slot_as_soon_as_the_run_is_told_to_stop, "no claim on disk|two agents"),
        (forget_the_global_cap, "the global cap was passed"),
        (record_no_usage_for_a_run_that_was_killed, "usage fell"),
        (count_a_message_as_delivered_once_it_is_heard, "lost the message"),
        (forget_what_a_reopened_conversation_has_heard, "twice"),
        (change_the_phase_behind_the_tables_back, "with no transition"),
    ],
)
def test_a_broken_core_is_caught_and_its_seed_is_named(monkeypatch, break_core, complaint):
    break_core(monkeypatch)
    with pytest.raises(AssertionError, match=rf"seed \d+: .*({complaint})"):
        for seed in SEEDS:
            simulate(seed)


def take_a_failed_check_for_a_pass(monkeypatch):
    on_checked = queue.on_checked
    monkeypatch.setattr(queue, "on_checked", lambda draft, batch, failure: on_checked(draft, batch, None))


def land_whatever_is_submitted(monkeypatch):
    monkeypatch.setattr(readiness, "approved", lambda state, task: task.chosen if readiness.offered(task) else None)


def land_in_any_order(monkeypatch):
    monkeypatch.setattr(stacks, "in_landing_order", lambda state, tasks: tasks[::-1])
    monkeypatch.setattr(queue, "_is_wanted", lambda state, batch: queue.ready(state))
    monkeypatch.setattr(queue, "_blame", lambda draft, batch, failure: queue.give_up(draft))


def forget_a_landing(monkeypatch):
    monkeypatch.setattr(landed, "on_landed", lambda draft, batch: None)


def never_send_a_conflict_back(monkeypatch):
    monkeypatch.setattr(rounds, "for_conflict", lambda *_: None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("break_core", "complaint"),
    [
        (take_a_failed_check_for_a_pass, "had not passed"),
        (land_whatever_is_submitted, "unapproved"),
        (land_in_any_order, "before its blocker"),
        (forget_a_landing, "twice"),
        (never_send_a_conflict_back, "a round never ended"),
    ],
)
def test_a_broken_merge_queue_is_caught(monkeypatch, break_core, complaint):
    break_core(monkeypatch)

    assert any(complaint in each for each in complaints_of_landing_storms())


def complaints_of_landing_storms():
    """One fault can break several invariants, and a storm ends at the first."""
    for seed in LANDING_SEEDS:
        try:
            simulate(seed, LandingStorm)
        except AssertionError as error:
            yield str(error)
