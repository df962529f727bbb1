"""The labelled issues of one repository. A subclass makes its service's requests, which interface.py lists.

`raw` is an issue or a comment as the service sent it.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from lorenz.model.forge import Standing
from lorenz.model.issue import state_key
from lorenz.model.json_values import Json, dig, first_value
from lorenz.remote.checks import run_checks
from lorenz.remote.errors import acknowledgement, after_creation, best_effort
from lorenz.remote.http import Reply
from lorenz.remote.paging import listing_of
from lorenz.remote.signature import HIDDEN, as_listed, is_signed, sign
from lorenz.sdk import (
    Attachment,
    Blocker,
    Comment,
    Finding,
    Issue,
    Listing,
    NewComments,
    NewIssue,
    TrackerClient,
    TrackerError,
    TrackerSettings,
)
from lorenz.tracker.issues import is_inherited, workflow_states
from lorenz.tracker.links import distinct
from lorenz.tracker.repository.interface import Made, ServiceInterface
from lorenz.tracker.repository.raw import Request
from lorenz.tracker.repository.records import STATUS, CommentRecord, NewRecord, Record, convert
from lorenz.tracker.repository.states import HIDDEN_BLOCKER, change_to, state_of, to_blocker, to_issue
from lorenz.tracker.repository.steering import steering_since
from lorenz.workflow.errors import nearest


class RepositoryClient(ServiceInterface, TrackerClient):
    def __init__(self, settings: TrackerSettings) -> None:
        super().__init__(settings)
        self.repo: str = settings.options["repo"]
        self.label: str = settings.options["label"]
        self._open_pages = 1
        self._login: str | None = None
        self._blockers: dict[int, tuple[object, tuple[Blocker, ...]]] = {}

    @property
    def api_root(self) -> str:
        """The repository's path in the API."""
        return f"repos/{self.repo}"

    def label_name(self, number: int, segment: str) -> str:
        """The name of the label that a raw call's path would take off this issue."""
        return segment

    def send_raw(self, request: Request) -> Reply:
        """It follows no redirect, and returns a refusal as a reply."""
        options: Json = {"params": request.query, "json": request.body, "accept": range(300, 500)}
        return self.api.request(request.method, request.path, expect_json=False, **options)

    def by_states(self, states: Sequence[str]) -> Listing:
        wanted, settings = set(map(state_key, states)), self.settings
        found = self._labelled(only_open=not any(map(settings.is_terminal, states))) if states else []
        return self.listing(found, lambda each: self.has_label(each) and state_key(state_of(each, settings)) in wanted)

    def by_ids(self, ids: Sequence[str]) -> Listing:
        def counts(record: Record) -> bool:  # A finished issue needs no label for its workspace to go.
            return self.has_label(record) or self.settings.is_terminal(state_of(record, self.settings))

        listing = self.listing(self.look_up(ids), counts)
        faults = {name: listing.unreadable.get(str(self.service.number(name))) for name in ids}
        return Listing(listing.issues, {name: fault for name, fault in faults.items() if fault})

    def has_label(self, record: Record) -> bool:
        """The service's own filter is not enough: Gitea ignores one that names no label of the repository."""
        return any(label.name.strip().lower() == self.label.lower() for label in record.labels)

    def look_up(self, names: Sequence[str]) -> list[Any]:
        numbers = list(dict.fromkeys(filter(None, map(self.service.number, names))))
        found = self.issues_or_none(numbers)
        if None in found:
            self.confirm_repository()
        return [raw for raw in found if raw]

    def issues_or_none(self, numbers: Sequence[int]) -> list[Any]:
        """From the list of open issues if that takes fewer requests. What it lacks is asked for by number."""
        listed = self._labelled(only_open=True) if len(numbers) > self._open_pages else []
        known = {dig(raw, self.number_field): raw for raw in listed}
        return [known.get(number) or self.issue_or_none(number) for number in numbers]

    def confirm_repository(self) -> None:
        """Every issue is "not found" when the repository is hidden or renamed, and that does not mean gone."""
        self._first_page(labelled=False)

    def listing(self, found: Sequence[Any], counts: Callable[[Record], bool] = lambda _: True) -> Listing:
        blockers_of = self.blocker_reader(found)

        def read(raw: Any) -> Issue | None:
            if not self.is_issue(raw) or not counts(record := self.record(raw)):
                return None
            return to_issue(record, self.service, self.settings, self.assignee(), blockers_of(record))

        return listing_of(found, lambda raw: raw.get(self.number_field), read)

    def issue(self, raw: Any) -> Issue:
        record = self.record(raw)
        return to_issue(record, self.service, self.settings, self.assignee(), self.blocker_reader([raw])(record))

    def record(self, raw: Any) -> Record:
        number = dig(raw, self.number_field)
        what = f"{self.service.name}'s record of {self.service.identifier(number) if number else 'an issue'}"
        return convert(self.fields_of(raw) if isinstance(raw, dict) else raw, Record, what)

    def to_comment(self, number: int | None, raw: Any) -> CommentRecord:
        """`number` is that of its issue."""
        return convert(raw, CommentRecord, f"{self.service.name}'s record of a comment")

    def is_issue(self, raw: Any) -> bool:
        return dig(raw, "pull_request") is None

    def is_pull_request(self, number: int) -> bool:
        return not self.is_issue(self.issue_or_none(number))

    def read(self, number: int) -> Any:
        raw = self.issue_or_none(number)
        if raw is None or not self.is_issue(raw):
            self.confirm_repository()
            fault = f"is {self.non_issue}" if raw else "was not found"
            raise TrackerError(f"{self.service.identifier(number)} {fault} in {self.repo}")
        return raw

    def issue_in(self, reply: Reply, number: int) -> Any:
        """The issue in a reply, for `issue_or_none`."""
        is_another_issue = reply.status == 200 and dig(reply.data, self.number_field) != number
        if is_another_issue or not isinstance(reply.data, dict):
            what = f"{self.service.pack} api status {reply.status}"
            raise TrackerError(f"{what}: the reply is not {self.service.identifier(number)}. Check tracker.endpoint.")
        return reply.data if reply.status == 200 else None

    def counted_blockers(
        self, record: Record, still_open: int, fetch: Callable[[], Sequence[Any]]
    ) -> tuple[Blocker, ...]:
        """For a service that counts the open ones. They are fetched again only when the issue or a count changes."""
        if not still_open:
            self._blockers.pop(record.number, None)
            return ()
        version = record.updated_at, record.issue_dependencies_summary, still_open
        known, blockers = self._blockers.get(record.number, (None, ()))
        if known != version:
            found = list(map(self.record, fetch()))
            blockers = tuple(to_blocker(other, self.service, self.settings) for other in found)
            blockers += (HIDDEN_BLOCKER,) * (still_open - sum(other.is_open for other in found))
            self._blockers[record.number] = version, blockers
        return blockers

    def move(self, issue_id: str, state: str) -> None:
        if not (number := self.service.number(issue_id)):
            raise TrackerError(f"{issue_id} is not an issue's number, such as {self.service.identifier(12)} or 12")
        record = self.record(self.read(number))
        self.apply(record, change_to(state, record, self.settings, self.keeps_reason))

    def report_new(self, raw: Any, made: Made) -> int:
        """Tell `made` of the issue in the reply to a creation, and return its number."""
        with acknowledgement():
            number: int = raw[self.number_field]
        made(str(number), self.service.identifier(number))
        return number

    def create_issue(self, new: NewIssue, made: Made) -> None:
        parent = self.record(self.read(int(new.parent.id)))
        labels = tuple(label for label in parent.labels if is_inherited(label.name) and label not in parent.statuses)
        raw = self.create(NewRecord(new.title, new.body, labels, parent.assignees or (), parent), made)
        identifier = self.service.identifier(raw[self.number_field])
        with after_creation(identifier):
            part = self.record(raw)
            with best_effort(f"linking {identifier} to its parent {new.parent.identifier}"):
                self.link_parent(part, parent)
            for blocker in new.blockers:
                with best_effort(f"marking {identifier} as blocked by {self.service.identifier(blocker)}"):
                    self.link_blocker(part, self.record(self.read(int(blocker))))
            as_issue = to_issue(part, self.service, self.settings, self.assignee(), ())
            if not (self.has_label(part) and as_issue.assigned_to_worker):
                raise TrackerError(
                    f"{self.service.name} dropped its labels or assignees, as it does for a token without push access, "
                    f"so it won't run. A person must give it those of {new.parent.identifier}."
                )

    def require_as_asked(self, new: NewRecord, raw: Any) -> None:
        """Without push access, a new issue loses its labels and assignees, and the reply is a success all the same."""
        record = self.record(raw)
        labels = {label.name.lower() for label in record.labels}
        logins = {user.login.lower() for user in record.assignees or ()}
        dropped = [f"the label {label.name}" for label in new.labels if label.name.strip().lower() not in labels]
        dropped += [
            f"the assignee {user.login}" for user in new.assignees if user.login.lower().lstrip("@") not in logins
        ]
        if dropped:
            raise TrackerError(
                f"{self.service.name} dropped {' and '.join(dropped)}, as it does for a token without push access. "
                "A person must add what is missing, or Lorenz may not run the issue."
            )

    def comments(self, number: int) -> list[CommentRecord]:
        return [self.to_comment(number, raw) for raw in self.list_comments(number)]

    def write_comment(self, number: int | None, markdown: str, comment_id: int | None = None) -> Any:
        return self.send_comment(number, sign(markdown, HIDDEN), comment_id)

    def comment(self, issue_id: str, markdown: str) -> bool:
        self.write_comment(int(issue_id), markdown)
        return True

    def standings(self) -> Callable[[CommentRecord], Standing]:
        """The standing of a comment's author. It asks about each user once."""
        of_user = cache(self.standing)
        return lambda comment: of_user(comment.user) if comment.user else "outsider"

    def new_comments(self, issue_id: str, cursor: str) -> NewComments:
        return steering_since(cursor, self.comments(int(issue_id)), self.standings(), self.update_lag, self.repo)

    def all_comments(self, issue_id: str) -> Sequence[Comment]:
        standing = self.standings()
        return [
            as_listed(each.at, each.author, each.body, is_signed(each.body) and standing(each) == "outsider")
            for each in self.comments(int(issue_id))
            if each.body
        ]

    def attachments(self, issue_id: str) -> Sequence[Attachment]:
        number, standing = int(issue_id), self.standings()
        issue = self.read(number)
        files = self.prepare_files(self.files_in(issue), number, issue)
        for raw in self.list_comments(number) if self.record(issue).comments else ():
            comment, found = self.to_comment(number, raw), self.files_in(raw)
            if found and not is_signed(comment.body or "") and standing(comment) == "writer":
                files += self.prepare_files(found, number, raw)
        return distinct(files)

    def assignee(self) -> str | None:
        name = (self.settings.assignee or "").strip().removeprefix("@")
        if name.lower() != "me":
            return name or None
        self._login = self._login or self.own_login()
        return self._login

    def own_login(self) -> str:
        if not (login := first_value(self.api.request("GET", "user").data, "login", "username")):
            raise TrackerError(f"{self.service.name}'s reply does not name the token's user. Check tracker.endpoint.")
        return str(login)

    def check(self) -> Sequence[Finding]:
        return run_checks(
            credential=self.check_credential,
            scope=self.check_scope,
            writing=self.check_writing,
            writers=self.check_writers,
            states=self._check_states,
        )

    def check_credential(self) -> Finding | str:
        return f"signed in to {self.service.name} as {self.own_login()}"

    def check_scope(self) -> Finding | str:
        def any_labelled(found: Sequence[Any]) -> bool:
            return any(self.has_label(self.record(raw)) for raw in found)

        if any_labelled(self._first_page(labelled=True)) or any_labelled(self._labelled(only_open=True)):
            return f"{self.repo} has issues with the label {self.label}"
        return Finding("scope", "warning", f"no issue of {self.repo} has the label {self.label} yet")

    def check_writing(self) -> Finding | str:
        """Any token reads a public repository. The service checks the permission, and then refuses the blank title."""
        reply = self.send_raw(Request("POST", f"{self.api_root}/issues", {}, {"title": ""}))
        if reply.status not in (400, 422):
            cause = f"the token may not write the issues of {self.repo} (status {reply.status})"
            return Finding("writing", "error", f"{cause}. {self.api.refusal_fix(reply)}")
        return "the token may write issues"

    def _check_states(self) -> Finding | str:
        """Any name can be a state, since its label is made at first use. What can go wrong is its spelling."""
        known, most = workflow_states(self.settings), self.max_label_length
        if long := [state for state in known if len(STATUS + state) > most]:
            return Finding("states", "error", f"{STATUS}{long[0]} is over a label's {most} characters")
        issues = self.listing(self._labelled(only_open=True), self.has_label).issues
        in_use = {state_key(issue.state) for issue in issues}
        for state in known:
            if state_key(state) not in in_use and (near := nearest(state, in_use - set(map(state_key, known)))):
                return Finding(
                    "states", "warning", f'the workflow has "{state}", but issues are labelled {STATUS}{near}'
                )
        return f"each state is a {STATUS} label, which is made at its first use"

    def _labelled(self, only_open: bool) -> list[Any]:
        found = self.list_labelled(only_open)
        if only_open:
            self._open_pages = len(found) // self.page_size + 1
        return found

    def _first_page(self, labelled: bool) -> list[Any]:
        if not isinstance(found := self.first_page(labelled), list):
            raise TrackerError(f"{self.service.name}'s reply has no list of issues. Check tracker.endpoint.")
        return found
