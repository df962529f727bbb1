"""A raw API call: whether it may be sent, and what it would do to issues. Pure.

It may write only what its service's `Rules` list, under any scope, since each service has many ways to change code,
checks and settings, and adds more. Whatever it posts as a comment or a review is signed: unsigned, it would pass for
the words of a person who may write, and `!land` would approve a pull request.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from lorenz.model.json_values import Json, first_text
from lorenz.remote.signature import HIDDEN, sign
from lorenz.sdk import ToolCall, ToolError
from lorenz.tracker.repository.confinement import confine
from lorenz.tracker.repository.records import STATUS

METHODS = ("GET", "POST", "PATCH", "PUT", "DELETE")
MAX_PATH_LENGTH = 4096
LINE_COMMENT_FIELDS = (
    *("body", "path", "position", "line", "side", "start_line", "start_side"),
    *("new_position", "old_position"),
)
RETARGETING = "a person chooses the branch that a pull request is merged into"
WHY_REFUSED = {
    "labels": "replacing all labels could change the status. Add or remove single ones",
    "issue": "'issue' would turn the issue into a pull request. Give a 'title', and name the issue in 'body'",
    "base": RETARGETING,
    "target_branch": RETARGETING,
}

Kind = Literal["comment", "review", "edit", "new_issue", "other"]  # An edit is of the issue that the path names.


class Write(NamedTuple):
    kind: Kind
    fields: tuple[str, ...] | None  # Those that its body may have. None: any.


def writes(kind: Kind, fields: str | None, *routes: str) -> dict[str, Write]:
    """`fields` are separated by spaces."""
    return dict.fromkeys(routes, Write(kind, None if fields is None else tuple(fields.split())))


@dataclass(frozen=True)
class Rules:
    """In a route, `#` is a number, `*` any one segment, and a last `**` any number of segments."""

    writes: Mapping[str, Write]  # By route.
    summary: str  # Of the writes, for an agent that was refused.
    reads: tuple[str, ...] = ("GET **",)


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: Json
    body: Any
    edited: str | None = None  # The number of the issue or pull request that it edits.
    new_title: str | None = None  # Of the issue that it makes.


@dataclass(frozen=True)
class Guard:
    """Decides which calls to one repository may be sent."""

    pack: str
    rules: Rules
    root: str  # The repository's path in the API.
    label: str  # The one that makes an issue Lorenz's.
    label_name: Callable[[int, str], str]  # From an issue's number, and the segment that names one of its labels.

    def read(self, call: ToolCall) -> Request:
        method, target = call.text("method", "GET").strip().upper(), call.text("path")
        params, body = call.arguments.get("params"), call.arguments.get("body")
        if method not in METHODS:
            raise ToolError(f"'method' must be one of {', '.join(METHODS)}")
        if len(target) > MAX_PATH_LENGTH:
            raise ToolError(f"'path' is longer than {MAX_PATH_LENGTH} characters")
        if not isinstance(params, dict | None) or not isinstance(body, dict | list | None):
            raise ToolError("'params' and 'body' must be objects")
        path, below = confine(self.root, target)
        query = {key: str(value).lower() if isinstance(value, bool) else value for key, value in (params or {}).items()}
        request = Request(method, path, query, body)
        if method != "GET":
            return self._write(request, below, call.issue_id)
        if not any(_is_route(route, method, below) for route in self.rules.reads):
            folders = dict.fromkeys(route.removeprefix("GET ").partition("/")[0] for route in self.rules.reads)
            raise ToolError(
                f"{self.pack}_api does not read {'/'.join(below) or 'the repository itself'}, since settings may hold "
                f"secrets. It reads below: {', '.join(filter(None, folders))}."
            )
        return request

    def _write(self, request: Request, below: list[str], own_issue: str) -> Request:
        route = self._route(request.method, below)
        write, body = self.rules.writes[route], request.body
        if request.query or "?" in request.path:  # The service may take a field from there, past the checks below.
            raise _refusal("a write takes no 'params' and no query in its 'path'. Put its fields in 'body'")
        if route == "POST issues/#/labels" and isinstance(body, list):
            body = {"labels": body}
            request = replace(request, body=body)
        if isinstance(body, list):
            raise ToolError("'body' must be an object")
        fields = body or {}
        self._check_fields(write, fields)
        match write.kind:
            case "comment":
                return replace(request, body=_signed(fields))
            case "review":
                return replace(request, body=_signed_review(fields, is_new=route.endswith("/reviews")))
            case "edit":
                self._check_labels(route, below, fields, is_own=below[1] == own_issue)
                if fields.get("link_type") not in (None, "relates_to", "is_blocked_by"):
                    raise _refusal("'link_type' may be relates_to or is_blocked_by. Another would hold up that issue")
                return replace(request, edited=below[1])
            case "new_issue":
                if not (title := first_text(fields, "title")):
                    raise _refusal("a new issue needs a 'title' in 'body'")
                return replace(request, new_title=title.strip())
        return request

    def _route(self, method: str, below: list[str]) -> str:
        for route in self.rules.writes:
            if _is_route(route, method, below):
                return route
        raise _refusal(
            f"{method} {'/'.join(below) or 'of the repository'} is not among the writes that {self.pack}_api makes. "
            f"Those are: {self.rules.summary}. Merging, approving, statuses, files, branches, releases and settings "
            "are for a person: say in a comment what is needed"
        )

    @property
    def _use_the_status_tool(self) -> str:
        return f"Use {self.pack}_update_status, so that Lorenz can check the move"

    def _check_fields(self, write: Write, fields: Json) -> None:
        if write.fields is None or not (others := sorted(fields.keys() - write.fields)):
            return
        name = others[-1]
        hint = f". {self._use_the_status_tool}, if the state is to change" if write.kind == "edit" else ""
        taken = ", ".join(write.fields) or "no fields"
        raise _refusal(WHY_REFUSED.get(name, f"'{name}' can't be set here. This call takes {taken}{hint}"))

    def _check_labels(self, route: str, below: list[str], fields: Json, is_own: bool) -> None:
        """Refuse what would move the issue. Losing the workflow's label would end the run with no check."""
        added, removed = _comma_separated(fields, "add_labels"), _comma_separated(fields, "remove_labels")
        if route == "POST issues/#/labels":
            added = _label_names(fields.get("labels"))
        elif route.startswith("DELETE issues/#/labels/"):
            removed = [self.label_name(int(below[1]), below[3]).strip().lower()]
        if any(name.startswith(STATUS) for name in (*added, *removed)):
            raise _refusal(f"a {STATUS} label is the issue's status. {self._use_the_status_tool}")
        if is_own and self.label.lower() in removed:
            loss = f"without the label {self.label}, Lorenz would lose sight of your issue"
            raise _refusal(f"{loss}. {self._use_the_status_tool}")


