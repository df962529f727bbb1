"""The checks of a merge request's head: the jobs of its pipelines, and the statuses of CI outside GitLab."""

import re
from collections.abc import Iterator

from lorenz.forges.gitlab.records import Commit, Job, Pipeline, Status, parse
from lorenz.model.forge import CheckState, ForgeCheck
from lorenz.remote.gitlab import Api
from lorenz.remote.http import segment
from lorenz.remote.recent import Recent

CHILD_LEVELS = 2  # GitLab nests child pipelines no deeper.
REMEMBERED_COMMITS = 5000
_ENDS: dict[str, CheckState] = {"success": "passed", "skipped": "passed", "failed": "failed", "canceled": "cancelled"}
_MERGE_REQUEST_REF = re.compile(r"refs/merge-requests/\d+/(head|merge|train)")


def state_of(status: str, may_fail: bool = False) -> CheckState:
    """A status that is new to us is pending, and so is a manual job that the pipeline waits for."""
    if may_fail and status in ("failed", "canceled", "manual"):
        return "passed"
    return _ENDS.get(status, "pending")


def job_check(job: Job, kind: str, prefix: str, may_fail: bool) -> ForgeCheck:
    state = state_of(job.status, may_fail)
    if job.status == "manual":
        summary = "a manual job that is optional" if may_fail else "a manual job, which waits for a person to start it"
    elif job.status == "failed":
        summary = (job.failure_reason or "failed").replace("_", " ") + (", which is allowed" if may_fail else "")
    else:
        summary = ""
    url = job.downstream_pipeline.web_url if job.downstream_pipeline else job.web_url
    return ForgeCheck(id=f"{kind}:{job.id}", name=prefix + job.name, state=state, summary=summary, url=url)


def status_check(status: Status) -> ForgeCheck:
    state, summary = state_of(status.status, status.allow_failure), status.description or ""
    return ForgeCheck(id=f"status:{status.id}", name=status.name, state=state, summary=summary, url=status.target_url)


def pipeline_check(pipeline: Pipeline, has_jobs: bool) -> ForgeCheck:
    state = state_of(pipeline.status)
    never_started = state == "failed" and not has_jobs
    summary = "it failed before any job was made, as it does when .gitlab-ci.yml is invalid" if never_started else ""
    return ForgeCheck(id=f"pipeline:{pipeline.id}", name="pipeline", state=state, summary=summary, url=pipeline.web_url)


def _ref_kind(pipeline: Pipeline) -> str:
    """`head` tests the merge request as it is, `merge` as merged into its base, and `train` on a merge train."""
    match = _MERGE_REQUEST_REF.fullmatch(pipeline.ref)
    return match[1] if match else "branch"


class Checks:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._parents = Recent[list[str]](REMEMBERED_COMMITS)

    def of(self, number: int, head: str) -> tuple[ForgeCheck, ...]:
        pipelines = self._pipelines(number, head)
        jobs = {pipeline.id: list(self._jobs(pipeline)) for pipeline in pipelines}
        checks = [check for found in jobs.values() for check in found]
        job_ids = {check.id.partition(":")[2] for check in checks}  # A project may name a stage `external` too.
        statuses = self._statuses({head, *(pipeline.sha for pipeline in pipelines)})
        checks += [status_check(status) for status in statuses if str(status.id) not in job_ids]
        # A pipeline can fail with no job to show for it, and may still be making its jobs.
        all_passed = all(check.state == "passed" for check in checks)
        for pipeline in pipelines:
            has_jobs = bool(jobs[pipeline.id])
            if pipeline.status != "success" and (all_passed or not has_jobs):
                checks.append(pipeline_check(pipeline, has_jobs))
        return tuple(sorted(checks, key=lambda check: (check.name, check.id)))

    def _pipelines(self, number: int, head: str) -> list[Pipeline]:
        """The branch's latest and the merge request's latest, if they are of this head.

        The merge request's own `head_pipeline` can be of an older commit, and names only one of the two.
        """
        listed = parse(self._api.get_all(f"merge_requests/{number}/pipelines"), list[Pipeline])
        # An external pipeline only holds statuses, and a train's tests other people's changes too.
        listed = [each for each in listed if each.source != "external" and _ref_kind(each) != "train"]
        listed.sort(key=lambda pipeline: pipeline.id, reverse=True)
        of_branch = (each for each in listed if _ref_kind(each) == "branch" and each.sha == head)
        of_request = (each for each in listed if _ref_kind(each) != "branch" and self._tests(each, head))
        latest = (next(of_branch, None), next(of_request, None))
        # Nothing ran in a skipped one, as after `[ci skip]`, so it must not read as green.
        return [pipeline for pipeline in latest if pipeline and pipeline.status != "skipped"]

    def _tests(self, pipeline: Pipeline, head: str) -> bool:
        """A merged-results pipeline runs on a merge commit of its own, whose second parent is the head."""
        if pipeline.sha == head or _ref_kind(pipeline) != "merge":
            return pipeline.sha == head
        if (parents := self._parents.get(pipeline.sha)) is None:
            reply = self._api.get(f"repository/commits/{segment(pipeline.sha)}", accept=(404,), stats="false")
            if reply.status == 404:  # Git has collected it, which it does only after a newer one took its ref.
                return False
            parents = parse(reply.data, Commit).parent_ids
            self._parents.keep(pipeline.sha, parents)
        return parents[1:] == [head]

    def _jobs(
        self, pipeline: Pipeline, prefix: str = "", may_fail: bool = False, level: int = 0
    ) -> Iterator[ForgeCheck]:
        """A pipeline's jobs, and those of its child pipelines. GitLab leaves out the attempts that were retried."""
        for job in parse(self._api.get_all(f"pipelines/{pipeline.id}/jobs"), list[Job]):
            yield job_check(job, "job", prefix, may_fail or job.allow_failure)
        for bridge in parse(self._api.get_all(f"pipelines/{pipeline.id}/bridges"), list[Job]):
            is_optional, child = may_fail or bridge.allow_failure, bridge.downstream_pipeline
            is_child = child is not None and (child.project_id, child.sha) == (pipeline.project_id, pipeline.sha)
            if child and is_child and level < CHILD_LEVELS:
                yield from self._jobs(child, f"{prefix}{bridge.name} / ", is_optional, level + 1)
            yield job_check(bridge, "bridge", prefix, is_optional)

    def _statuses(self, commits: set[str]) -> list[Status]:
        """The latest of each name. A status stays with the pipeline that it joined, even when a newer one runs."""
        found: list[Status] = []
        for commit in sorted(commits):
            rows = self._api.get_all(f"repository/commits/{segment(commit)}/statuses", stage="external")
            found += parse(rows, list[Status])
        return list({status.name: status for status in sorted(found, key=lambda status: status.id)}.values())
