"""The `github` tracker's requests."""

from collections.abc import Sequence
from typing import Any

from lorenz.model.forge import Standing
from lorenz.model.json_values import Json, first_text
from lorenz.remote.github import PAGE_SIZE, Api
from lorenz.remote.github_app import sign_in_as_app
from lorenz.remote.http import Reply, segment
from lorenz.sdk import Attachment, Blocker, Finding, TrackerError, TrackerSettings
from lorenz.tracker.github.files import Files
from lorenz.tracker.github.raw import RULES
from lorenz.tracker.repository.client import RepositoryClient
from lorenz.tracker.repository.interface import BlockerReader, Made
from lorenz.tracker.repository.raw import Request
from lorenz.tracker.repository.records import NewRecord, Record, User
from lorenz.tracker.repository.service import GITHUB
from lorenz.tracker.repository.states import Change

SHORT_LIVED_TOKENS = {"ghs_": "an hour", "ghu_": "eight hours"}  # By their prefix: an App's, and an App's for a user.


class GitHubClient(RepositoryClient):
    service, rules = GITHUB, RULES
    api: Api
    page_size = PAGE_SIZE
    max_label_length = 50
    keeps_reason = True

    def __init__(self, settings: TrackerSettings) -> None:
        super().__init__(settings)
        self.api = Api(settings)
        if "app_id" in settings.options:
            sign_in_as_app(self.api, settings, "write access to Issues and Pull requests, and read access to Contents")
        self._files = Files(self.api)

    def fields_of(self, raw: Json) -> Json:
        labels = raw.get("labels")
        if isinstance(labels, list):
            labels = [{"name": label} if isinstance(label, str) else label for label in labels]
        return raw | {"labels": labels, "repo": "/".join((first_text(raw, "html_url") or "").split("/")[-4:-2])}

    def list_labelled(self, only_open: bool) -> list[Any]:
        state = "open" if only_open else "all"
        return self.api.get_all("issues", labels=self.label, state=state, sort="created", direction="asc")

    def first_page(self, labelled: bool) -> Any:
        filters: Json = {"labels": self.label, "state": "all"} if labelled else {}
        return self.api.get("issues", per_page=1, **filters).data

    def issue_or_none(self, number: int) -> Any:
        """None: never there, deleted or transferred."""
        reply = self.api.get(f"issues/{number}", accept=(301, 404, 410))
        if reply.status == 410 and "disabled" in reply.text:
            raise TrackerError(f"github api status 410: issues are turned off in {self.repo}. Turn them on.")
        return None if reply.status == 301 else self.issue_in(reply, number)

    def blocker_reader(self, found: Sequence[Any]) -> BlockerReader:
        def blockers_of(record: Record) -> tuple[Blocker, ...]:
            summary, path = record.issue_dependencies_summary, f"issues/{record.number}/dependencies/blocked_by"
            return self.counted_blockers(record, summary.blocked_by if summary else 0, lambda: self.api.get_all(path))

        return blockers_of

    def apply(self, record: Record, change: Change) -> None:
        path = f"issues/{record.number}"
        if change.add:
            self.api.write("POST", f"{path}/labels", {"labels": [change.add]})
        if change.close_as:
            self.api.write("PATCH", path, {"state": "closed", "state_reason": change.close_as})
        for label in change.remove:
            self.api.write("DELETE", f"{path}/labels/{segment(label.name)}", accept=(404,))
        if change.reopen:
            self.api.write("PATCH", path, {"state": "open"})

    def create(self, new: NewRecord, made: Made) -> Any:
        names = {"labels": [label.name for label in new.labels], "assignees": [user.login for user in new.assignees]}
        raw = self.api.write("POST", "issues", {"title": new.title, "body": new.body, **names})
        self.report_new(raw, made)
        return raw

    def link_parent(self, part: Record, parent: Record) -> None:
        self.api.write("POST", f"issues/{parent.number}/sub_issues", {"sub_issue_id": part.id})

    def link_blocker(self, part: Record, blocker: Record) -> None:
        self.api.write("POST", f"issues/{part.number}/dependencies/blocked_by", {"issue_id": blocker.id})

    def list_comments(self, number: int) -> list[Any]:
        return self.api.get_all(f"issues/{number}/comments")

    def send_comment(self, number: int | None, text: str, comment_id: int | None) -> Any:
        route = ("PATCH", f"issues/comments/{comment_id}") if comment_id else ("POST", f"issues/{number}/comments")
        return self.api.write(*route, {"body": text})

    def standing(self, user: User) -> Standing:
        if user.type == "Bot":
            return "bot"
        return "writer" if self.api.may_write(user.login) else "outsider"

    def files_in(self, raw: Json) -> list[Attachment]:
        return self._files.linked_in(first_text(raw, "body"))

    def prepare_files(self, files: list[Attachment], number: int, raw: Json) -> list[Attachment]:
        return self._files.with_signed_addresses(files, number, raw)

    def send_raw(self, request: Request) -> Reply:
        return self.api.raw(request.method, request.path, request.query, request.body)

    def check_credential(self) -> Finding | str:
        token = self.api.token()
        if self.api.tokens:
            return f"the GitHub App is installed on {self.repo}"
        login = self._login_if_any()
        if lifetime := SHORT_LIVED_TOKENS.get(token[:4]):
            fix = "Set tracker.app_id and tracker.private_key, and Lorenz renews its own."
            return Finding("credential", "warning", f"the token is a GitHub App's, and ends within {lifetime}. {fix}")
        return f"signed in to GitHub as {login}" if login else "GitHub knows the token"

    def check_writing(self) -> Finding | str:
        if isinstance(found := super().check_writing(), Finding):
            return found
        # Anyone may open an issue in a public repository, and GitHub then drops its labels.
        if (login := self._login_if_any()) and not self.api.may_write(login):
            cause = f"{login} may not push to {self.repo}, so GitHub would drop the labels of new issues"
            return Finding("writing", "error", f"{cause}. Give that account write access.")
        pull = self.api.send("POST", "pulls", {"head": "", "base": ""}, accept=(403, 404, 422))
        if pull.status != 422:
            cause = "the token may write issues, but agents can't open pull requests with it"
            return Finding("writing", "warning", f"{cause}. If they should, give it write access to Pull requests.")
        return "the token may write issues and open pull requests"

    def check_writers(self) -> str:
        self.standing(User(self.repo.partition("/")[0]))
        return "the token may ask who can push, and so whose comments count"

    def _login_if_any(self) -> str | None:
        """An App's token is valid, and has no user."""
        return first_text(self.api.request("GET", "user", accept=(403,)).data, "login")
