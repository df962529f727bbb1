"""The `gitea` tracker's requests."""

import threading
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

from msgspec import Struct

from lorenz.model.forge import Standing
from lorenz.model.json_values import Json, dig, first_text
from lorenz.remote.api_paths import GITEA_API_PATH, site_of
from lorenz.remote.errors import RemoteError, after_creation
from lorenz.remote.gitea import PAGE_SIZE, Api
from lorenz.remote.http import Reply, segment
from lorenz.sdk import Attachment, Blocker, Finding, TrackerError, TrackerSettings
from lorenz.tracker.gitea.dependencies import Dependencies
from lorenz.tracker.gitea.raw import RULES
from lorenz.tracker.links import is_html
from lorenz.tracker.repository.client import RepositoryClient
from lorenz.tracker.repository.interface import BlockerReader, Made
from lorenz.tracker.repository.records import CommentRecord, Label, NewRecord, Record, User, convert
from lorenz.tracker.repository.service import GITEA
from lorenz.tracker.repository.states import HIDDEN_BLOCKER, Change, to_blocker

LABEL_COLOUR = "#ededed"
REDIRECTS = (301, 302, 303, 307, 308)
ACTIONS_USER = -2  # The id under which Gitea's own CI comments.


class _Asset(Struct):
    uuid: str
    name: str
    size: int


class _Api(Api):
    def request(self, method: str, path: str = "", *, accept: Collection[int] = (), **options: Any) -> Reply:
        """Refuses a renamed repository.

        It still answers reads by a redirect, so runs would start and then fail at each write.
        """
        reply = super().request(method, path, accept=(*accept, *REDIRECTS), **options)
        if reply.status in REDIRECTS and reply.status not in accept:
            fix = "If the repository was renamed or transferred, put its new name in tracker.repo."
            raise RemoteError(f"gitea api status {reply.status}: {self.repo}, or the server, has moved. {fix}")
        return reply


