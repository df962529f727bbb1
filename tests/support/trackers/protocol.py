"""What the shared suite needs to know about a provider.

To join the suite, add a Backend subclass to BACKENDS in tests/support/trackers/backends.py. Run one with
`pytest tests/tracker -k <name>`. A test that is only for some backends names them with `@on(...)`.
"""

import json
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from lorenz.tracker.connection import Connection
from lorenz.workflow.load import load_workflow
from tests.support.trackers.standin import Request, StandIn

Call = tuple[str, dict[str, Any]]  # A tool's name and arguments.
FAULTS = (
    *("timeout", "server_error", "html_page", "sign_in_page", "empty_reply"),
    *("expired_token", "rate_limit", "partial_page"),
)


def on(*kinds):
    return pytest.mark.parametrize("backend", [case(kind) for kind in kinds], indirect=True)


def case(kind, *more):
    """One set of a test's parameters, with the backend first."""
    return pytest.param(kind, *more, id="-".join([kind.name, *more]), marks=kind.marks)


class Ref(NamedTuple):
    id: str
    identifier: str


class Backend:
    """The tracker as its people see it. Its methods change the stand-in's state directly, not through Lorenz.

    The states are Todo, In Progress and Done. A test that a flag rules out is not collected.
    """

    name: str  # In test ids.
    pack: str  # The prefix of its tools.
    server: StandIn | None = None  # Set in `__init__`, unless `remote` is false.
    secret = "stand-in-secret-0123"  # Use it as the credential: no error may show it.
    person: str  # The name to show for the author of `person_comments`.
    page_size = 50  # The most issues that the stand-in puts on a page.
    many_comments = 120  # More than a page of them.

    marks: tuple[pytest.MarkDecorator, ...] = ()  # For each of its tests.
    remote = True
    faults: tuple[str, ...] = FAULTS
    cursors = True  # Listings are paged, and `server.fault_bad_cursor` is written.
    blockers = True
    checks_states = True  # `check()` reports an active state that the tracker lacks.
    resends = False  # The service drops a repeated write, so one whose reply is lost is sent again.
    creates = False  # An agent can make an issue.
    raw_comments = False  # `raw_comment_call` is written.
    review_state = "Review"  # As its starter has it.

    def __init__(self, folder: Path):
        self.folder = folder

    def config(self) -> dict[str, Any]:
        """The entry of `trackers`, with `provider`. It must name the stand-in's address."""
        raise NotImplementedError

    def seed(self, title: str, state: str = "Todo", description: str = "") -> Ref:
        """A new issue within the workflow's scope."""
        raise NotImplementedError

    def move(self, issue_id: str, state: str) -> None:
        raise NotImplementedError

    def state(self, issue_id: str) -> str:
        raise NotImplementedError

    def delete(self, issue_id: str) -> None:
        raise NotImplementedError

    def block(self, issue_id: str, by: str) -> None:
        raise NotImplementedError

    def label(self, issue_id: str, *labels: str) -> None:
        raise NotImplementedError

    def parent(self, issue_id: str) -> str | None:
        """The id of the issue that it is shown to be a part of."""
        raise NotImplementedError

    def spoil(self, issue_id: str) -> None:
        """Keep listing the issue, in a form that can't be read."""
        raise NotImplementedError

    def person_comments(self, issue_id: str, text: str) -> Any:
        """If the service allows it, under the very account that Lorenz uses. Returns a handle for `person_edits`."""
        raise NotImplementedError

    def person_edits(self, issue_id: str, comment: Any, text: str) -> None:
        raise NotImplementedError

    def comments(self, issue_id: str) -> list[str]:
        """The text of every comment, whoever wrote it."""
        raise NotImplementedError

    def set_clock(self) -> None:
        """To the present, if the stand-in has a clock of its own."""

    def settle(self) -> None:
        """Wait until the changes so far are old enough for a poll to be a quiet one."""

    def status_call(self, issue_id: str, status: str) -> Call:
        return f"{self.pack}_update_status", {"issueId": issue_id, "status": status}

    def comment_call(self, issue_id: str, text: str) -> Call:
        return f"{self.pack}_comment", {"issueId": issue_id, "body": text}

    def read_call(self, issue_id: str) -> Call:
        return f"{self.pack}_read_issue", {"issueId": issue_id}

    def raw_comment_call(self, issue_id: str, text: str) -> Call:
        """Post a comment through the raw API tool."""
        raise NotImplementedError

    def create_calls(self, title: str) -> list[Call]:
        """One for each tool that can make an issue."""
        return [(f"{self.pack}_create_issue", {"title": title})]

    def other_calls(self, issue_id: str) -> list[Call]:
        """A call that succeeds for each tool but the three above. It may seed what they need."""
        return []

    def is_write(self, request: Request) -> bool:
        return request.method != "GET"

    def quiet_poll_budget(self, issues: int, running: int) -> int:
        """The most requests that `candidates` and `by_ids` may take together when nothing has changed."""
        return -(-issues // self.page_size) + -(-running // self.page_size) + 3

    def close(self) -> None:
        if self.server:
            self.server.close()

    def workflow(self, **overrides) -> dict[str, Any]:
        states = {"active_states": ["Todo", "In Progress"], "terminal_states": ["Done"]}
        return {"tracker": {"kind": "team"}, "trackers": {"team": states | self.config() | overrides}}

    def connect(self, tools=None, delivers=False, **overrides) -> Connection:
        """As a new Tracker process would, from a workflow file."""
        workflow = self.workflow(**overrides) | ({"tools": tools} if tools else {})
        if delivers:
            workflow |= {"workspace": {"repo": str(self.folder)}, "delivery": {"review_state": self.review_state}}
        source = f"---\n{json.dumps(workflow, indent=1)}\n---\n"
        environ = {"HOME": str(self.folder)}
        return Connection(load_workflow(self.folder / "WORKFLOW.md", source=source, environ=environ).tracker)
