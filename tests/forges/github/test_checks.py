"""Check runs, statuses, the jobs of Actions, required checks and logs."""

import pytest

from lorenz.forges.github import ci, logs
from lorenz.sdk import ForgeError
from tests.support.forges.github.backend import GitHub
from tests.support.forges.github.server import STORAGE
from tests.support.forges.protocol import on

pytestmark = on(GitHub)


def checks(forge, pull):
    return sorted((check.name, check.state) for check in forge.read(pull.number).checks)


def test_check_runs_and_statuses_count_together(backend, forge, repo, pull):
    backend.ci(pull.head, "passed", "test")
    repo.report(repo.new_suite(pull.head, workflow=None), "scan", "IN_PROGRESS")
    repo.new_suite(pull.head, workflow=None)  # An installed App that never reports.
    repo.set_status(pull.head, "test", "ERROR", "The runner was lost")

    assert checks(forge, pull) == [("scan", "pending"), ("test", "failed"), ("test", "passed")]


def test_only_a_success_or_a_skip_is_green(forge, repo, pull, either_token):
    wanted = {"NEUTRAL": "passed", "SKIPPED": "passed", "TIMED_OUT": "failed", "ACTION_REQUIRED": "cancelled"}
    wanted |= {"QUEUED": "pending", "WAITING": "pending", "CANCELLED": "cancelled"}
    run = repo.new_suite(pull.head, result="FAILURE")
    for result in wanted:
        repo.report(run, result, result)

    assert dict(checks(forge, pull)) == wanted


def test_mistake_5_a_token_that_may_not_read_check_runs_reads_jobs_and_statuses(backend, forge, repo, pull):
    backend.server.lacks.add("checks")
    backend.ci(pull.head, "failed", "test", log="##[error]1 test failed\n")
    repo.set_status(pull.head, "deploy", "SUCCESS")

    deploy, test = forge.read(pull.number).checks

    assert (deploy.name, deploy.state, test.name, test.state) == ("deploy", "passed", "test", "failed")
    assert forge.log(test) == "##[error]1 test failed\n"


def test_mistake_5_the_doctor_warns_of_such_a_token_even_if_the_base_has_no_checks(backend, forge):
    backend.server.lacks.add("checks")

    finding = forge.check(None)[-1]

    assert (finding.id, finding.status) == ("checks", "warning")
    assert "only GitHub Actions and commit statuses" in finding.message


def test_a_failure_that_the_token_cannot_see_holds_the_merge(backend, forge, repo, pull):
    backend.server.lacks.add("checks")
    backend.ci(pull.head, "passed")
    repo.report(repo.new_suite(pull.head, workflow=None), "scan", "FAILURE")

    seen = forge.read(pull.number)
    assert (seen.mergeability, seen.blocked_by) == ("blocked", "a check that the token may not read has not passed")

    pull.unsettled_reads = float("inf")
    with pytest.raises(ForgeError, match="a check that the token may not read"):
        forge.merge(forge.read(pull.number), "squash", "Title", "")
    assert pull.state == "OPEN"


def test_a_required_check_that_the_token_cannot_see_is_expected_until_github_is_content(backend, forge, repo, pull):
    backend.server.lacks.add("checks")
    backend.protect(checks=("scan",))
    backend.ci(pull.head, "passed")
    assert checks(forge, pull) == [("scan", "expected"), ("test", "passed")]

    repo.report(repo.new_suite(pull.head, workflow=None), "scan", "SUCCESS")
    assert checks(forge, pull) == [("test", "passed")]


def test_a_permission_that_is_granted_later_is_used(backend, forge, repo, pull, monkeypatch):
    monkeypatch.setattr(ci, "ASK_AGAIN_SECONDS", 0)
    backend.server.lacks.add("checks")
    repo.report(repo.new_suite(pull.head, workflow=None), "scan", "FAILURE")
    assert checks(forge, pull) == []

    backend.server.lacks.clear()
    assert checks(forge, pull) == [("scan", "failed")]


@pytest.mark.parametrize("lacks", [{"checks", "actions"}, {"actions"}, {"statuses"}])
def test_results_that_the_token_may_not_read_at_all_are_an_error(backend, forge, repo, pull, lacks):
    backend.ci(pull.head, "failed")
    repo.set_status(pull.head, "deploy", "FAILURE")
    backend.server.lacks = lacks

    with pytest.raises(ForgeError, match="read access to Actions and Commit statuses"):
        forge.read(pull.number)


def test_mistake_6_a_failure_on_a_later_page_is_found(backend, forge, repo, pull, either_token):
    for number in range(21):
        repo.report(repo.new_suite(pull.head, f"workflow {number}"), f"job {number}", "SUCCESS")
    for number in range(101):
        backend.ci(pull.head, "passed", f"shard {number}")
    backend.ci(pull.head, "failed", "last")

    found = checks(forge, pull)

    assert len(found) == 123
    assert [name for name, state in found if state != "passed"] == ["last"]


@pytest.mark.parametrize(("result", "state"), [("IN_PROGRESS", "pending"), ("STARTUP_FAILURE", "failed")])
def test_a_workflow_is_not_green_because_its_jobs_so_far_are(forge, repo, pull, either_token, result, state):
    repo.report(repo.new_suite(pull.head, result=result), "build", "SUCCESS")

    assert checks(forge, pull) == [("CI", state), ("build", "passed")]


