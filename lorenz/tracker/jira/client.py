"""What the REST and MCP clients of Jira have in common."""

import logging
import math
import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from lorenz.model.issue import state_key
from lorenz.model.json_values import Json, dig, first_text, first_value
from lorenz.remote.errors import after_creation, best_effort
from lorenz.remote.paging import listing_of
from lorenz.remote.signature import as_listed, is_signed, user_name
from lorenz.sdk import (
    Attachment,
    Comment,
    Issue,
    Listing,
    NewComments,
    NewIssue,
    ToolError,
    TrackerClient,
    TrackerError,
)
from lorenz.tracker.issues import is_inherited, workflow_states
from lorenz.tracker.jira import jql
from lorenz.tracker.jira.authors import Authors, account
from lorenz.tracker.jira.from_adf import from_adf
from lorenz.tracker.jira.records import FIELDS, Dialect, comment_text, epoch_ms, fields_of, to_issue
from lorenz.tracker.jira.statuses import Statuses, is_named

log = logging.getLogger(__name__)

UPLOAD_MS = 5 * 60_000  # A file that is attached this soon after an issue was made came with it.
AUTHOR_NAMES = ("author.displayName", "author.display_name", "author")
ASSIGNEE_NAMES = tuple(f"assignee.{name}" for name in ("accountId", "account_id", "email", "name", "display_name"))
# The transitions of Jira's classic workflow, for MCP servers that don't say where one leads.
CLASSIC_TARGETS = {
    "start progress": "In Progress",
    "resolve issue": "Resolved",
    "close issue": "Closed",
    "reopen issue": "Reopened",
}


class Draft(NamedTuple):
    """An issue to make."""

    project: str
    title: str
    markdown: str
    status: str
    assignee: str | None  # None: whoever Lorenz signs in as.
    fields: Json  # Any others, by their ids.
    labels: Sequence[str] = ()
    parent: str | None = None  # The issue from which any other field that Jira requires is copied.


