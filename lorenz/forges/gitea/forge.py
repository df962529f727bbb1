"""The `Forge` of one repository on Gitea or Forgejo."""

import re
from collections.abc import Sequence

from lorenz.forges.gitea import logs
from lorenz.forges.gitea.doctor import Doctor
from lorenz.forges.gitea.polling import Poller
from lorenz.forges.gitea.reading import Reader
from lorenz.forges.gitea.records import Pull, parse
from lorenz.model.json_values import Json, dig, first_text
from lorenz.remote.api_paths import GITEA_API_PATH
from lorenz.remote.errors import excerpt, outcome_unknown
from lorenz.remote.gitea import Api
from lorenz.remote.http import Reply
from lorenz.sdk import Finding, Forge, ForgeCheck, ForgeError, ForgeSettings, GitAccess, MergeMethod, PullRequest

CREDENTIAL_FIX = (
    "Check that forge.api_key (GITEA_TOKEN) is current, has the scopes write:repository and write:issue, "
    "and belongs to an account that may write to the repository."
)
# Gitea can't search pull requests by branch. Lorenz looks for a closed one only just after it has lost track of it, so
# the latest are enough.
RECENTLY_CLOSED = 200
REFUSALS = (404, 405, 409, 422, 423)
MAX_TITLE = 255
_DRAFT_MARK = re.compile(r"^(wip:|\[wip])", re.IGNORECASE)


def title_of(title: str) -> str:
    """The title on one line, without a prefix that would make the pull request a draft."""
    return _DRAFT_MARK.sub(r'"\1"', " ".join(title.split()))[:MAX_TITLE]


class GiteaForge(Forge):
    def __init__(self, settings: ForgeSettings) -> None:
        super().__init__(settings)
        self._token = (settings.api_key or "").strip()
        self._api = Api(settings.endpoint, self._token, settings.repo, CREDENTIAL_FIX)
        self._api.interval_key = "forge.interval_ms"
        self._reader = Reader(self._api, settings.review_bots)
        self._poller = Poller(self._api, self._reader, settings.expect_checks)

    def git_access(self) -> GitAccess:
        # Not the address that the repository reports, which could send the token to another host.
        url = f"{self.settings.endpoint.removesuffix(GITEA_API_PATH)}/{self.settings.repo}.git"
        return GitAccess(url, "oauth2", self._token)

    def find(self, branch: str) -> int | None:
        """The list ignores `head`, and the route `pulls/BASE/HEAD` prefers an old closed one to an open one."""

        def latest(pulls: list[Pull]) -> int | None:
            return max((pull.number for pull in pulls if pull.is_from(branch)), default=None)

        if number := latest(self._open_pulls()):
            return number
        closed = self._api.get_first("pulls", RECENTLY_CLOSED, state="closed", sort="recentupdate")
        return latest(parse(closed, list[Pull]))

    def targeting(self, branch: str) -> Sequence[int]:
        # Older servers ignore the filter.
        return sorted(pull.number for pull in self._open_pulls(base_branch=branch) if pull.base.label == branch)

    def open(self, branch: str, base: str, title: str, body: str) -> int:
        fields = {"head": branch, "base": base, "title": title_of(title), "body": body}
        what = f"open a pull request from {branch} to {base}"
        number = dig(self._write("POST", "pulls", fields, what).data, "number")
        if not isinstance(number, int):
            raise outcome_unknown(f"gitea did not confirm the pull request from {branch}")
        return number

    def read(self, number: int) -> PullRequest:
        pull = self._poller.read(number)
        if not pull:
            raise ForgeError(f"{self.settings.repo} has no pull request #{number}. It may have been deleted.")
        return pull

    def poll(self, numbers: Sequence[int]) -> Sequence[PullRequest]:
        return self._poller.poll(numbers)

    def log(self, check: ForgeCheck) -> str | None:
        return logs.log_of(self._api, check)

    def comment(self, number: int, markdown: str, thread: str | None = None) -> None:
        """The API can't answer in a conversation on a line, so no comment has a `thread`."""
        reply = self._write("POST", f"issues/{number}/comments", {"body": markdown}, f"comment on #{number}")
        if not first_text(reply.data, "id"):
            raise outcome_unknown(f"gitea did not confirm the comment on #{number}")

    def retarget(self, number: int, base: str) -> None:
        reply = self._write("PATCH", f"pulls/{number}", {"base": base}, f"aim #{number} at {base}")
        if dig(reply.data, "base", "label") != base:
            raise outcome_unknown(f"gitea did not confirm that #{number} now targets {base}")

    def merge(self, pull: PullRequest, method: MergeMethod, title: str, body: str) -> None:
        fields = {
            "Do": method,
            "head_commit_id": pull.head,
            "MergeTitleField": title,
            "MergeMessageField": body,
            "force_merge": False,
            "delete_branch_after_merge": False,  # If it is left out, the repository's setting decides.
        }
        self._write("POST", f"pulls/{pull.number}/merge", fields, f"merge #{pull.number}")

    def check(self, base: str | None) -> Sequence[Finding]:
        return Doctor(self._api, self._reader, base, self.settings.expect_checks).findings()

    def _open_pulls(self, **filters: str) -> list[Pull]:
        return parse(self._api.get_all("pulls", False, state="open", sort="oldest", **filters), list[Pull])

    def _write(self, method: str, path: str, fields: Json, what: str) -> Reply:
        reply = self._api.request(method, self._api.below(path), json=fields, accept=REFUSALS)
        if reply.status in REFUSALS:
            said = excerpt(self._api.redact(first_text(reply.data, "message") or "it gave no reason"), 300)
            raise ForgeError(f"gitea would not {what} in {self.settings.repo} (status {reply.status}): {said}")
        return reply
