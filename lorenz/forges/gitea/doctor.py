"""What `lorenz doctor --live` tries on Gitea. It changes nothing."""

from functools import cached_property

from lorenz.forges.gitea.logs import may_list_runs
from lorenz.forges.gitea.reading import Reader
from lorenz.forges.gitea.records import Branch, Repository
from lorenz.model.json_values import dig
from lorenz.remote.checks import run_checks
from lorenz.remote.gitea import Api
from lorenz.sdk import Finding, ForgeError


class Doctor:
    def __init__(self, api: Api, reader: Reader, base: str | None, expect_checks: bool) -> None:
        self._api, self._reader, self._named_base, self._expect_checks = api, reader, base, expect_checks

    def findings(self) -> list[Finding]:
        return run_checks(
            credential=self._credential,
            pull_requests=self._pull_requests,
            checks=self._checks,
            reviews=self._reviews,
            merge=self._merge,
        )

    @cached_property
    def _repository(self) -> Repository:
        return self._reader.repository()

    @property
    def _base_name(self) -> str:
        return self._named_base or self._repository.default_branch

    @cached_property
    def _base(self) -> Branch:
        branch = self._reader.branch(self._base_name)
        if not branch:
            raise ForgeError(f"{self._api.repo} has no branch {self._base_name} for work to land on. Push it there.")
        return branch

    def _credential(self) -> str:
        repo = self._api.repo
        if self._repository.archived or self._repository.mirror:
            raise ForgeError(f"{repo} is archived or a mirror, so nothing can be pushed to it. Check forge.repo.")
        if not self._repository.permissions.push:
            raise ForgeError(f"the token's account may not push to {repo}. Give it write access.")
        return f"the token's account may write to {repo}"

    def _pull_requests(self) -> str:
        # A token can't read its own scopes. Gitea checks them before it finds that these requests are empty.
        for path, scope, purpose in (
            ("pulls", "write:repository", "push or open a pull request"),
            ("issues/0/comments", "write:issue", "answer a review"),
        ):
            reply = self._api.request("POST", self._api.below(path), json={}, write=False, accept=(403, 404, 422))
            if reply.status == 403:
                raise ForgeError(f"the token may not {purpose}. Make one that has the scope {scope}.")
            if reply.status < 300:
                raise ForgeError("an empty request was accepted. Check whether a proxy answers in Gitea's place.")
        return "the token may push, open pull requests and comment on them"

    def _checks(self) -> Finding | str:
        self._reader.statuses(self._base.commit.id)
        required = self._base.status_check_contexts if self._base.enable_status_check else None
        found = f"the token may read checks. Required on {self._base_name}: {', '.join(required or ['none'])}"
        if self._expect_checks and self._uses_actions() and not may_list_runs(self._api):
            cause = (
                "this server does not list the runs of Actions to the token, so an agent may get no failed job's log"
            )
            return Finding(
                "checks", "warning", f"{found}. But {cause}. Gitea 1.25 lists them to the repository's owners."
            )
        return found

    def _uses_actions(self) -> bool:
        if not self._repository.has_actions:
            return False
        return bool(dig(self._api.get("actions/tasks", accept=(403, 404), limit=1, page=1).data, "total_count"))

    def _reviews(self) -> Finding | str:
        if self._api.hidden_teams():
            cause = "the token can't always tell who may write, and a comment by such a person would stop each poll"
            return Finding("reviews", "warning", f"{cause}. {self._api.teams_fix()}")
        return "the token can tell whose reviews count"

    def _merge(self) -> Finding | str:
        if not self._base.user_can_merge:
            fix = "Add it to the merge allowlist of the branch's protection, or have a person merge."
            return Finding("merge", "warning", f"the token's account may not merge into {self._base_name}. {fix}")
        return f"the token's account may merge into {self._base_name}"