def _is_route(route: str, method: str, below: list[str]) -> bool:
    def fits(pattern: str, segment: str) -> bool:
        if pattern == "#":
            return bool(re.fullmatch(r"[1-9][0-9]{0,19}", segment))
        return pattern in ("*", segment)

    verb, *patterns = filter(None, re.split("[ /]", route))
    if patterns[-1:] == ["**"]:
        patterns, below = patterns[:-1], below[: len(patterns) - 1]
    return verb == method and len(patterns) == len(below) and all(map(fits, patterns, below))


def _signed(fields: Json) -> Json:
    if not isinstance(body := fields.get("body"), str) or not body.strip():
        raise _refusal("a comment needs its text, as a string, in the field 'body'")
    return fields | {"body": sign(body, HIDDEN)}


def _signed_review(fields: Json, is_new: bool) -> Json:
    """A new review is signed even if it has no text. Submitting a draft with none keeps the draft's."""
    if fields.get("event") not in (None, "COMMENT", "REQUEST_CHANGES"):
        raise _refusal("an approval is for a person to give. The review's 'event' may be COMMENT or REQUEST_CHANGES")
    if is_new or "body" in fields:
        fields = fields | {"body": sign(str(fields.get("body") or ""), HIDDEN)}
    if (on_lines := fields.get("comments")) is None:
        return fields
    if not isinstance(on_lines, list) or not all(map(_is_line_comment, on_lines)):
        raise _refusal(f"'comments' must be a list of objects, with fields among: {', '.join(LINE_COMMENT_FIELDS)}")
    return fields | {"comments": list(map(_signed, on_lines))}


def _is_line_comment(value: Any) -> bool:
    return isinstance(value, dict) and not value.keys() - LINE_COMMENT_FIELDS


def _label_names(labels: Any) -> list[str]:
    if isinstance(labels, list):
        names = [label.get("name") if isinstance(label, dict) else label for label in labels]
        if all(isinstance(name, str) for name in names):
            return [str(name).strip().lower() for name in names]
    raise _refusal("'body' must have 'labels', a list of names")


def _comma_separated(fields: Json, name: str) -> list[str]:
    """The items as GitLab reads them: it splits at commas, also within the items of a list."""
    given = fields.get(name) or []
    items = given if isinstance(given, list) else [given]
    if not all(isinstance(item, str) for item in items):
        raise _refusal(f"'{name}' must be names, separated by commas")
    # Ruby's `strip` also drops NUL.
    return [label.replace("\0", "").strip().lower() for item in items for label in item.split(",")]


def _refusal(why: str) -> ToolError:
    return ToolError(f"Nothing was changed: {why}.")
