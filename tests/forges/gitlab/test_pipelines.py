import pytest

from lorenz.forges.gitlab import logs
from lorenz.sdk import ForgeError
from tests.support.forges.gitlab.backend import GitLab
from tests.support.forges.protocol import on

pytestmark = on(GitLab)


def checks(forge, mr):
    return sorted((check.name, check.state) for check in forge.read(mr.iid).checks)


def merged_results(project, mr, kind="merge"):
    commit = project.commit(project.branches["main"], mr.sha)
    return project.add_pipeline(commit, f"refs/merge-requests/{mr.iid}/{kind}", "merge_request_event", mr.sha)


def trigger(project, parent, name, status="success", **fields):
    child = project.add_pipeline(parent.sha, parent.ref, "parent_pipeline")
    project.add_job(parent, name, status, kind="bridge", downstream=child, **fields)
    return child


def log_of(project, forge, mr, trace):
    project.add_job(project.branch_pipeline(mr.sha), "test", "failed", trace=trace)
    return forge.log(forge.read(mr.iid).checks[0])


def test_the_head_pipeline_of_an_older_commit_counts_for_nothing(backend, forge, mr):
    backend.ci(mr.sha, "passed")
    assert checks(forge, mr) == [("test", "passed")]
    backend.push("work")
    assert backend.server.request_json(mr)["head_pipeline"]["status"] == "success"
    assert checks(forge, mr) == []


def test_a_merged_results_pipeline_counts_only_for_the_head_that_it_merged(backend, project, forge, mr):
    project.add_job(merged_results(project, mr), "test", "success")
    assert checks(forge, mr) == [("test", "passed")]
    backend.push("work")
    assert checks(forge, mr) == []


def test_a_merge_requests_pipeline_does_not_hide_the_branchs(backend, project, forge, mr):
    backend.ci(mr.sha, "failed")
    detached = project.add_pipeline(mr.sha, f"refs/merge-requests/{mr.iid}/head", "merge_request_event")
    project.add_job(detached, "scan", "success")
    assert checks(forge, mr) == [("scan", "passed"), ("test", "failed")]


def test_a_pipeline_that_is_run_again_replaces_the_earlier_one(backend, project, forge, mr):
    backend.ci(mr.sha, "failed")
    project.add_job(project.add_pipeline(mr.sha, "work", "web"), "test", "success")
    assert checks(forge, mr) == [("test", "passed")]


def test_a_trains_pipeline_is_no_check_of_the_head(backend, project, forge, mr):
    backend.ci(mr.sha, "passed")
    project.add_job(merged_results(project, mr, "train"), "test", "failed")
    assert checks(forge, mr) == [("test", "passed")]


def test_a_manual_job_does_not_hide_a_failed_one(project, forge, mr):
    pipeline = project.branch_pipeline(mr.sha)
    project.add_job(pipeline, "test", "failed")
    project.add_job(pipeline, "deploy", "manual")
    assert pipeline.status == "manual"
    assert checks(forge, mr) == [("deploy", "pending"), ("test", "failed")]


@pytest.mark.parametrize(
    ("status", "may_fail", "state"),
    [
        ("failed", True, "passed"),
        ("manual", True, "passed"),
        ("running", True, "pending"),
        ("skipped", False, "passed"),
        ("canceled", False, "cancelled"),
        ("canceling", False, "pending"),
        ("waiting_for_resource", False, "pending"),
        ("new_in_a_later_release", False, "pending"),
    ],
)
def test_a_jobs_status(backend, project, forge, mr, status, may_fail, state):
    backend.ci(mr.sha, "passed")
    project.add_job(project.branch_pipeline(mr.sha), "other", status, allow_failure=may_fail)
    assert dict(checks(forge, mr))["other"] == state


def test_a_pipeline_in_which_nothing_ran_is_not_green(project, forge, mr):
    project.add_job(project.branch_pipeline(mr.sha), "deploy", "manual", allow_failure=True)
    assert checks(forge, mr) == []


def test_an_invalid_configuration_is_a_failed_check(project, forge, mr):
    project.add_pipeline(mr.sha, "work", own_status="failed")
    (check,) = forge.read(mr.iid).checks
    assert check.state == "failed" and ".gitlab-ci.yml" in check.summary
    assert forge.log(check) is None