class GiteaClient(RepositoryClient):
    service, rules = GITEA, RULES
    api: Api
    page_size = PAGE_SIZE
    max_label_length = 255

    def __init__(self, settings: TrackerSettings) -> None:
        super().__init__(settings)
        self.api = _Api(settings.endpoint or "", settings.api_key or "", self.repo, GITEA.credential_fix)
        self._dependencies = Dependencies(self.api, self.record, self.confirm_repository)
        self._making_label = threading.Lock()  # Gitea lets two labels have one name.

    def fields_of(self, raw: Json) -> Json:
        repo = first_text(raw, "repository.full_name") or ""
        return raw | {"labels": raw.get("labels") or (), "repo": repo, "is_issue": self.is_issue(raw)}

    def list_labelled(self, only_open: bool) -> list[Any]:
        return self.api.get_all("issues", type="issues", labels=self.label, state="open" if only_open else "all")[::-1]

    def first_page(self, labelled: bool) -> Any:
        filters: Json = {"labels": self.label, "state": "all"} if labelled else {}
        return self.api.get("issues", type="issues", limit=1, **filters).data

    def issue_or_none(self, number: int) -> Any:
        return self.issue_in(self.api.get(f"issues/{number}", accept=(404,)), number)

    def blocker_reader(self, found: Sequence[Any]) -> BlockerReader:
        listed = {dig(raw, "id"): raw for raw in found}

        def blockers_of(record: Record) -> tuple[Blocker, ...]:
            # Gitea closes no issue while a dependency is open.
            blockers = self._dependencies.of(record, listed) if record.is_open else ()
            # One that the token may not read comes as a blank record, which does not even say if it is closed.
            return tuple(to_blocker(each, GITEA, self.settings) if each.number else HIDDEN_BLOCKER for each in blockers)

        return blockers_of

    def apply(self, record: Record, change: Change) -> None:
        path = f"issues/{record.number}"
        if change.add:
            self._add_labels(record.number, [change.add])
        if change.close_as and self.api.write("PATCH", path, {"state": "closed"}, accept=(412,)).status == 412:
            name = GITEA.identifier(record.number)
            raise TrackerError(f"Gitea won't close {name} while it has open dependencies. Close or remove them.")
        for label in change.remove:
            self.api.write("DELETE", f"{path}/labels/{label.id}")
        if change.reopen:
            self.api.write("PATCH", path, {"state": "open"})

    def create(self, new: NewRecord, made: Made) -> Any:
        """A new issue takes labels only by their ids."""
        fields = {
            "title": new.title,
            "body": f"Part of #{new.parent.number}.\n\n{new.body}".strip() if new.parent else new.body,
            "labels": [label.id for label in new.labels if label.id],
            "assignees": [user.login for user in new.assignees],
        }
        raw = self.api.write("POST", "issues", fields).data
        number = self.report_new(raw, made)
        if names := [label.name for label in new.labels if not label.id]:
            with after_creation(GITEA.identifier(number)):
                self._add_labels(number, names)
                return self.read(number)
        return raw

    def link_parent(self, part: Record, parent: Record) -> None:
        """Gitea has no sub-issues. It shows the reference in the part's text on the parent."""

    def link_blocker(self, part: Record, blocker: Record) -> None:
        owner, _, name = blocker.repo.partition("/")
        link = {"owner": owner, "repo": name, "index": blocker.number}
        self.api.write("POST", f"issues/{part.number}/dependencies", link)

    def list_comments(self, number: int) -> list[Any]:
        return self.api.get_all(self._comments_path(number))

    def send_comment(self, number: int | None, text: str, comment_id: int | None) -> Any:
        route = ("PATCH", f"issues/comments/{comment_id}") if comment_id else ("POST", self._comments_path(number or 0))
        return self.api.write(*route, {"body": text}).data

    def to_comment(self, number: int | None, raw: Any) -> CommentRecord:
        if first_text(raw, "original_author"):  # An imported comment's `user` is whoever ran the import.
            raw = raw | {"user": None}
        if dig(raw, "assets") and not (first_text(raw, "body") or "").strip():  # A file alone may answer a question.
            raw = raw | {"body": "\n".join(f"(attachment: {file.name})" for file in self.files_in(raw))}
        return super().to_comment(number, raw)

    def standing(self, user: User) -> Standing:
        if user.id == ACTIONS_USER:
            return "bot"
        return "writer" if self.api.may_write(user.login) else "outsider"

    def files_in(self, raw: Json) -> list[Attachment]:
        site, body = site_of(self.api.base_url, GITEA_API_PATH), first_text(raw, "body") or ""
        files = []
        for asset in convert(raw.get("assets") or [], list[_Asset], "Gitea's list of files"):
            # Not `browser_download_url`, whose host may differ from the endpoint's and would then get no token.
            path, subject = f"/attachments/{segment(asset.uuid)}", f"gitea file {asset.name}"
            read = partial(self.api.download, site + path, subject, signed_in=True, may_be_html=is_html(asset.name))
            link = next((each for each in (site + path, path, path[1:]) if each in body), None)
            files.append(Attachment(id=asset.uuid, name=asset.name, read=read, size=asset.size, link=link))
        return files

    def label_name(self, number: int, segment: str) -> str:
        """Gitea removes a label by its id."""
        raw = self.issue_or_none(number)
        for label in self.record(raw).labels if raw else ():
            if str(label.id) == segment:
                return label.name
        raise TrackerError(f"Nothing was changed: #{number} has no label with the id {segment}.")

    def check_scope(self) -> Finding | str:
        """The filter wants each label of the repository that has this name, and takes no other in its place."""
        every = map(self.record, self.api.get_all("issues", type="issues", state="open"))
        labelled = {record.number for record in every if self.has_label(record)}
        if missed := labelled - {dig(raw, "number") for raw in self.list_labelled(only_open=True)}:
            cause = f"{self.repo} and its owner have several labels named {self.label}"
            return Finding("scope", "error", f"{cause}, so Gitea does not list #{min(missed)}. Keep only one.")
        return super().check_scope()

    def check_writers(self) -> Finding | str:
        if not self.api.may_write(self.own_login()):
            fix = "Give it write access."
            return Finding("writers", "error", f"the token's account can't label the issues of {self.repo}. {fix}")
        if self.api.hidden_teams():
            cause = "the token can't tell whether some users may write, and their comments would hold up the others"
            return Finding("writers", "warning", f"{cause}. {self.api.teams_fix()}")
        return "the token may ask who can push, and so whose comments count"

    def _comments_path(self, number: int) -> str:
        """For a number that it lacks, Gitea answers 500 there, which would pass for an outage."""
        if self.issue_or_none(number) is None:
            self.confirm_repository()
            raise TrackerError(f"{GITEA.identifier(number)} was not found in {self.repo}")
        return f"issues/{number}/comments"

    def _add_labels(self, number: int, names: Sequence[str]) -> None:
        """Adds labels by name first, which also finds the organisation's. Gitea ignores an unknown name in silence."""
        path = f"issues/{number}/labels"
        reply = self.api.write("POST", path, {"labels": names})
        attached = {label.name.lower() for label in _labels(reply.data)}
        if missing := [name for name in names if name.lower() not in attached]:
            self.api.write("POST", path, {"labels": [self._label_id(name) for name in missing]})

    def _label_id(self, name: str) -> int | None:
        with self._making_label:
            for label in _labels(self.api.get_all("labels")):
                if label.name.lower() == name.lower():
                    return label.id
            made = self.api.write("POST", "labels", {"name": name, "color": LABEL_COLOUR}).data
            return convert(made, Label, "Gitea's record of a new label").id


def _labels(raw: Any) -> list[Label]:
    return convert(raw, list[Label], "Gitea's list of labels")
