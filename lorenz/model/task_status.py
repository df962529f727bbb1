"""A task as people see it, in `lorenz list`, `lorenz why` and the dashboards."""

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from lorenz.model.issue import Issue, IssueRef, state_key
from lorenz.model.pull import MAX_CATCH_UPS, Pull
from lorenz.model.runs import Usage
from lorenz.model.task import WAITS_FOR_A_PERSON, Landed, Phase, Submission, Task
from lorenz.model.workspaces import KeptWork

MAX_FILES_NAMED = 8

# How far the merge queue has got with a task.
QueueStage = Literal["waiting", "checking", "merging", "finishing"]


# A snapshot may hold thousands of these two, so they are kept cheap to send and to collect.
class SlotStatus(Struct, frozen=True, omit_defaults=True, gc=False):
    """A slot as people see it."""

    slot: int
    submission: Submission | None
    work: KeptWork | None
    agent_kind: str = ""
    question: str | None = None
    has_moved_on: bool = False


class TaskStatus(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """Where a task stands, whether it needs a person, and the next step."""

    issue: IssueRef
    phase: Phase
    needs_you: bool = False
    detail: str
    fix: str | None = None  # The next step, for a person.
    since: int | None = None
    slots: tuple[SlotStatus, ...] = ()
    usage: Usage = Usage()
    choice: int | None = None  # Of an ensemble's slots.
    rounds: int = 0
    obstacle: str | None = None  # Its landing cannot go on as things are. `detail` says so too.
    landed: Landed | None = None
    cautions: tuple[str, ...] = ()  # What a person should know before landing it. `detail` has them too.
    queue_stage: QueueStage | None = None
    builds_on: tuple[str, ...] = ()  # The ids of the blockers that must land before it.
    undelivered: tuple[int, ...] = ()  # The numbers of the messages that some slot has yet to get.
    pull: Pull | None = None  # Once it has a number.
    forge_approvers: tuple[str, ...] = ()


def status_of(task: Task, has_delivery: bool = False) -> TaskStatus:
    """The status from the stored task alone. A running Coordinator adds to it for one that is queued or working."""
    slots = sorted(task.slots.items())
    if task.phase == "landing" and not task.obstacle and (obstacle := pull_obstacle(task)):
        task = replace(task, obstacle=obstacle)
    waits_for_a_person = task.phase in WAITS_FOR_A_PERSON or task.obstacle is not None
    return TaskStatus(
        issue=task.issue.ref,
        phase=task.phase,
        needs_you=waits_for_a_person and not task.missing,
        detail=_detail(task),
        fix=_next_step(task, has_delivery),
        since=task.since,
        slots=tuple(
            SlotStatus(index, it.submission, it.work, it.agent_kind, it.question, it.has_moved_on)
            for index, it in slots
        ),
        usage=task.usage,
        choice=task.choice,
        rounds=task.rounds,
        obstacle=task.obstacle,
        landed=task.landed,
        cautions=tuple(_cautions(task)) if task.phase == "review" else (),
        queue_stage=_queue_stage(task),
        undelivered=tuple(message.number for message in task.messages),
        pull=task.pull if task.pull and task.pull.number else None,
        forge_approvers=tuple(task.forge_approvers),
    )


def _queue_stage(task: Task) -> QueueStage | None:
    if task.phase != "landing":
        return None
    return "finishing" if task.landed else "waiting"


def pull_obstacle(task: Task) -> str | None:
    """What keeps its pull request from merging until a person acts, with the fix."""
    pull, land = task.current_pull, f"`lorenz land {task.issue.identifier}`"
    if pull is None or pull.is_queued:
        return None
    if pull.dropped:
        return f"{pull.name} has left the forge's queue unmerged: {pull.dropped}. {land} puts it back"
    if pull.stall and pull.verdict == "failed":
        return f"{pull.stall}. Run them again on the forge, or send the work back"
    if pull.stall and not task.may_pass_checks:
        return f"{pull.stall}. Start them on the forge, or run {land} to merge without them"
    if pull.is_behind and pull.catch_ups >= MAX_CATCH_UPS:
        return f"{pull.base} has moved on {pull.catch_ups} times before {pull.name} could merge. {land} tries again"
    return f"{pull.name} is a draft. Mark it as ready on the forge" if pull.is_draft else None


def unpark_advice(issue: Issue) -> str:
    return f"Run `lorenz retry {issue.identifier}`, or change its state."


def _detail(task: Task) -> str:
    if task.missing and task.is_open:
        return "the tracker no longer lists it"
    if task.obstacle:
        return task.obstacle
    if task.phase == "asking":
        return f"its agent asks: {' '.join(slot.question for slot in task.slots.values() if slot.question)}"
    if task.phase in ("checking", "landing") and not task.landed and (on_forge := _pull_progress(task)):
        return on_forge
    if task.phase == "checking":
        return "it waits for a reviewer"
    if task.phase == "landing":
        return (
            f"it has landed on {task.landed.branch}, and is being moved" if task.landed else "it is in the merge queue"
        )
    if task.phase == "review":
        return "; ".join([f"it waits for a person in {task.issue.state}: {_where_the_work_is(task)}", *_cautions(task)])
    if task.phase == "closed" and kept_branches(task):
        return f"{task.cause}; its work was kept on {kept_branches(task)}"
    if task.phase == "closed" and (saved := [ref for work in _uncommitted(task) for ref in work.saved]):
        return f"{task.cause}; its uncommitted work was saved under {saved[0].rpartition('/')[0]}/"
    return task.cause


def _pull_progress(task: Task) -> str | None:
    if not (pull := task.pull):
        return None
    if pull.state == "merged":
        return f"{pull.name} has been merged"
    if pull.is_queued:
        return f"{pull.name} is in the forge's merge queue"
    if not task.is_pushed:
        return "it is on its way to the forge"
    if not task.may_pass_checks:
        return f"it waits for the checks of {pull.name}"
    return f"{pull.name} must first take in {pull.base}" if pull.is_behind else None


def _cautions(task: Task) -> Iterator[str]:
    """What a person should know before landing it."""
    if not (submission := task.chosen or task.slot(0).submission):
        return
    if submission.is_edited:
        yield f"a person has changed its branch since it was submitted, to commit {(submission.commit or '')[:8]}"
    if submission.conflicts:
        yield f"it conflicts with the base in {file_list(submission.conflicts)}"
    elif submission.clashes:
        yield f"it conflicts in {file_list(submission.clashes)} with work that has waited longer"
    if submission.verdict and submission.verdict.verdict == "none":
        yield f"the reviewer gave no verdict: {submission.verdict.notes}"
    if obstacle := pull_obstacle(task):
        yield obstacle
    if task.pull and task.pull.is_open and (objectors := task.pull.objectors):
        yield f"a request for changes by {' and '.join(objectors)} still stands"
    if task.pull and task.pull.is_open and submission.is_empty:
        yield f"its agent has taken the whole change back, so close {task.pull.name}"
    lapsed = [each.author for each in task.pull.lapsed if submission.has_been(each.commit or "")] if task.pull else []
    if lapsed:
        yield f"the approval by {' and '.join(lapsed)} has lapsed, and the comment `!land` renews it"


def file_list(files: Sequence[str]) -> str:
    more = len(files) - MAX_FILES_NAMED
    return ", ".join(files[:MAX_FILES_NAMED]) + (f" and {more} more" if more > 0 else "")


def _where_the_work_is(task: Task) -> str:
    branches = kept_branches(task)
    if pull := task.current_pull:
        return f"the work is in {pull.name}"
    if _uncommitted(task):
        rest = f"the rest is on {branches}" if branches else "there is no branch"
        return f"its workspace has work that was not committed, and {rest}"
    if branches:
        return f"the work is on {branches}"
    if task.slots and all(slot.work for slot in task.slots.values()):
        return "nothing was changed, so there is no branch"
    return "the work is in its workspace"


def _uncommitted(task: Task) -> list[KeptWork]:
    """Of the slots for which no hand-off made a commit."""
    slots = (slot for slot in task.slots.values() if not (slot.submission and slot.submission.commit))
    return [slot.work for slot in slots if slot.work and slot.work.has_uncommitted]


def kept_branches(task: Task) -> str:
    kept = [slot.work for _, slot in sorted(task.slots.items()) if slot.work and slot.work.branch]
    names = ", ".join(work.branch or "" for work in kept)
    return f"the branch{'es' if kept[1:] else ''} {names} in {kept[0].repository}" if kept else ""


def _waits_on_the_forge(task: Task) -> bool:
    """Reviews and comments count only while the issue is where its agent put it."""
    chosen = task.chosen
    if chosen is None or task.current_pull is None or task.slot(chosen.slot).sent_back:
        return False
    return chosen.is_offered and state_key(chosen.state) == state_key(task.issue.state)


def _next_step(task: Task, has_delivery: bool) -> str | None:
    name = task.issue.identifier
    land = f"`lorenz land {name}{' --slot N' if task.size > 1 and task.choice is None else ''}`"
    if task.missing:
        return None
    if task.phase == "asking":
        return f"Answer with `lorenz say {name} TEXT`, or with a comment."
    if task.phase == "review" and task.pull and _waits_on_the_forge(task):
        approve = f"Run {land}" if pull_obstacle(task) else f"Approve it there or run {land}"
        return f"Read {task.pull.url}. {approve}, or comment there to send it back."
    if task.phase == "review" and has_delivery:
        return f"Read `lorenz diff {name}`. Then run {land}, or `lorenz rework {name} TEXT`."
    if task.phase == "review":
        send_back = f"`lorenz rework {name} TEXT`"
        return f"Read `lorenz diff {name}`. Then take the work and finish the issue, or send it back with {send_back}."
    if task.phase == "landing" and task.obstacle and not task.landed:
        return f"It stays approved, and lands once that is mended. `lorenz land {name}` tries again at once."
    if task.phase == "closed" and has_delivery and kept_branches(task):
        return f"It has not landed. {land} still lands it."
    if task.phase == "parked" and task.pull and task.pull.state == "closed":
        return f"Reopen it on the forge, run `lorenz retry {name}` for a new one, or cancel the issue."
    if task.phase == "parked" and task.returning and has_delivery:
        return f"Run `lorenz retry {name}` for more rounds, `lorenz rework {name} TEXT`, or {land}."
    return unpark_advice(task.issue) if task.phase == "parked" else None
