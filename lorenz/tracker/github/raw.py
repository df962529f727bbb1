"""A `github_api` call: whether it may be sent, and what it would do to issues. Pure.

It may read anything in the repository. It may write only what is listed here, under any scope, since GitHub has many
ways to change code, checks and settings, and adds more.
"""

import re
from dataclasses import dataclass, replace
from typing import Any

from lorenz.remote.loose import Json, text
from lorenz.remote.signature import HIDDEN, sign
from lorenz.sdk import ToolCall, ToolError
from lorenz.tracker.github.confinement import confine
from lorenz.tracker.github.records import STATUS

METHODS = ("GET", "POST", "PATCH", "PUT", "DELETE")
MAX_PATH_LENGTH = 4096

# In a path, `#` is a number and `*` any one segment.
ISSUE_COMMENTS = ("POST issues/#/comments", "PATCH issues/comments/#")
ISSUE_EDITS = (
    "PATCH issues/#",
    *("POST issues/#/labels", "DELETE issues/#/labels/*", "POST issues/#/assignees", "DELETE issues/#/assignees"),
    *("POST issues/#/dependencies/blocked_by", "DELETE issues/#/dependencies/blocked_by/#"),
    *("POST issues/#/sub_issues", "DELETE issues/#/sub_issue"),
)
REVIEWS = ("POST pulls/#/reviews", "POST pulls/#/reviews/#/events")
WRITES = (
    *ISSUE_COMMENTS,
    *ISSUE_EDITS,
    *REVIEWS,
    *("POST issues", "DELETE issues/comments/#", "POST labels", "POST commits/*/comments"),
    *("POST pulls", "PATCH pulls/#", "POST pulls/#/requested_reviewers", "DELETE pulls/#/requested_reviewers"),
    *("POST pulls/#/comments", "POST pulls/#/comments/#/replies", "PATCH pulls/comments/#", "DELETE pulls/comments/#"),
    *("PUT pulls/#/reviews/#", "DELETE pulls/#/reviews/#"),  # A review's text, and one that is not submitted yet.
    *("POST issues/#/reactions", "POST issues/comments/#/reactions", "POST pulls/comments/#/reactions"),
    *("DELETE issues/#/reactions/#", "DELETE issues/comments/#/reactions/#", "DELETE pulls/comments/#/reactions/#"),
    *("POST actions/runs/#/rerun", "POST actions/runs/#/rerun-failed-jobs", "POST actions/jobs/#/rerun"),
    *("POST check-runs/#/rerequest", "POST check-suites/#/rerequest"),
)
ISSUE_FIELDS = ("title", "body", "assignee", "assignees", "milestone", "type", "issue_field_values")
USE_THE_STATUS_TOOL = "Use github_update_status, so that Lorenz can check the move"


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: Json
    body: Any
    edited: str | None = None  # The number of the issue or pull request that it edits.
    new_title: str | None = None  # Of the issue that it makes.


def read_request(call: ToolCall, repo: str, label: str) -> Request:
    """`label` is the one that makes an issue Lorenz's."""
    method, target = call.text("method", "GET").strip().upper(), call.text("path")
    params, body = call.arguments.get("params"), call.arguments.get("body")
    if method not in METHODS:
        raise ToolError(f"'method' must be one of {', '.join(METHODS)}")
    if len(target) > MAX_PATH_LENGTH:
        raise ToolError(f"'path' is longer than {MAX_PATH_LENGTH} characters")
    if not isinstance(params, dict | None) or not isinstance(body, dict | list | None):
        raise ToolError("'params' and 'body' must be objects")
    path, below = confine(repo, target)
    query = {key: str(value).lower() if isinstance(value, bool) else value for key, value in (params or {}).items()}
    request = Request(method, path, query, body)
    if method == "GET":
        return request
    route = _route(method, below)
    if query or "?" in path:  # GitHub may take a field from there, past the checks of the body.
        raise _refusal("a write takes no 'params' and no query in its 'path'. Put its fields in 'body'")
    if route == "POST issues/#/labels" and isinstance(body, list):
        body = {"labels": body}
    if isinstance(body, list):
        raise ToolError("'body' must be an object")
    fields = body or {}
    if route in ISSUE_COMMENTS and fields.get("body"):
        return replace(request, body=fields | {"body": sign(str(fields["body"]), HIDDEN)})
    if route in ISSUE_EDITS:
        _check_edit(route, below, fields, label if below[1] == call.issue_id else None)
        return replace(request, edited=below[1])
    if route == "POST issues":
        if not (title := text(fields, "title")):
            raise _refusal("a new issue needs a 'title' in 'body'")
        return replace(request, new_title=title.strip())
    if route in REVIEWS and fields.get("event") not in (None, "COMMENT", "REQUEST_CHANGES"):
        raise _refusal("an approval is for a person to give. The review's 'event' may be COMMENT or REQUEST_CHANGES")
    if route == "POST pulls" and "issue" in fields:
        raise _refusal("'issue' would turn the issue into a pull request. Give a 'title', and name the issue in 'body'")
    return request


def _route(method: str, below: list[str]) -> str:
    """The entry of WRITES that the request is."""

    def fits(pattern: str, segment: str) -> bool:
        return bool(re.fullmatch(r"[1-9][0-9]{0,19}", segment)) if pattern == "#" else pattern in ("*", segment)

    for route in WRITES:
        verb, *patterns = re.split("[ /]", route)
        if verb == method and len(patterns) == len(below) and all(map(fits, patterns, below)):
            return route
    raise _refusal(
        f"{method} {'/'.join(below) or 'of the repository'} is not among the writes that github_api makes. Those are: "
        "issues, pull requests, comments, reactions, reviews that don't approve, adding or removing single labels, "
        "and running checks again. Merging, statuses, files, branches, releases and settings are for a person: say "
        "in a comment what is needed"
    )


def _check_edit(route: str, below: list[str], fields: Json, needed_label: str | None) -> None:
    """Refuse what would move the issue. Losing `needed_label` would end the run with no check."""
    if route == "PATCH issues/#" and (others := sorted(fields.keys() - ISSUE_FIELDS)):
        if others == ["labels"]:
            raise _refusal("replacing all labels could change the status. POST or DELETE single ones below labels/")
        raise _refusal(
            f"'{others[-1]}' can't be set here. {USE_THE_STATUS_TOOL}. A pull request is closed below pulls/"
        )
    added = _label_names(fields.get("labels")) if route == "POST issues/#/labels" else []
    removed = [below[3].strip().lower()] if route == "DELETE issues/#/labels/*" else []
    if any(name.startswith(STATUS) for name in (*added, *removed)):
        raise _refusal(f"a {STATUS} label is the issue's status. {USE_THE_STATUS_TOOL}")
    if needed_label and needed_label.lower() in removed:
        raise _refusal(
            f"without the label {needed_label}, Lorenz would lose sight of your issue. {USE_THE_STATUS_TOOL}"
        )


def _label_names(labels: Any) -> list[str]:
    if isinstance(labels, list):
        names = [label.get("name") if isinstance(label, dict) else label for label in labels]
        if all(isinstance(name, str) for name in names):
            return [str(name).strip().lower() for name in names]
    raise _refusal("'body' must have 'labels', a list of names")


def _refusal(why: str) -> ToolError:
    return ToolError(f"Nothing was changed: {why}.")
