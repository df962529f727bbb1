"""Fetches the CI results of commits."""

import re
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from lorenz.forges.github import checks, queries
from lorenz.forges.github.api import Forbidden, ForgeApi
from lorenz.model.json_values import Json
from lorenz.remote.github import PAGE_SIZE
from lorenz.sdk import ForgeCheck, ForgeError

ASK_AGAIN_SECONDS = 3600  # An App may be given the permission while Lorenz runs.
T = TypeVar("T")


class Ci:
    """A fine-grained token may not read a private repository's check runs, but it may read the jobs of Actions."""

    def __init__(self, api: ForgeApi) -> None:
        self._api = api
        self._refused_until = self._permitted_until = 0.0

    @property
    def sees_every_check(self) -> bool:
        """Whether the latest read included the check runs of every App."""
        return not self._refused_until

    def as_permitted(self, read: Callable[[bool], T]) -> tuple[T, bool]:
        """`read` is told whether to ask for check runs. That is returned beside its result."""
        if time.monotonic() >= self._refused_until:
            with suppress(Forbidden):
                result, self._refused_until = read(True), 0
                return result, True
        result = read(False)
        # Not before it has worked, since the refusal may have been of something else.
        if time.monotonic() >= self._refused_until:
            self._refused_until = time.monotonic() + ASK_AGAIN_SECONDS
        return result, False

    def results(self, commits: Sequence[str]) -> tuple[dict[str, list[ForgeCheck]], bool]:
        """By commit, and whether they include the check runs of every App."""
        return self.as_permitted(lambda with_check_runs: self._results(commits, with_check_runs))

    def recent_runs(self) -> dict[str, list[object]]:
        """By commit, what changes when one of the repository's latest workflow runs does."""
        signs = defaultdict[str, list[object]](list)
        latest = self._api.get("actions/runs", per_page=PAGE_SIZE, exclude_pull_requests="true").data
        for run in latest["workflow_runs"]:
            signs[run["head_sha"]].append((run["id"], run["status"], run["conclusion"], run["updated_at"]))
        return signs

    def _results(self, commits: Sequence[str], with_check_runs: bool) -> dict[str, list[ForgeCheck]]:
        if not all(re.fullmatch("[0-9a-f]+", commit) for commit in commits):
            raise ForgeError("github api: a commit's id is not hexadecimal. Check forge.endpoint.")
        if with_check_runs:
            self._require_permission(commits[0])
        fields = " ".join(f'c{index}: object(oid: "{commit}") {{ ...ci }}' for index, commit in enumerate(commits))
        fragment = f"fragment ci on Commit {{ id {queries.STATUSES} {queries.SUITES if with_check_runs else ''} }}"
        found, results = self._api.repository(fields, fragment), {}
        for index, commit in enumerate(commits):
            record = found[f"c{index}"]
            statuses = record["status"]["contexts"] if record["status"] else ()
            runs = self._check_runs(record) if with_check_runs else self._jobs(commit)
            results[commit] = [*map(checks.from_status, statuses), *runs]
        return results

    def _require_permission(self, commit: str) -> None:
        """Raises unless the token may read checks, so that an empty list of check runs means that there are none."""
        if time.monotonic() >= self._permitted_until:
            if not self._api.may_read(f"commits/{commit}/check-runs"):
                raise Forbidden("github: the credential may not read check runs")
            self._permitted_until = time.monotonic() + ASK_AGAIN_SECONDS

    def _check_runs(self, commit: Json) -> list[ForgeCheck]:
        return checks.from_suites(
            (suite, self._api.all_nodes(suite, "CheckSuite", "checkRuns", queries.check_runs))
            for suite in self._api.all_nodes(commit, "Commit", "checkSuites", queries.suites)
        )

    def _jobs(self, commit: str) -> list[ForgeCheck]:
        return checks.from_actions(
            (run, self._api.get_counted(f"actions/runs/{int(run['id'])}/jobs", "jobs", filter="latest"))
            for run in self._api.get_counted("actions/runs", "workflow_runs", head_sha=commit)
        )