@pytest.mark.parametrize(
    ("earlier", "later", "states"),
    [
        (("pull_request", "FAILURE"), ("pull_request", "SUCCESS"), ["passed"]),
        (("push", "CANCELLED"), ("pull_request", "SUCCESS"), ["passed"]),
        (("push", "FAILURE"), ("pull_request", "SUCCESS"), ["failed", "passed"]),
        (("pull_request", "FAILURE"), ("pull_request", "SKIPPED"), ["failed", "passed"]),
    ],
)
def test_a_later_run_replaces_one_only_if_it_did_the_same_work(forge, repo, pull, either_token, earlier, later, states):
    for event, result in (earlier, later):
        repo.report(repo.new_suite(pull.head, event=event), "test", result)

    assert [state for _, state in checks(forge, pull)] == states


def test_a_job_that_may_fail_passes_unless_it_is_required(backend, forge, repo, pull, either_token):
    repo.report(repo.new_suite(pull.head, result="SUCCESS"), "nightly", "FAILURE")
    assert checks(forge, pull) == [("nightly", "passed")]

    backend.protect(checks=("nightly",))
    assert checks(forge, pull) == [("nightly", "failed")]


def test_mistake_15_rulesets_and_classic_protection_both_name_required_checks(forge, repo, pull):
    repo.rules.ruleset_checks = ("lint",)
    assert checks(forge, pull) == [("lint", "expected")]

    repo.rules.classic_checks = ("test",)
    assert checks(forge, pull) == [("lint", "expected"), ("test", "expected")]
    assert forge.read(pull.number).blocked_by == "required checks have not passed: lint, test"


@pytest.mark.parametrize(
    "refusal", [(403, "Upgrade to GitHub Pro or make this repository public to enable this feature."), (404, "None")]
)
def test_mistake_15_a_repository_that_can_have_no_rulesets_is_no_bad_token(backend, forge, repo, pull, refusal):
    backend.server.rules_refusal, repo.rules.classic_checks = refusal, ("test",)

    assert checks(forge, pull) == [("test", "expected")]
    assert {finding.status for finding in forge.check("main")} == {"ok"}


def test_any_other_refusal_of_the_rules_is_an_error(backend, forge, pull):
    backend.server.rules_refusal = 403, "Resource protected by organization SAML enforcement."

    with pytest.raises(ForgeError, match="SAML"):
        forge.read(pull.number)


def test_every_page_of_rules_is_read(backend, forge, pull):
    backend.protect(checks=[f"check {number}" for number in range(101)])

    assert len(checks(forge, pull)) == 101


def test_mistake_4_the_failed_step_survives_a_long_log_and_a_long_clean_up(backend, forge, pull, monkeypatch):
    monkeypatch.setattr(logs, "PART_BYTES", 200_000)
    failure = "##[group]Run pytest\n##[endgroup]\nFAILED test_cart.py\n##[error]Process completed with exit code 1.\n"
    text = "Downloading a package\n" * 30_000 + failure + "Post job cleanup\n" * 30_000 + "The end\n"
    backend.ci(pull.head, "failed", log=text)

    log = forge.log(forge.read(pull.number).checks[0])

    assert "package\nRun pytest\nFAILED test_cart.py\n##[error]Process completed with exit code 1.\nPost" in log
    assert log.endswith("The end\n")
    assert log.count("[Lorenz left out a part of the log]") == 2
    assert len(log) < 400_000


def test_a_log_is_fetched_without_the_credential_and_shows_none(backend, forge, pull):
    backend.ci(pull.head, "failed", log=f"curl -H {backend.secret}\n")

    log = forge.log(forge.read(pull.number).checks[0])

    assert log.startswith("curl -H ") and backend.secret not in log
    assert backend.server.requests[-1].path.startswith(STORAGE)
    assert "Authorization" not in backend.server.requests[-1].headers


@pytest.mark.parametrize("fault", ["server_error", "partial_page"])
def test_a_failed_download_is_an_error_that_hides_the_signed_address(backend, forge, pull, fault):
    backend.ci(pull.head, "failed", log="##[error]1 test failed\n")
    backend.server.inject(fault, when=lambda request: request.path.startswith(STORAGE))

    with pytest.raises(ForgeError, match="the log of job") as error:
        forge.log(forge.read(pull.number).checks[0])

    assert "signed-address" not in str(error.value)


@pytest.mark.parametrize("workflow", [None, "CI"], ids=["another-app", "expired-log"])
def test_a_check_run_with_no_log_gives_its_report(forge, repo, pull, workflow):
    note = {"annotationLevel": "FAILURE", "path": "cart.py", "message": "Unused", "location": {"start": {"line": 7}}}
    repo.report(repo.new_suite(pull.head, workflow), "lint", "FAILURE", title="1 problem", annotations=[note])

    (check,) = forge.read(pull.number).checks

    assert (check.summary, forge.log(check)) == ("1 problem", "1 problem\n##[error]cart.py:7: Unused")


def test_a_status_and_a_deleted_run_have_no_log(backend, forge, repo, pull):
    backend.ci(pull.head, "failed", log="Gone soon")
    repo.set_status(pull.head, "deploy", "FAILURE")
    found = forge.read(pull.number).checks
    repo.suites.clear()

    assert list(map(forge.log, found)) == [None, None]
