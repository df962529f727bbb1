"""What the shared suite needs to know about a forge.

To join the suite, add a Backend subclass to BACKENDS in tests/forges/conftest.py. Run one with
`pytest tests/forges -k <name>`. A test that is only for some backends names them with `@on(...)`.
"""

from importlib import import_module
from typing import Any, Literal

import pytest

from lorenz.forges.checked import CheckedForge
from lorenz.sdk import Forge, ForgeSettings
from tests.support.trackers.standin import Request, StandIn

# Each is a `fault_<name>` of the server. `partial_page` is a reply that is cut off halfway.
FAULTS = ("server_error", "html_page", "sign_in_page", "empty_reply", "expired_token", "rate_limit", "partial_page")
# `reviewer` and `owner` may write, and `outsider` may only read. `bot` is Lorenz's own account, which may write.
# `review-bot` is an app or a bot account, on a forge that has `bots`.
User = Literal["owner", "reviewer", "outsider", "bot", "review-bot"]


def on(*kinds):
    cases = [pytest.param(kind, id=kind.name, marks=kind.marks) for kind in kinds]
    return pytest.mark.parametrize("backend", cases, indirect=True)


class Backend:
    """One repository as its people see it. Its methods act on the forge directly, not through Lorenz or `server`'s log.

    It starts with the branch `main`, which has a commit and no rules. A user's login is the name of their role.
    When a method returns, the forge shows its effect. A test that a flag rules out is not collected.
    """

    name: str  # In test ids. It is also the provider's name.
    marks: tuple[pytest.MarkDecorator, ...] = ()  # For each of its tests.
    fixture = "timing"  # `__init__` gets this fixture's value.
    server: StandIn  # Lorenz talks to it. The suite reads its `requests`, and calls `inject` and `heal`.
    endpoint: str  # The API's address, on `server`.
    repo = "acme/shop"
    secret = "stand-in-secret-0123"  # The token of `bot`: no error may show it.
    page_size = 100  # The most rows that Lorenz gets on a page of checks, comments or pull requests.
    many = 100  # Pull requests, in the test of a quiet poll's cost.

    faults: tuple[str, ...] = FAULTS
    threads = True  # A comment on a line has a `thread`, in which Lorenz can answer.
    logs = True  # A check can have a log.
    bots = True  # It tells a bot's account from a person's.
    dismissals = True  # `dismiss` is written.
    pending_reviews = True  # `draft_review` is written.
    review_texts = True  # A review has a text of its own, which is settled if the review approves or is dismissed.
    required_checks = True  # `protect(checks=...)` names checks, which are `expected` until they report.
    required_approvals = True  # `protect(approvals=...)` is written.
    outdated_rule = True  # `protect(up_to_date=True)` is written.

    def __init__(self, fixture: Any):
        raise NotImplementedError

    # Branches

    def push(self, branch: str, start: str = "main") -> str:
        """Add a commit that writes the file `notes.txt`, of three lines or more, and return it.

        A new branch begins at `start`. A commit on `main` writes another file, so it makes no conflict.
        """
        raise NotImplementedError

    def make_conflict(self, number: int) -> None:
        """Add a commit to the pull request's base that conflicts with it."""
        raise NotImplementedError

    def tip(self, branch: str) -> str | None:
        """None: there is no such branch."""
        raise NotImplementedError

    def protect(self, checks: tuple[str, ...] = (), approvals: int = 0, up_to_date: bool = False) -> None:
        """Give `main` rules, once. An admin may bypass them, where the forge has such a thing.

        Without `required_checks`, any `checks` mean that the head's checks must pass.
        """
        raise NotImplementedError

    def make_admin(self) -> None:
        """Give `bot` an admin's rights on the repository."""
        raise NotImplementedError

    def demote(self, user: User) -> None:
        """From now on the user may only read."""
        raise NotImplementedError

    # Pull requests

    def person_opens(self, branch: str, base: str = "main", draft: bool = False) -> int:
        """As `owner`, from a branch that exists."""
        raise NotImplementedError

    def fork_opens(self, branch: str) -> int:
        """As `outsider`, into `main`, from a new branch of this name in a fork."""
        raise NotImplementedError

    def person_merges(self, number: int) -> None:
        raise NotImplementedError

    def person_closes(self, number: int) -> None:
        raise NotImplementedError

    def pulls(self) -> list[int]:
        """The numbers of all, open or not, lowest first."""
        raise NotImplementedError

    def state(self, number: int) -> Literal["open", "merged", "closed"]:
        raise NotImplementedError

    def texts(self, number: int) -> tuple[str, str]:
        """The title and the body."""
        raise NotImplementedError

    # CI

    def ci(
        self,
        commit: str,
        state: Literal["pending", "passed", "failed", "cancelled", "skipped"],
        name: str = "test",
        log: str | None = None,
    ) -> None:
        """Report a check of a commit. With a name that the commit has already, it is a new attempt."""
        raise NotImplementedError

    # Reviews and comments

    def review(
        self, number: int, verdict: Literal["approve", "changes"], text: str = "", user: User = "reviewer"
    ) -> Any:
        """Of the present head. Returns a handle for `dismiss`. Without `review_texts`, the text is a comment."""
        raise NotImplementedError

    def dismiss(self, number: int, review: Any) -> None:
        raise NotImplementedError

    def draft_review(self, number: int, text: str) -> None:
        """Begin a review with a comment on line 2 of notes.txt, and don't submit it.

        It is `bot`'s, since a forge shows such a review to its author.
        """
        raise NotImplementedError

    def person_comments(self, number: int, text: str, user: User = "reviewer") -> None:
        raise NotImplementedError

    def line_comment(self, number: int, text: str, user: User = "reviewer") -> Any:
        """On line 2 of notes.txt, with no verdict. Returns a handle for `resolve`."""
        raise NotImplementedError

    def resolve(self, number: int, thread: Any) -> None:
        raise NotImplementedError

    def comments(self, number: int) -> list[str]:
        """The text of every comment, on a line or not, whoever wrote it."""
        raise NotImplementedError

    # Requests

    def is_write(self, request: Request) -> bool:
        return request.method != "GET"

    def quiet_poll_budget(self, pulls: int) -> int:
        """The most requests that `poll` may take for pull requests with finished checks, when nothing has changed."""
        raise NotImplementedError

    def close(self) -> None:
        self.server.close()

    def connect(self, **overrides) -> Forge:
        """As a new Delivery service would. `overrides` are fields of ForgeSettings."""
        provider = import_module(f"lorenz.forges.{self.name}").provider
        fields = {"provider": self.name, "endpoint": self.endpoint, "repo": self.repo, "api_key": self.secret}
        fields |= overrides
        return CheckedForge(ForgeSettings(**fields | {"options": provider.configure(ForgeSettings(**fields))}))
