"""What CI has said of the head."""

import pytest

from tests.support.forges.steps import BRANCH, is_green, opened, states


def test_each_check_has_the_state_of_its_latest_attempt(backend, forge):
    number, head = opened(backend)
    for state in ("pending", "passed", "failed", "cancelled", "skipped"):
        backend.ci(head, state, name=state)
    pull = forge.read(number)
    assert states(pull) == {state: state for state in ("pending", "passed", "failed", "cancelled")} | {
        "skipped": "passed"
    }
    ids = [check.id for check in pull.checks]

    for state in ("pending", "passed", "failed"):
        backend.ci(head, state, name="failed")
        (attempt,) = (check for check in forge.read(number).checks if check.name == "failed")
        assert attempt.state == state

    assert len({*ids, attempt.id}) == len(ids) + 1  # Or the agent would not hear of the second failure.
    if not backend.logs:
        assert forge.log(attempt) is None


def test_mistake_1_no_checks_are_not_a_pass(backend, forge):
    backend.ci(backend.tip("main"), "passed")
    number, _ = opened(backend)

    assert forge.read(number).checks == forge.poll([number])[0].checks == ()


def test_mistake_1_a_required_check_is_expected_until_it_reports(backend, forge):
    backend.protect(checks=("test", "lint"))
    number, head = opened(backend)
    assert set(states(forge.read(number)).values()) == {"expected"}

    backend.ci(head, "passed", "lint")
    if backend.required_checks:
        assert states(forge.read(number)) == {"lint": "passed", "test": "expected"}
    backend.ci(head, "passed", "test")

    assert states(forge.read(number)) == {"lint": "passed", "test": "passed"}


def test_mistake_3_only_the_head_is_judged_and_cancelled_is_neither_red_nor_green(backend, forge):
    number, old = opened(backend)
    backend.ci(old, "passed", "lint")
    backend.ci(old, "pending")
    assert states(forge.poll([number])[0]) == {"lint": "passed", "test": "pending"}

    head = backend.push(BRANCH)
    backend.ci(old, "cancelled")

    for pull in (*forge.poll([number]), forge.read(number)):
        assert (pull.head, pull.checks) == (head, ())
    backend.ci(head, "cancelled")
    assert states(forge.read(number)) == {"test": "cancelled"}


def test_mistake_6_a_failure_is_seen_on_whichever_page_it_is(backend, forge):
    number, head = opened(backend)
    names = [f"test-{index:03}" for index in range(2 * backend.page_size + 1)]
    failing = {names[0], names[backend.page_size], names[-1]}
    for name in names:
        backend.ci(head, "failed" if name in failing else "passed", name)

    for pull in (forge.read(number), *backend.connect().poll([number])):
        assert states(pull) == {name: "failed" if name in failing else "passed" for name in names}
        assert len(pull.checks) == len(names) and not is_green(pull)


@pytest.mark.needs("logs")
def test_a_failed_checks_log_is_that_of_its_latest_attempt(backend, forge):
    number, head = opened(backend)
    backend.ci(head, "failed", log="the first attempt\n")
    backend.ci(head, "failed", log="test_total is off by one\n")
    (check,) = forge.read(number).checks

    log = backend.connect().log(check)

    assert "test_total is off by one" in log and "first attempt" not in log


@pytest.mark.needs("logs")
def test_a_long_log_keeps_its_end(backend, forge):
    number, head = opened(backend)
    backend.ci(head, "failed", log=("x" * 999 + "\n") * 10_000 + "test_total is off by one\n")

    log = forge.log(forge.read(number).checks[0])

    assert log.rstrip().endswith("test_total is off by one") and len(log) < 5 << 20
