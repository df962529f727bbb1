"""What the mutations of a `linear_graphql` call would do to issues, and which of them are refused. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lorenz.model.json_values import dig, first_text, first_value
from lorenz.sdk import ToolError
from lorenz.tracker.linear.raw import Mutation

# These move no issue, and start or stop none, so they work anywhere.
HARMLESS = (
    *("commentCreate", "commentUpdate", "commentDelete", "commentResolve", "commentUnresolve"),
    *("reactionCreate", "reactionDelete", "fileUpload", "imageUploadFromUrl", "documentCreate", "projectUpdateCreate"),
    *("attachmentCreate", "attachmentUpdate", "attachmentDelete", "attachmentLinkURL", "attachmentLinkSlack"),
    *("attachmentLinkGitHubPR", "attachmentLinkGitHubIssue", "attachmentLinkGitLabMR"),
    *("issueLabelCreate", "issueSubscribe", "issueUnsubscribe", "issueReminder"),
)
EDITS = ("issueAddLabel", "issueRemoveLabel", "issueUnarchive")  # Of the issue in the argument `id`.
REMOVALS = ("issueArchive", "issueDelete")  # Likewise.
# Under any scope: they make issues that Lorenz would not hear of, or rename a state and so move every issue in it.
NEVER = ("issueBatchCreate", "issueImport", "workflowStateUpdate")  # The starts of names.


@dataclass(frozen=True)
class Edit:
    issue: str  # An id or an identifier.
    state_id: str = ""  # Blank: the state stays.
    removes: bool = False  # It archives or deletes the issue, or puts it among another team's states.


@dataclass(frozen=True)
class Plan:
    edits: tuple[Edit, ...]
    new_title: str | None  # Of the issue that the call would make.
    is_one_change: bool


def plan(mutations: Sequence[Mutation], scope: str | None) -> Plan:
    edits = tuple(edit for mutation in mutations for edit in _edits(mutation, scope))
    titles = [_title(mutation) for mutation in mutations if mutation.name == "issueCreate"]
    if titles and len(mutations) > 1:  # If the issue exists already, the whole call is left out.
        raise _refusal("issueCreate must be the only mutation in its call. Make one issue a call")
    return Plan(edits, titles[0] if titles else None, len(mutations) == 1 and len(edits) <= 1)


def _edits(mutation: Mutation, scope: str | None) -> list[Edit]:
    name, arguments = mutation.name, mutation.arguments
    if name.startswith(NEVER):
        raise _refusal(f"{name} is not open to agents. Make issues with issueCreate, and move them with issueUpdate")
    if name in ("issueCreate", "projectCreate") and _uses_template(arguments):
        raise _refusal("a template may make issues that Lorenz would not hear of. Give the fields yourself")
    if name in HARMLESS or name == "issueCreate":
        return []
    if name in EDITS or name in REMOVALS:
        return [Edit(_name(mutation, "id"), removes=name in REMOVALS)]
    if name == "issueUpdate":
        return [_update(_name(mutation, "id"), mutation)]
    if name == "issueBatchUpdate":
        ids = arguments.get("ids")
        return [_update(_string(one, f"{name}.ids"), mutation) for one in (ids if isinstance(ids, list) else [ids])]
    if name == "issueRelationCreate":
        return _relation(mutation)
    if scope != "all":
        raise _refusal(f"{name} reaches beyond this run's issues. A person can allow it with tools.linear.scope: all")
    return []


def _update(issue: str, mutation: Mutation) -> Edit:
    state_id = _name(mutation, "input.stateId") if dig(mutation.arguments, "input", "stateId") else ""
    return Edit(
        issue, state_id, removes=any(first_value(mutation.arguments, f"input.{key}") for key in ("trashed", "teamId"))
    )


def _relation(mutation: Mutation) -> list[Edit]:
    """Linear closes a duplicate, and Lorenz holds back an issue that is blocked."""
    kind = _name(mutation, "input.type")
    if kind in ("related", "similar"):
        return []
    return [Edit(_name(mutation, "input.relatedIssueId" if kind == "blocks" else "input.issueId"))]


def _uses_template(arguments: Any) -> bool:
    return any(first_value(arguments, f"input.{key}") for key in ("templateId", "useDefaultTemplate"))


def _title(creation: Mutation) -> str:
    if not (title := first_text(creation.arguments, "input.title")):
        raise _refusal("issueCreate needs a `title`")
    return title.strip()


def _name(mutation: Mutation, path: str) -> str:
    return _string(first_value(mutation.arguments, path), f"{mutation.name}.{path}")


def _string(value: object, argument: str) -> str:
    if not isinstance(value, str) or not value.strip():
        raise _refusal(f"{argument} must be a string, in the query or in `variables`")
    return value


def _refusal(why: str) -> ToolError:
    return ToolError(f"Nothing was changed: {why}.")
