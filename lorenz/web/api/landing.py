"""Approving submitted work for landing."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from lorenz.ledger.events import recent_identifiers
from lorenz.ledger.schema import reading
from lorenz.ledger.tasks import task_by_name
from lorenz.model.json_values import Json
from lorenz.model.operator import Land, LandAnswer, LandChoice
from lorenz.model.task import Task
from lorenz.web.api.lookup import MAX_NAME_LENGTH
from lorenz.web.api.route import Action, Body, SlotNumber
from lorenz.web.handler import Refusal
from lorenz.web.views.why import NAMES_SHOWN, suggestion

MAX_ISSUES = 5000

Name = Annotated[str, Meta(max_length=MAX_NAME_LENGTH)]


class Choice(Body):
    slot: SlotNumber | None = None
    commit: str | None = None


class IssueChoice(Choice, kw_only=True):
    issue: Name


class Batch(Choice):
    issues: Annotated[list[Name | IssueChoice], Meta(max_length=MAX_ISSUES)] = []
    all: bool = False


class Landing(Action):
    async def approve(self, issues: Sequence[str | IssueChoice] | None, choice: Choice) -> list[Json]:
        """In one message, so that they land as one batch. With no issues, it is all that wait for review."""
        for_all = _choice(choice)
        own = {each.issue.strip(): _choice(each) for each in issues or () if isinstance(each, IssueChoice)}
        names = [each if isinstance(each, str) else each.issue for each in issues or ()]
        named = await self.from_ledger(_tasks_named, names)
        tasks = {task.issue.id: task for task in named.values()}
        if for_all.commit and len(tasks) != 1:
            raise Refusal(400, "invalid_body", "A commit belongs to one issue, so name exactly one with it.")
        request = Land(
            id=self.request_id(),
            issue_ids=None if issues is None else tuple(tasks),
            choice=for_all,
            own_choices={named[name].issue.id: each for name, each in own.items()},
        )
        answer = await self.ask(request, LandAnswer)
        if answer.refusal:
            raise Refusal(409, "refused", self.redact(answer.refusal))
        outcomes = {issue_id: "landed" for issue_id, task in tasks.items() if task.phase == "landed"}
        return [
            {
                "id": result.issue_id,
                "identifier": result.identifier,
                "outcome": outcomes.get(result.issue_id, "approved") if result.ok else "refused",
                "message": self.redact(result.message),
            }
            for result in answer.results
        ]


class LandIssues(Landing):
    async def act(self) -> None:
        advice = 'Send {"issues": [...]} or {"all": true}.'
        batch = self.body_as(Batch, advice)
        if bool(batch.issues) == batch.all:
            raise Refusal(400, "invalid_body", f"Either name the issues or ask for all. {advice}")
        results = await self.approve(None if batch.all else batch.issues, batch)
        self.reply({"ok": all(each["outcome"] != "refused" for each in results), "issues": results})


class LandIssue(Landing):
    async def act(self, name: str) -> None:
        (result,) = await self.approve([name], self.body_as(Choice))
        if result["outcome"] == "refused":
            raise Refusal(409, "refused", result["message"])
        self.reply({"ok": True, **result})


def _choice(body: Choice) -> LandChoice:
    return LandChoice(body.slot, None if body.commit is None else _commit(body.commit))


def _commit(text: str) -> str:
    commit = text.strip().lower()
    if not 4 <= len(commit) <= 64 or commit.strip("0123456789abcdef"):
        raise Refusal(400, "invalid_body", "The commit must be its hash, or at least the first 4 digits of that.")
    return commit


def _tasks_named(ledger: Path, names: Sequence[str]) -> dict[str, Task]:
    """By name, in the order given. An unknown name refuses them all, as they may be meant to land together."""
    with reading(ledger) as db:
        found = {name: task_by_name(db, name) for name in map(str.strip, names)}
    if unknown := [name for name, task in found.items() if task is None]:
        known = sorted(recent_identifiers(ledger))
        faults = [_unknown(name, known) for name in unknown[:NAMES_SHOWN]]
        more = [f"Nor have {len(unknown) - NAMES_SHOWN} more."] if unknown[NAMES_SHOWN:] else []
        ending = "Nothing was approved. `lorenz list` shows the tasks."
        raise Refusal(404, "issue_not_found", "\n".join([*faults, *more, ending]))
    return {name: task for name, task in found.items() if task}


def _unknown(name: str, known: Sequence[str]) -> str:
    others = (each for each in known if each.casefold() != name.casefold())
    return f"{name[:MAX_NAME_LENGTH]} has no work on record. {suggestion(name, others)}".strip()
