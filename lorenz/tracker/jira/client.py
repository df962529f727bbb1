"""What the two ways to Jira have in common."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from lorenz.model.issue import state_key
from lorenz.remote.errors import after_creation, best_effort
from lorenz.remote.loose import dig, text
from lorenz.remote.paging import listing_of
from lorenz.remote.signature import as_listed, is_signed, user_name
from lorenz.sdk import Comment, Issue, Listing, NewComments, NewIssue, ToolError, TrackerClient, TrackerError
from lorenz.tracker.issues import is_inherited
from lorenz.tracker.jira import jql
from lorenz.tracker.jira.records import comment_text, epoch_ms, to_issue

# Automation, and a service desk's customers, who are outside the team.
UNHEARD_ACCOUNTS = ("app", "customer")
AUTHOR_NAMES = ("author.displayName", "author.display_name", "author")
ASSIGNEE_NAMES = tuple(f"assignee.{name}" for name in ("accountId", "account_id", "email", "name", "display_name"))
TARGET_NAMES = ("to.name", "to_status", "name")  # Of a transition. Some MCP servers give only its own name.


class Draft(NamedTuple):
    """An issue to make."""

    project: str
    title: str
    markdown: str
    status: str
    assignee: str | None  # None: whoever Lorenz signs in as.
    labels: Sequence[str] = ()


class JiraClient(TrackerClient):
    """The abstract methods return Jira's own records, and take Markdown."""

    @abstractmethod
    def search(self, query: str) -> list[Any]: ...

    @abstractmethod
    def look_up(self, names: Sequence[str]) -> Listing:
        """Those issues, whatever their label and assignee."""

    @abstractmethod
    def read(self, name: str) -> Any: ...

    @abstractmethod
    def transitions(self, name: str) -> Any:
        """Those that the issue can take now."""

    @abstractmethod
    def transition(self, name: str, status: str) -> None:
        """`status` names a status, or else a transition."""

    @abstractmethod
    def comments(self, name: str) -> list[Any]: ...

    @abstractmethod
    def write_comment(self, name: str, markdown: str, comment_id: str | None = None) -> Any:
        """Add one or replace one, signed."""

    @abstractmethod
    def create(self, draft: Draft) -> tuple[str, str]:
        """The new issue's id and key. It need not have reached the draft's status."""

    @abstractmethod
    def link(self, kind: str, inward: str, outward: str) -> None:
        """Between two keys. It reads from left to right: with `Blocks`, the inward issue blocks the outward one."""

    def issue(self, record: Any) -> Issue:
        return to_issue(record, self.settings.options["base_url"])

    def listing(self, records: list[Any]) -> Listing:
        return listing_of(records, lambda record: text(record, "id", "key"), self.issue)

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
        fresh = sorted((record for record in self.comments(issue_id) if _place(record) > start), key=_place)
        heard = (
            Comment(_place(record)[0], user_name(_author(record)), body)
            for record in fresh
            if (body := comment_text(record))
            and not is_signed(body)
            and dig(record, "author.accountType") not in UNHEARD_ACCOUNTS
        )
        return NewComments(tuple(heard), "{}:{}".format(*_place(fresh[-1])) if fresh else cursor)

    def all_comments(self, issue_id: str) -> Sequence[Comment]:
        return [
            as_listed(_place(record)[0], _author(record), body, dig(record, "author.accountType") == "customer")
            for record in sorted(self.comments(issue_id), key=_place)
            if (body := comment_text(record))
        ]

    def move(self, issue_id: str, state: str) -> None:
        if not self._has_status(issue_id, state):
            self.transition(issue_id, state)

    def create_issue(self, new: NewIssue, made: Callable[[str, str], None]) -> None:
        parent, state = self.read(new.parent.id), self.settings.active_states[0]
        parent_key = self.issue(parent).identifier
        fields = parent.get("fields") or parent  # Jira's labels keep their letter case, which an Issue's have lost.
        draft = Draft(
            project=parent_key.rpartition("-")[0],
            title=new.title,
            markdown=new.body,
            status=state,
            assignee=text(fields, *ASSIGNEE_NAMES) or jql.named_assignee(self.settings.assignee),
            labels=list(dict.fromkeys((jql.LABEL, *filter(is_inherited, fields.get("labels") or ())))),
        )
        issue_id, key = self.create(draft)
        made(issue_id, key)
        with after_creation(key):
            part = self.issue(self.read(key))
            made(part.id, key)  # Some MCP servers answer a creation with the key alone.
            if state_key(part.state) != state_key(state):
                self.transition(key, state)
        # Not a sub-task: those have a type of their own, and can't be split again.
        with best_effort(f"linking {key} to {parent_key}"):
            self.link("Relates", parent_key, key)
        for blocker in new.blockers:
            with best_effort(f"marking {key} as blocked by issue {blocker}"):
                self.link("Blocks", self.issue(self.read(blocker)).identifier, key)

    def status_after(self, name: str, status: str) -> str:
        """The status in which `transition` would leave the issue."""
        return text(self.find_transition(name, status), *TARGET_NAMES) or status

    def find_transition(self, name: str, status: str) -> Any:
        """None: there is none, and the issue has that status already."""
        transitions = self.transitions(name)
        if not isinstance(transitions, list):
            raise TrackerError(f"Jira's reply has no list of transitions for {name}")
        for path in TARGET_NAMES:
            for transition in transitions:
                if state_key(text(transition, path) or "") == state_key(status):
                    return transition
        if self._has_status(name, status):
            return None
        available = [text(transition, *TARGET_NAMES) for transition in transitions]
        choices = ", ".join(filter(None, available)) or "no other status"
        message = f"jira transition not found for status: {status}. The issue can move to: {choices}."
        raise ToolError(message, availableStatuses=available)

    def _has_status(self, name: str, status: str) -> bool:
        return state_key(self.issue(self.read(name)).state) == state_key(status)

    def _in_states(self, states: Sequence[str], *clauses: str) -> Listing:
        query = jql.scoped(self.settings, jql.one_of("status", states), *clauses)
        return self.listing(self.search(query) if states else [])


def issue_names(names: Sequence[str]) -> list[str]:
    return [name for name in dict.fromkeys(names) if jql.ISSUE_NAME.fullmatch(name)]


def _author(comment: Any) -> str:
    return text(comment, *AUTHOR_NAMES) or "someone"


def _place(comment: Any) -> tuple[int, int]:
    number = text(comment, "id") or ""
    return epoch_ms(text(comment, "created", "createdAt")) or 0, int(number) if number.isdecimal() else 0