def test_passed_jobs_are_not_green_until_their_pipeline_is(backend, project, forge, mr):
    backend.ci(mr.sha, "passed")
    project.branch_pipeline(mr.sha).own_status = "running"
    assert checks(forge, mr) == [("pipeline", "pending"), ("test", "passed")]


def test_a_required_pipeline_is_expected(backend, forge, mr):
    backend.protect(checks=("any",))
    assert checks(forge, mr) == [("pipeline", "expected")]


def test_a_failure_in_a_child_pipeline_shows_with_its_log_though_the_parent_passed(project, forge, mr):
    parent = project.branch_pipeline(mr.sha)
    grandchild = trigger(project, trigger(project, parent, "services"), "cart")
    project.add_job(grandchild, "test", "failed", trace=b"1 failed\n")
    assert parent.status == "success"
    (failed,) = [check for check in forge.read(mr.iid).checks if check.state != "passed"]
    assert (failed.name, failed.state, forge.log(failed)) == ("services / cart / test", "failed", "1 failed\n")


def test_a_child_pipeline_may_fail_if_its_trigger_may(project, forge, mr):
    child = trigger(project, project.branch_pipeline(mr.sha), "nightly", "failed", allow_failure=True)
    project.add_job(child, "test", "failed")
    assert checks(forge, mr) == [("nightly", "passed"), ("nightly / test", "passed")]


def test_a_pipeline_in_another_project_counts_by_its_trigger(project, forge, mr):
    trigger(project, project.branch_pipeline(mr.sha), "docs", "failed").project_id += 1
    assert checks(forge, mr) == [("docs", "failed")]


def test_an_external_status_stays_when_a_newer_pipeline_runs(backend, project, forge, mr):
    project.add_job(project.branch_pipeline(mr.sha, "external"), "jenkins", "failed", kind="external")
    backend.ci(mr.sha, "passed")
    jenkins, test = forge.read(mr.iid).checks
    assert (jenkins.state, jenkins.summary, forge.log(jenkins)) == ("failed", "jenkins is failed", None)
    assert test.state == "passed"

    project.add_job(project.branch_pipeline(mr.sha), "jenkins", "success", kind="external")
    assert checks(forge, mr) == [("jenkins", "passed"), ("test", "passed")]


def test_external_statuses_are_read_where_gitlabs_own_ci_is_off(project, forge, mr):
    project.settings["builds_access_level"] = "disabled"
    project.add_job(project.branch_pipeline(mr.sha, "external"), "jenkins", "success", kind="external")
    assert checks(forge, mr) == [("jenkins", "passed")]


def test_a_log_loses_the_runners_marks_and_keeps_the_jobs_own_text(project, forge, mr):
    trace = (
        b"2026-03-02T09:00:01.000001Z 00O section_start:1772442001:step_script[collapsed=true]\r\n"
        b"2026-03-02T09:00:01.000002Z 00O+\x1b[0K\x1b[32;1m$ pytest\x1b[0;m\n"
        b"2026-03-02T09:00:02.000000Z 01E assert total \n"
        b"2026-03-02T09:00:02.100000Z 01E+== 3 \xff\n"
        b"2026-03-02T09:00:02.200000Z 01O 2026-03-02T09:00:02Z cart started\n"
        b"2026-03-02T09:00:03.000000Z 00O section_end:1772442003:step_script\r\x1b[0KERROR: Job failed\n"
    )
    expected = "$ pytest\nassert total == 3 \ufffd\n2026-03-02T09:00:02Z cart started\nERROR: Job failed\n"
    assert log_of(project, forge, mr, trace) == expected


def test_a_long_log_is_cut_between_whole_lines(project, forge, mr, monkeypatch):
    monkeypatch.setattr(logs, "MAX_LOG_BYTES", 15)
    trace = b"2026-03-02T09:00:01.000000Z 01O key=abcd\n2026-03-02T09:00:01.100000Z 01O+efgh\nthe end\n"
    assert log_of(project, forge, mr, trace) == "the end\n"


def test_a_sign_in_page_is_not_a_log(backend, project, forge, mr):
    backend.server.inject("sign_in_page", when=lambda request: request.path.endswith("/trace"))
    with pytest.raises(ForgeError, match="as text"):
        log_of(project, forge, mr, b"1 failed\n")
