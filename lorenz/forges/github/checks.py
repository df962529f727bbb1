"""Which of a commit's CI results count. Pure."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from lorenz.model.forge import CheckState
from lorenz.model.json_values import Json
from lorenz.sdk import ForgeCheck

# Any other end, such as `action_required` or `stale`, gave no verdict.
CONCLUSIONS: dict[str, CheckState] = {
    "success": "passed",
    "neutral": "passed",
    "skipped": "passed",
    "failure": "failed",
    "timed_out": "failed",
    "startup_failure": "failed",
}
STATUS_STATES: dict[str, CheckState] = {
    "SUCCESS": "passed",
    "FAILURE": "failed",
    "ERROR": "failed",
    "EXPECTED": "expected",
}
# The kinds of `ForgeCheck.id` that have output. The whole id is KIND:NUMBER:NODE_ID.
JOB, CHECK_RUN = "job", "check"
MAY_FAIL = "it failed, which its workflow allows"  # As the summary of a job that has `continue-on-error`.


class WorkflowRun(NamedTuple):
    """The latest attempt of one run of an Actions workflow."""

    id: int  # A later run has a greater one.
    workflow: str  # Its id. Two workflows may have the same name.
    event: str
    conclusion: str  # In lower case. Empty while it runs.
    itself: ForgeCheck
    jobs: Sequence[ForgeCheck]


def state_of(record: Json) -> CheckState:
    """The state of a check run, a suite, a job or a workflow run, from REST or from GraphQL."""
    if record["status"].lower() != "completed":
        return "pending"
    return CONCLUSIONS.get(_conclusion(record), "cancelled")


def from_status(status: Json) -> ForgeCheck:
    state, summary = STATUS_STATES.get(status["state"], "pending"), status["description"] or ""
    return ForgeCheck(
        id=f"status:{status['id']}", name=status["context"], state=state, summary=summary, url=status["targetUrl"]
    )


def from_suites(suites: Iterable[tuple[Json, Sequence[Json]]]) -> list[ForgeCheck]:
    """The checks of suites that come with their check runs.

    GitHub queues an empty suite for every installed App, which is left out.
    """
    runs, others = [], []
    for suite, check_runs in suites:
        run = suite["workflowRun"]
        kind = JOB if run else CHECK_RUN
        found = [_check(f"{kind}:{each['databaseId']}:{each['id']}", each, each["url"]) for each in check_runs]
        if run:
            itself = _check(f"run:{run['databaseId']}", suite | {"name": run["workflow"]["name"]}, run["url"])
            workflow = run["workflow"]["id"]
            runs.append(WorkflowRun(run["databaseId"], workflow, run["event"], _conclusion(suite), itself, found))
        else:
            others += found
    return others + _current(runs)


def from_actions(runs: Iterable[tuple[Json, Sequence[Json]]]) -> list[ForgeCheck]:
    """The same from REST, where each workflow run comes with its jobs."""
    found = []
    for run, jobs in runs:
        itself = _check(f"run:{run['id']}", run | {"name": run.get("name") or run["path"]}, run["html_url"])
        checks = [_check(f"{JOB}:{job['id']}:{job['node_id']}", job, job["html_url"]) for job in jobs]
        found.append(WorkflowRun(run["id"], str(run["workflow_id"]), run["event"], _conclusion(run), itself, checks))
    return _current(found)


def with_required(checks: Sequence[ForgeCheck], required: Collection[str]) -> tuple[ForgeCheck, ...]:
    """A required check is expected until it reports, and must pass even if its workflow lets it fail."""
    missing = set(required) - {check.name for check in checks}
    expected = [ForgeCheck(id=f"expected:{name}", name=name, state="expected") for name in missing]
    reported = [
        replace(check, state="failed", summary="") if check.summary == MAY_FAIL and check.name in required else check
        for check in checks
    ]
    return tuple(sorted([*reported, *expected], key=lambda check: (check.name, check.id)))


def _current(runs: Sequence[WorkflowRun]) -> list[ForgeCheck]:
    checks: list[ForgeCheck] = []
    for run in runs:
        if any(_replaces(other, run) for other in runs):
            continue
        for job in run.jobs:
            may_fail = job.state == "failed" and run.conclusion == "success"
            checks.append(replace(job, state="passed", summary=MAY_FAIL) if may_fail else job)
        # The run may wait for its first or its next job, or have failed to start. Then no job shows its state.
        if run.itself.state not in ("passed", *(job.state for job in run.jobs)):
            checks.append(run.itself)
    return checks


def _replaces(later: WorkflowRun, earlier: WorkflowRun) -> bool:
    """A push and a pull request may each run a workflow. Both count, unless the one cancelled the other.

    A run that was skipped whole, as when a label was added, tested nothing and so hides no failure.
    """
    is_later_run = later.workflow == earlier.workflow and later.id > earlier.id and later.conclusion != "skipped"
    return is_later_run and (later.event == earlier.event or earlier.conclusion == "cancelled")


def _check(check_id: str, record: Json, url: str | None) -> ForgeCheck:
    state, conclusion = state_of(record), _conclusion(record)
    unusual_end = "" if conclusion in ("success", "failure") else conclusion.replace("_", " ")
    return ForgeCheck(
        id=check_id, name=record["name"], state=state, summary=record.get("title") or unusual_end, url=url
    )


def _conclusion(record: Json) -> str:
    return str(record["conclusion"] or "").lower() if record["status"].lower() == "completed" else ""
