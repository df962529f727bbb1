"""Whose comments and files reach an agent. Pure."""

import re
from collections.abc import Sequence
from typing import Any

from lorenz.model.json_values import dig, first_text

INTERNAL = "sd.public.comment"  # The property of a comment that says whether a service desk's customers see it.
AUTOMATION = "Automation for Jira"  # Known by its name, where an MCP server leaves out the type of an account.
COMMAND = re.compile(r"\s*!(approve|deny|land|rework)\b", re.IGNORECASE)


class Authors:
    """The rule for one issue. Each `post` is a comment or an attachment, as Jira records it."""

    FIELDS = ("project", "assignee")  # The fields of the issue that this rule needs.

    def __init__(self, assignee: Any, project_type: str | None, users: Sequence[str] | None) -> None:
        self._users = None if users is None else {user.lower() for user in users}
        self._assignee, self._project_type = account(assignee), project_type

    @property
    def is_service_desk(self) -> bool:
        return self._project_type == "service_desk"

    def objection(self, post: Any, words: str = "") -> str | None:
        """Why it may not steer an agent. None: it may."""
        if self._users is not None:
            return None if self._is_listed(post) else "its author is not in tracker.users"
        if dig(post, "author", "accountType") == "app" or first_text(post, "author.display_name") == AUTOMATION:
            return "it is by an app"
        if self.may_be_customer(post):
            return "it may be by a customer. Write an internal note, or list its author in tracker.users"
        is_unknown = not (self._project_type or dig(post, "author", "accountType") or self._is_by_assignee(post))
        if is_unknown and COMMAND.match(words):
            return "the server does not say whether its author is a customer or an app. List them in tracker.users"
        return None

    def may_be_customer(self, post: Any) -> bool:
        """A customer may have an ordinary account, as all do on Data Center, but can't write an internal note."""
        is_portal_account = (account(dig(post, "author")) or "").startswith("qm:")
        if is_portal_account or dig(post, "author", "accountType") == "customer":
            return True
        return self.is_service_desk and not (_is_internal(post) or self._is_by_assignee(post) or self._is_listed(post))

    def _is_by_assignee(self, post: Any) -> bool:
        return self._assignee is not None and account(dig(post, "author")) == self._assignee

    def _is_listed(self, post: Any) -> bool:
        return (account(dig(post, "author")) or "").lower() in (self._users or ())


def account(user: Any) -> str | None:
    """An account id on Cloud, and a user name on Data Center. Never a display name, which anyone may choose."""
    return first_text(user, "accountId", "account_id", "name")


def _is_internal(comment: Any) -> bool:
    marks = (
        dig(each, "value", "internal") for each in dig(comment, "properties") or () if dig(each, "key") == INTERNAL
    )
    return dig(comment, "jsdPublic") is False or any(mark in (True, "true") for mark in marks)
