"""Jobs of Gitea Actions, on a real server. The test plays the runner, over the runner's own protocol."""

from datetime import UTC, datetime

import pytest

from lorenz.forges.gitea import logs
from lorenz.sdk import ForgeError
from tests.support.forges.gitea.backend import Gitea, direct_session
from tests.support.forges.protocol import on
from tests.support.forges.steps import BRANCH, states
from tests.support.rig import until

pytestmark = on(Gitea)

WORKFLOW = """name: CI
on: [push]
jobs:
  lint: {runs-on: here, steps: [{run: lint}]}
  test: {runs-on: here, steps: [{run: test}]}
"""
LINT, TEST = "CI / lint (push)", "CI / test (push)"


class Runner:
    def __init__(self, repository):
        self._url, self._headers = f"{repository.server.url}/api/actions/runner.v1.RunnerService", {}
        token = repository.call("POST", "/actions/runners/registration-token")["token"]
        runner = self._call("Register", name="runner", token=token, labels=["here"])["runner"]
        self._headers = {"x-runner-uuid": runner["uuid"], "x-runner-token": runner["token"]}

    def run_next(self, result, lines):
        task = until("a job", lambda: self._call("FetchTask").get("task"))["id"]
        now = datetime.now(UTC).isoformat()
        self._call("UpdateLog", taskId=task, rows=[{"time": now, "content": line} for line in lines], noMore=True)
        self._call("UpdateTask", state={"id": task, "result": f"RESULT_{result}", "stoppedAt": now})

    def _call(self, method, **fields):
        with direct_session() as session:
            reply = session.post(f"{self._url}/{method}", json=fields, headers=self._headers, timeout=60)
        assert reply.ok, reply.text
        return reply.json()


def pull_with_jobs(backend):
    backend.repository.commit(BRANCH, ".gitea/workflows/ci.yml", WORKFLOW, start="main")
    number, forge = backend.person_opens(BRANCH), backend.connect()
    until("the jobs wait", lambda: states(forge.read(number)) == {LINT: "pending", TEST: "pending"})
    return number


def test_mistake_3_a_job_that_actions_cancelled_has_not_failed(backend, forge):
    pull_with_jobs(backend)
    head = backend.tip(BRANCH)
    # Actions cancels a branch's jobs when it gets a push. A second branch keeps that commit the head of something.
    backend.repository.call("POST", "/branches", {"new_branch_name": "kept", "old_ref_name": BRANCH})
    number = backend.person_opens("kept")
    until("its jobs wait too", lambda: backend.repository.call("GET", "/actions/runs")["total_count"] == 2)

    backend.push(BRANCH)

    until("they are cancelled", lambda: states(forge.read(number)) == {LINT: "cancelled", TEST: "cancelled"})
    assert backend.repository.call("GET", f"/commits/{head}/status")["state"] == "failure"


def test_a_failed_jobs_log_is_fetched_where_the_token_may_find_it(backend, forge, gitea):
    # With a run in another repository, the runs here have ids that differ from the numbers in their links.
    elsewhere = gitea.new_repo(empty=False)
    elsewhere.commit("main", ".gitea/workflows/ci.yml", WORKFLOW)
    until("a run", lambda: elsewhere.call("GET", "/actions/runs")["total_count"])
    number, runner = pull_with_jobs(backend), Runner(backend.repository)
    token = gitea.tokens["owner"]
    runner.run_next("FAILURE", [f"line {index} " + "x" * 1000 for index in range(3000)] + ["the end"])
    runner.run_next("FAILURE", [f"signing in with {token}", "test_total is off by one"])
    as_owner = backend.connect(api_key=token)
    checks = {check.name: check for check in as_owner.read(number).checks}
    assert checks[TEST].state == "failed" and checks[TEST].url.startswith(f"{gitea.url}/{backend.repo}/actions/runs/")

    short, long = as_owner.log(checks[TEST]), as_owner.log(checks[LINT])

    assert (
        short.startswith("signing in with ") and short.endswith("\ntest_total is off by one\n") and token not in short
    )
    assert long.startswith("line ") and long.endswith("\nthe end\n") and 1 << 20 < len(long) <= logs.MAX_BYTES
    assert {finding.status for finding in as_owner.check(None)} == {"ok"}

    assert forge.log(checks[TEST]) is None
    (warning,) = (finding for finding in forge.check(None) if finding.status != "ok")
    assert (warning.id, warning.status) == ("checks", "warning") and "log" in warning.message

    for fault in backend.faults:
        for route in ("/jobs", "/runs", "/logs"):
            backend.server.inject(fault, when=lambda request, route=route: request.path.endswith(route))
            with pytest.raises(ForgeError):
                as_owner.log(checks[TEST])


def test_a_status_that_links_to_another_ci_costs_no_request_for_a_log(backend, forge):
    head = backend.push(BRANCH)
    backend.repository.status(head, "error", "build", "Exit code 2", "https://ci.example.com/builds/7")
    backend.repository.status(head, "warning", "coverage")
    build, coverage = forge.read(backend.person_opens(BRANCH)).checks
    backend.server.requests.clear()

    assert (build.state, build.summary, build.url) == ("failed", "Exit code 2", "https://ci.example.com/builds/7")
    assert (coverage.state, coverage.url) == ("passed", None)
    assert forge.log(build) is None and not backend.server.requests
