"""The queries that Lorenz asks Jira. Pure."""

import re
from collections.abc import Iterable, Sequence

from lorenz.sdk import TrackerSettings

LABEL = "agent"
LABELLED = f'labels = "{LABEL}"'
ISSUE_NAME = re.compile(r"([A-Za-z]\w*-)?\d{1,18}", re.ASCII)  # A key or an id.
_STRING_OR_ORDER = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|(\border\s+by\b)""", re.IGNORECASE)


def quoted(value: str) -> str:
    return '"{}"'.format(re.sub(r'["\\]', r"\\\g<0>", value).replace("\n", r"\n").replace("\r", r"\r"))


def one_of(field: str, values: Iterable[str | int]) -> str:
    """The condition that a field has one of these values. A number is taken for an id."""
    return f"{field} in ({', '.join(quoted(value) if isinstance(value, str) else str(value) for value in values)})"


def split_order(jql: str) -> tuple[str, str]:
    """The filter, and its ORDER BY clause."""
    at = next((found.start() for found in _STRING_OR_ORDER.finditer(jql) if found[1]), len(jql))
    return jql[:at].strip(), jql[at:].strip()


def scoped(settings: TrackerSettings, *clauses: str) -> str:
    condition, order = split_order(settings.options["jql"] or "")
    scope = f"({condition})" if condition else one_of("project", settings.options["project_keys"])
    return f"{' AND '.join((scope, *clauses))} {order}".rstrip()


def named_assignee(assignee: str | None) -> str | None:
    """None: whoever Lorenz signs in as."""
    return None if not assignee or assignee.strip().lower() in ("", "me", "currentuser()") else assignee.strip()


def assigned(settings: TrackerSettings) -> str:
    name = named_assignee(settings.assignee)
    return f"assignee = {quoted(name) if name else 'currentUser()'}"


def by_names(names: Sequence[str]) -> str:
    return one_of(_name_field(names), names)


def without(query: str, names: Sequence[str]) -> str:
    """The same search, but for these issues. Going on by key would not do: Jira compares keys within one project."""
    condition, order = split_order(query)
    others = one_of(f"{_name_field(names)} not", names)
    return f"({condition}) AND {others} {order}".rstrip() if condition else f"{others} {order}".rstrip()


def _name_field(names: Sequence[str]) -> str:
    return "id" if all(map(str.isdigit, names)) else "key"
