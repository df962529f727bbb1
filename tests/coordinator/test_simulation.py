import pytest
from msgspec.structs import replace

from lorenz.coordinator import gates, jobs, reconciling, running
from lorenz.model.messages import EndedJob
from tests.support.simulation import simulate

SEEDS = range(40)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_invariants_hold_through_a_storm(seed):
    simulate(seed)


def free_the_slot_as_soon_as_the_run_is_told_to_stop(monkeypatch):
    def stop(draft, run, order):
        jobs._close_run(draft, run, EndedJob(run.id, draft.now, None, "is assumed dead"))

    monkeypatch.setattr(reconciling, "stop", stop)


def forget_the_global_cap(monkeypatch):
    monkeypatch.setattr(gates, "GATES", [gate for gate in gates.GATES if gate.name != "global cap"])


def trust_the_report_that_came_last(monkeypatch):
    absorb = running.absorb

    def credulous(draft, run, report):
        return absorb(draft, draft.change_run(run, progress=report.progress), report)

    on_report = running.on_report
    monkeypatch.setattr(running, "absorb", credulous)
    monkeypatch.setattr(running, "on_report", lambda draft, report: on_report(draft, replace(report, seq=draft.now)))


@pytest.mark.parametrize(
    ("break_core", "complaint"),
    [
        (free_the_slot_as_soon_as_the_run_is_told_to_stop, "no claim on disk|two agents"),
        (forget_the_global_cap, "the global cap was passed"),
        (trust_the_report_that_came_last, "usage fell"),
    ],
)
def test_a_broken_core_is_caught_and_its_seed_is_named(monkeypatch, break_core, complaint):
    break_core(monkeypatch)
    with pytest.raises(AssertionError, match=rf"seed \d+: .*({complaint})"):
        for seed in SEEDS:
            simulate(seed)
