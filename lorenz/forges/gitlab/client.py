"""One GitLab project's merge requests."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from lorenz.forges.gitlab import doctor, reviews
from lorenz.forges.gitlab.checks import Checks
from lorenz.forges.gitlab.logs import log_of
from lorenz.forges.gitlab.merge_status import mergeability_of
from lorenz.forges.gitlab.polling import Poller
from lorenz.forges.gitlab.records import (
    Approvals,
    Car,
    Discussion,
    MergeRequest,
    Note,
    Project,
    Reviewer,
    Version,
    parse,
)
from lorenz.model.forge import ForgeCheck, PullRequest
from lorenz.model.json_values import Json
from lorenz.model.settings import MergeMethod
from lorenz.remote.api_paths import GITLAB_API_PATH
from lorenz.remote.errors import acknowledgement, excerpt
from lorenz.remote.gitlab import Api
from lorenz.remote.http import segment
from lorenz.sdk import Finding, Forge, ForgeError, ForgeSettings, GitAccess

MAX_TITLE = 255
_DRAFT_MARK = re.compile(r"^(\[draft\]|\(draft\)|draft:)", re.IGNORECASE)
_REQUIRED_PIPELINE = ForgeCheck(id="pipeline", name="pipeline", state="expected", summary="the project requires one")
_MERGE_REFUSALS = {
    400: "GitLab refused",
    401: "the account may not merge into this branch. Allow it under Settings > Repository > Protected branches",
    405: "a rule of the project is not met, or it is no longer open",
    409: "its head has moved, or it is being merged already",
    422: "the branch can't be merged as it is",
}


class GitLab(Forge):
    def __init__(self, settings: ForgeSettings) -> None:
        super().__init__(settings)
        self._api = Api(
            settings.endpoint,
            settings.api_key,
            settings.repo,
            "Check that forge.api_key (GITLAB_TOKEN) is current, and has the scope api and the Developer role.",
            "Check forge.repo and forge.endpoint, and that the token's account is a member of the project.",
        )
        self._api.interval_key = "forge.interval_ms"
        self._checks = Checks(self._api)
        self._poller = Poller(self._api, self._read)

    def git_access(self) -> GitAccess:
        # Not the address that the project reports, which could send the token to another host.
        url = f"{self.settings.endpoint.removesuffix(GITLAB_API_PATH)}/{self.settings.repo}.git"
        return GitAccess(url, "oauth2", (self.settings.api_key or "").strip())

    def find(self, branch: str) -> int | None:
        listed = parse(self._api.get_all("merge_requests", source_branch=branch, state="all"), list[MergeRequest])
        own = [each for each in listed if each.source_project_id == each.target_project_id]  # And not a fork's.
        return max(own, key=lambda each: (each.is_open, each.iid)).iid if own else None

    def targeting(self, branch: str) -> Sequence[int]:
        listed = parse(self._api.get_all("merge_requests", target_branch=branch, state="opened"), list[MergeRequest])
        return sorted({each.iid for each in listed})

    def open(self, branch: str, base: str, title: str, body: str) -> int:
        fields = {
            "source_branch": branch,
            "target_branch": base,
            "title": _DRAFT_MARK.sub(r'"\1"', " ".join(title.split()))[:MAX_TITLE],
            "description": body,
            "remove_source_branch": False,
        }
        reply = self._api.write("POST", "merge_requests", fields)
        with acknowledgement():
            return parse(reply.data, MergeRequest).iid

    def read(self, number: int) -> PullRequest:
        self._api.forget_access_levels()  # An approver may have lost their role since the last poll.
        pull = self._read(number)
        if pull is None:
            raise ForgeError(f"{self.settings.repo} has no merge request !{number}. It may have been deleted.")
        self._poller.update(pull)
        return pull

    def poll(self, numbers: Sequence[int]) -> Sequence[PullRequest]:
        return self._poller.poll(numbers)

    def log(self, check: ForgeCheck) -> str | None:
        return log_of(self._api, check)

    def comment(self, number: int, markdown: str, thread: str | None = None) -> None:
        place = f"discussions/{segment(thread)}/notes" if thread else "notes"
        path, gone = f"merge_requests/{number}/{place}", (404,) if thread else ()
        reply = self._api.write("POST", path, {"body": markdown}, accept=gone)
        if reply.status == 404:  # Its author has deleted the thread.
            self.comment(number, markdown)
            return
        with acknowledgement():
            parse(reply.data, Note)

    def retarget(self, number: int, base: str) -> None:
        self._edit(number, target_branch=base)

    def merge(self, pull: PullRequest, method: MergeMethod, title: str, body: str) -> None:
        """Whether there is a merge commit is the project's setting, so `merge` and `rebase` both mean: don't squash."""
        project, path = self._project(), f"merge_requests/{pull.number}"
        squash = {"always": True, "never": False}.get(project.squash_option, method == "squash")
        if not squash and parse(self._api.get(path).data, MergeRequest).squash:
            self._edit(pull.number, squash=False)  # The merge call can only turn squashing on.
        fields: Json = {"sha": pull.head, "squash": squash}
        # Never with `auto_merge`, which would leave the decision to GitLab.
        if project.merge_trains_enabled:
            reply = self._api.write("POST", f"merge_trains/{path}", fields, accept=_MERGE_REFUSALS)
        else:
            fields["squash_commit_message" if squash else "merge_commit_message"] = f"{title}\n\n{body}".strip()
            fields["should_remove_source_branch"] = False
            reply = self._api.write("PUT", f"{path}/merge", fields, accept=_MERGE_REFUSALS)
        if cause := _MERGE_REFUSALS.get(reply.status):
            said = excerpt(self._api.redact(reply.text), 200)
            raise ForgeError(f"gitlab did not merge !{pull.number}: {cause}. Its reply was {reply.status}: {said}")

    def has_queue(self, number: int) -> bool:
        return bool(self._project().merge_trains_enabled)

    def check(self, base: str | None) -> Sequence[Finding]:
        return doctor.findings(self._api, base, self.settings.expect_checks)

    def _project(self) -> Project:
        return parse(self._api.get("").data, Project)

    def _edit(self, number: int, **fields: object) -> None:
        parse(self._api.write("PUT", f"merge_requests/{number}", fields).data, MergeRequest)

    def _read(self, number: int) -> PullRequest | None:
        reply = self._api.get(f"merge_requests/{number}", accept=(404,))
        if reply.status == 404:
            return None
        request = parse(reply.data, MergeRequest)
        pull = PullRequest(
            number=number, url=request.web_url, state="closed", head=request.sha or "", base=request.target_branch
        )
        if request.state == "merged":  # A fast-forward has no merge commit.
            commit = request.merge_commit_sha or request.squash_commit_sha or request.sha
            return replace(pull, state="merged", merge_commit=commit)
        if not request.is_open:
            return pull
        if not request.sha:
            raise ForgeError(f"gitlab has not yet read the commits of !{number}. Lorenz asks again at the next poll.")
        status = "checking" if request.state == "locked" else request.detailed_merge_status
        mergeability, blocked_by = mergeability_of(status)
        checks = self._checks.of(number, pull.head)
        pull = replace(
            pull,
            state="open",
            is_draft=request.draft,
            is_queued=request.merge_when_pipeline_succeeds and self._is_on_train(number),
            mergeability=mergeability,
            blocked_by=blocked_by,
            checks=(_REQUIRED_PIPELINE,) if not checks and status == "ci_must_pass" else checks,
        )
        return self._with_reviews(pull)

    def _is_on_train(self, number: int) -> bool:
        if not self._project().merge_trains_enabled:
            return False
        reply = self._api.get(f"merge_trains/merge_requests/{number}", accept=(404,))
        return reply.status != 404 and bool(parse(reply.data, Car).id)

    def _with_reviews(self, pull: PullRequest) -> PullRequest:
        api, path = self._api, f"merge_requests/{pull.number}"
        approvals = parse(api.get(f"{path}/approvals").data, Approvals).approved_by
        approvals = [approval for approval in approvals if api.standing(approval.user.id) == "writer"]
        reviewers = parse(api.get_all(f"{path}/reviewers"), list[Reviewer])
        discussions = parse(api.get_all(f"{path}/discussions"), list[Discussion])
        events = reviews.system_notes(discussions)
        objecting = [user for user in reviews.objectors(reviewers, events) if api.standing(user.id) == "writer"]
        drop = reviews.last_drop(events)
        # Read last, so that no push before one of these events is missing.
        versions = parse(api.get_all(f"{path}/versions"), list[Version]) if approvals or objecting or drop else []
        if drop and reviews.head_at(drop[0], versions) == pull.head:
            pull = replace(pull, blocked_by=drop[1])
        return replace(
            pull,
            reviews=reviews.reviews_of(approvals, objecting, events, versions),
            comments=reviews.comments_of(discussions, pull.head, api.standing),
        )
