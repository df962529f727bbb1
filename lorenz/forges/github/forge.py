"""The `Forge` of one GitHub repository."""

from collections.abc import Sequence

from lorenz.forges.github import logs, merging
from lorenz.forges.github.api import ForgeApi, expecting_complete_replies
from lorenz.forges.github.doctor import Doctor
from lorenz.forges.github.reader import Reader
from lorenz.forges.github.texts import MAX_TITLE, fitted
from lorenz.model.json_values import dig
from lorenz.remote.errors import outcome_unknown
from lorenz.remote.http import segment
from lorenz.sdk import Finding, Forge, ForgeCheck, ForgeError, ForgeSettings, GitAccess, MergeMethod, PullRequest


class GitHubForge(Forge):
    def __init__(self, settings: ForgeSettings) -> None:
        super().__init__(settings)
        self._api = ForgeApi(settings)
        self._reader = Reader(self._api)

    @expecting_complete_replies()
    def git_access(self) -> GitAccess:
        return self._api.git_access()

    @expecting_complete_replies()
    def find(self, branch: str) -> int | None:
        listed = self._api.get_all("pulls", head=f"{self._api.owner}:{branch}", state="all")
        # The filter names only the owner, who may also have a fork with such a branch.
        own = [
            (pull["state"] == "open", int(pull["number"]))
            for pull in listed
            if pull["head"]["ref"] == branch and dig(pull, "head", "repo", "id") == pull["base"]["repo"]["id"]
        ]
        return max(own)[1] if own else None

    @expecting_complete_replies()
    def targeting(self, branch: str) -> Sequence[int]:
        return sorted(pull["number"] for pull in self._api.get_all("pulls", base=branch, state="open"))

    @expecting_complete_replies()
    def open(self, branch: str, base: str, title: str, body: str) -> int:
        title, body = title[:MAX_TITLE], fitted(body)
        new = {"head": branch, "base": base, "title": title, "body": body, "draft": False}
        reply = self._api.send("POST", "pulls", new, accept=(422,))
        if reply.status == 422:
            errors = reply.data.get("errors") or [reply.data]
            said = "; ".join(str(dig(each, "message") or each) for each in errors)
            raise ForgeError(f"github opened no pull request from {branch} to {base}: {self._api.redact(said)}")
        return int(reply.data["number"])

    @expecting_complete_replies()
    def read(self, number: int) -> PullRequest:
        return self._reader.read(number)

    @expecting_complete_replies()
    def poll(self, numbers: Sequence[int]) -> Sequence[PullRequest]:
        return self._reader.poll(numbers)

    @expecting_complete_replies()
    def log(self, check: ForgeCheck) -> str | None:
        return logs.output_of(self._api, check)

    @expecting_complete_replies()
    def comment(self, number: int, markdown: str, thread: str | None = None) -> None:
        path = f"pulls/{number}/comments/{segment(thread)}/replies" if thread else f"issues/{number}/comments"
        if not dig(self._api.write("POST", path, {"body": fitted(markdown)}), "id"):
            raise outcome_unknown(f"github did not confirm the comment on pull request {number}")

    @expecting_complete_replies()
    def retarget(self, number: int, base: str) -> None:
        if dig(self._api.send("PATCH", f"pulls/{number}", {"base": base}).data, "base", "ref") != base:
            raise outcome_unknown(f"github did not confirm that pull request {number} now targets {base}")

    @expecting_complete_replies()
    def merge(self, pull: PullRequest, method: MergeMethod, title: str, body: str) -> None:
        merging.merge(self._api, self._reader, pull, method, title, body)

    @expecting_complete_replies()
    def has_queue(self, number: int) -> bool:
        return bool(self._reader.state(number)["isMergeQueueEnabled"])

    def check(self, base: str | None) -> Sequence[Finding]:
        return Doctor(self._api, base).findings()