class JiraClient(TrackerClient):
    """The abstract methods return Jira's own records, and take Markdown."""

    @abstractmethod
    def search(self, query: str) -> list[Any]: ...

    @abstractmethod
    def look_up(self, names: Sequence[str]) -> Listing:
        """Those issues, whatever their label and assignee."""

    @abstractmethod
    def read(self, name: str, field_ids: Sequence[str] = FIELDS) -> Any: ...

    @abstractmethod
    def transitions(self, name: str) -> Any:
        """Those that the issue can take now."""

    @abstractmethod
    def transition(self, name: str, status: str, given: Json | None = None) -> None:
        """`status` names a status, or else a transition. `given` has fields for its screen."""

    @abstractmethod
    def comments(self, name: str) -> list[Any]: ...

    @abstractmethod
    def write_comment(self, name: str, markdown: str, comment_id: str | None = None) -> Any:
        """Add one or replace one, signed."""

    @abstractmethod
    def file_reader(self, name: str) -> Callable[[Json], Iterable[bytes]]:
        """It takes the record of one of this issue's attachments."""

    @abstractmethod
    def create(self, draft: Draft) -> tuple[str, str]:
        """The new issue's id and key. It need not have reached the draft's status."""

    @abstractmethod
    def link(self, kind: str, inward: str, outward: str) -> None:
        """Between two keys. It reads from left to right: with `Blocks`, the inward issue blocks the outward one."""

    def markdown(self, value: Any) -> str:
        """A description or a comment, as Markdown."""
        return from_adf(value)

    def statuses(self) -> Statuses:
        return Statuses(workflow_states(self.settings))

    def issue(self, record: Any) -> Issue:
        return to_issue(record, self.settings.options["base_url"], self._dialect())

    def listing(self, records: list[Any]) -> Listing:
        read = partial(to_issue, base_url=self.settings.options["base_url"], dialect=self._dialect())
        return listing_of(records, lambda record: first_text(record, "id", "key"), read)

    def candidates(self) -> Listing:
        return self._in_states(self.settings.active_states, jql.assigned(self.settings), jql.LABELLED)

    def by_states(self, states: Sequence[str]) -> Listing:
        return self._in_states(states)

    def comment(self, issue_id: str, markdown: str) -> bool:
        self.write_comment(issue_id, markdown)
        return True

    def new_comments(self, issue_id: str, cursor: str) -> NewComments:
        """A cursor is a time in milliseconds: the issue's last change, or with `:id` that of the last comment seen."""
        time, _, last_id = cursor.partition(":")
        start = int(time), int(last_id) if last_id else math.inf
        fresh = sorted((record for record in self.comments(issue_id) if _sort_key(record) > start), key=_sort_key)
        theirs = [(record, body) for record, body in self._with_texts(fresh) if not is_signed(body)]
        steering = tuple(self._steering_comments(issue_id, theirs)) if theirs else ()
        return NewComments(steering, "{}:{}".format(*_sort_key(fresh[-1])) if fresh else cursor)

    def all_comments(self, issue_id: str) -> Sequence[Comment]:
        comments, authors = self._with_texts(sorted(self.comments(issue_id), key=_sort_key)), self.authors(issue_id)
        return [
            as_listed(_sort_key(record)[0], _author(record), body, authors.may_be_customer(record))
            for record, body in comments
        ]

    def authors(self, name: str) -> Authors:
        return self._authors(self.read(name, Authors.FIELDS))

    def project_type(self, record: Any) -> str | None:
        return first_text(fields_of(record), "project.projectTypeKey")

    def attachments(self, issue_id: str) -> Sequence[Attachment]:
        """Jira stores the files of comments on the issue too, so they are told apart by their authors."""
        record = self.read(issue_id, ("attachment", "description", "created", *Authors.FIELDS))
        fields, authors = fields_of(record), self._authors(record)
        files = sorted(first_value(fields, "attachment", "attachments") or (), key=_sort_key)
        own = [file for file in files if _is_part_of_issue(file, fields)]
        later = [file for file in files if file not in own]
        team = {account(file.get("author")) for file in later if not authors.objection(file)}
        if authors.is_service_desk and any(authors.objection(file) for file in later):
            team |= {
                account(dig(comment, "author")) for comment in self.comments(issue_id) if not authors.objection(comment)
            }
        read = self.file_reader(issue_id)
        return [
            Attachment(
                id=first_text(file, "id", "url") or f"{file['filename']} {file.get('created')}",
                name=file["filename"],
                read=partial(read, file),
                size=file.get("size"),
                link=f"(attachment: {file['filename']})",
            )
            for file in (*own, *(file for file in later if account(file.get("author")) in team))
        ]

    def move(self, issue_id: str, state: str) -> None:
        if not self._has_status(issue_id, state):
            self.transition(issue_id, state)

    def create_issue(self, new: NewIssue, made: Callable[[str, str], None]) -> None:
        parent, state = self.read(new.parent.id), self.settings.active_states[0]
        parent_key = self.issue(parent).identifier
        fields = fields_of(parent)  # Jira's labels keep their letter case, which an Issue's have lost.
        draft = Draft(
            project=parent_key.rpartition("-")[0],
            title=new.title,
            markdown=new.body,
            status=state,
            assignee=first_text(fields, *ASSIGNEE_NAMES) or jql.named_assignee(self.settings.assignee),
            fields=self.settings.options["create_fields"],
            parent=parent_key,
            labels=list(dict.fromkeys((jql.LABEL, *filter(is_inherited, fields.get("labels") or ())))),
        )
        issue_id, key = self.create(draft)
        made(issue_id, key)
        with after_creation(key):
            part = self.issue(self.read(key))
            made(part.id, key)  # Some MCP servers answer a creation with the key alone.
            if state_key(part.state) != state_key(state):
                self.transition(key, state)
        link_types = self.settings.options["link_types"]
        # Not a sub-task: those have a type of their own, and can't be split again.
        with best_effort(f"linking {key} to {parent_key}"):
            self.link(link_types["relates"] or "Relates", parent_key, key)
        for blocker in new.blockers:
            with best_effort(f"marking {key} as blocked by issue {blocker}"):
                self.link(link_types["blocks"] or "Blocks", self.issue(self.read(blocker)).identifier, key)

    def status_after(self, name: str, status: str) -> str:
        """The status in which `transition` would leave the issue."""
        chosen = self.find_transition(name, status)
        return self.target(chosen) if chosen else status

    def target(self, transition: Any) -> str:
        """The status that it leads to. Some MCP servers give only its own name."""
        name = first_text(transition, "name") or ""
        targets = CLASSIC_TARGETS | self.settings.options.get("mcp", {}).get("transitions", {})
        return self.statuses().name(first_value(transition, "to", "to_status")) or targets.get(state_key(name), name)

    def find_transition(self, name: str, status: str) -> Any:
        """None: there is none, and the issue has that status already."""
        transitions = self.transitions(name)
        if not isinstance(transitions, list):
            raise TrackerError(f"Jira's reply has no list of transitions for {name}")
        by_target = (each for each in transitions if state_key(self.target(each)) == state_key(status))
        by_shown_target = (each for each in transitions if is_named(dig(each, "to"), status))
        by_own_name = (each for each in transitions if is_named(each, status))
        if chosen := next(chain(by_target, by_shown_target, by_own_name), None):
            return chosen
        if self._has_status(name, status):
            return None
        available = list(map(self.target, transitions))
        choices = ", ".join(filter(None, available)) or "no other status"
        message = f"jira transition not found for status: {status}. The issue can move to: {choices}."
        if any(not first_value(each, "to", "to_status") for each in transitions):
            message += " The server names only transitions: say where each leads under tracker.mcp.transitions."
        raise ToolError(message, availableStatuses=available)

    def _has_status(self, name: str, status: str) -> bool:
        return state_key(self.issue(self.read(name)).state) == state_key(status)

    def _in_states(self, states: Sequence[str], *clauses: str) -> Listing:
        if not states:
            return Listing()
        values = chain.from_iterable(map(self.statuses().search_values, states))
        return self.listing(self.search(jql.scoped(self.settings, jql.one_of("status", values), *clauses)))

    def _authors(self, record: Any) -> Authors:
        return Authors(dig(fields_of(record), "assignee"), self.project_type(record), self.settings.options["users"])

    def _dialect(self) -> Dialect:
        return Dialect(self.markdown, self.statuses(), self.settings.options["link_types"]["blocks"])

    def _with_texts(self, comments: Sequence[Any]) -> list[tuple[Any, str]]:
        return [(record, body) for record in comments if (body := comment_text(record, self.markdown))]

    def _steering_comments(self, issue_id: str, comments: Sequence[tuple[Any, str]]) -> Iterator[Comment]:
        authors = self.authors(issue_id)
        for record, body in comments:
            if objection := authors.objection(record, body):
                author = f"{_author(record)} ({account(dig(record, 'author'))})"
                log.warning("a comment by %s on issue %s does not steer: %s", author, issue_id, objection)
            else:
                yield Comment(_sort_key(record)[0], user_name(_author(record)), body)


def issue_names(names: Sequence[str]) -> list[str]:
    return [name for name in dict.fromkeys(names) if jql.ISSUE_NAME.fullmatch(name)]


def _is_part_of_issue(file: Json, fields: Any) -> bool:
    """It came with the issue, or the description shows it."""
    made, attached = (epoch_ms(first_text(record, "created")) for record in (fields, file))
    came_with_it = made is not None and attached is not None and attached - made <= UPLOAD_MS
    shown = rf"""['"!^(]{re.escape(file["filename"])}['"!|\])]"""  # In ADF, wiki markup or Markdown.
    return came_with_it or bool(re.search(shown, str(fields.get("description"))))


def _author(comment: Any) -> str:
    return first_text(comment, *AUTHOR_NAMES) or "someone"


def _sort_key(comment: Any) -> tuple[int, int]:
    number = first_text(comment, "id") or ""
    return epoch_ms(first_text(comment, "created", "createdAt")) or 0, int(number) if number.isdecimal() else 0
