"""Passing a pull request's comments, failed checks and conflict to the agent, in one round and each only once."""

from collections.abc import Sequence

from msgspec.structs import replace

from lorenz.coordinator.delivery import approving, readiness, rounds
from lorenz.coordinator.draft import Draft
from lorenz.coordinator.forge import texts
from lorenz.coordinator.runs.approvals import CLOCK_SLACK_MS
from lorenz.coordinator.tasks import comments, messages
from lorenz.model.forge import ForgeCheck, Review, ReviewComment
from lorenz.model.forge_requests import PullReading
from lorenz.model.issue import Comment
from lorenz.model.pull import CONFLICT, Pull, PullReply
from lorenz.model.task import Task
from lorenz.model.task_status import file_list, pull_obstacle

OTHER_CHECKS_MS = 120_000  # How long a red check waits for those that still run, so that one round has them all.


def apply_reading(draft: Draft, task: Task, reading: PullReading, earlier: Sequence[Review]) -> None:
    """Act on a read of an open pull request. `earlier` are the approvals that it had at the read before."""
    state, pull, seen = draft.state, task.pull, reading.pull
    assert pull and seen
    if readiness.may_have_landed(state, task) or task.attached:
        return
    submission = readiness.for_forge(state, task)
    waits_there = task.phase in readiness.HANDED_IN and submission is not None and pull.is_at(submission.commit)
    has_handed_off = task.handed_back or task.slot(pull.slot).finished
    is_with_agent = task.returning or not has_handed_off
    takes_only_commands = task.phase == "parked" or (task.phase == "review" and submission is None)
    # A comment stays on the forge until an agent is sure to get it.
    if waits_there or (is_with_agent and task.phase in ("queued", "working", "asking")):
        new = seen.comments
    elif takes_only_commands:
        new = tuple(filter(_is_command, seen.comments))
    else:
        return
    authors = _handle_comments(draft, task.issue.id, new)
    task = draft.durable.tasks[task.issue.id]
    if task.pull and (withdrawn := [review for review in earlier if review.author in authors]):
        task = draft.change_pull(task.issue.id, lapsed=tuple(dict.fromkeys([*task.pull.lapsed, *withdrawn])))
    if waits_there and not task.returning:
        _send_back_if_needed(draft, task, reading, authors)


def _is_command(comment: ReviewComment) -> bool:
    return comment.standing == "writer" and any(each.match(comment.text) for each in (comments.LAND, comments.REWORK))


def _handle_comments(draft: Draft, issue_id: str, new: Sequence[ReviewComment]) -> list[str]:
    """Carry out commands, and pass other comments to the agent. Returns the authors of those passed on."""
    authors = []
    for comment in new:
        task = draft.durable.tasks[issue_id]
        pull = task.pull
        assert pull
        if comment.id in pull.handled_comments:
            continue
        may_command = comment.standing == "writer"
        rework = may_command and comments.REWORK.match(comment.text)
        text = (rework[1].strip() or "Rework this.") if rework else comment.text
        text = texts.comment_for_agent(pull, replace(comment, text=text), len(pull.unanswered) + 1)
        if may_command and comments.LAND.match(comment.text):
            draft.change_pull(issue_id, handled_comments=(*pull.handled_comments, comment.id))
            _land(draft, draft.durable.tasks[issue_id], comment)
        elif not messages.has_room(draft.state, task, text):
            break  # The rest come again, once the agent has read some.
        else:
            draft.change_pull(
                issue_id,
                handled_comments=(*pull.handled_comments, comment.id),
                unanswered=(*pull.unanswered, comment.thread),
            )
            if rework:
                rounds.rework(
                    draft, draft.durable.tasks[issue_id], Comment(comment.at, comment.author, text), pull.slot
                )
            else:
                messages.post(draft, issue_id, Comment(comment.at, comment.author, text), pull.slot)
            authors.append(comment.author)
    return list(dict.fromkeys(authors))


def _land(draft: Draft, task: Task, comment: ReviewComment) -> None:
    pull = task.pull
    assert pull
    has_seen_it = task.chosen and pull.is_at(task.chosen.commit) and pull.shown_at <= comment.at + CLOCK_SLACK_MS
    refusal = approving.OVERTAKEN
    if has_seen_it:
        refusal = approving.by_comment(draft, task, Comment(comment.at, comment.author, comment.text), pull.slot)
    if refusal:
        draft.log("landing_refused", f"{task.issue.identifier} {comment.author}: {refusal}", task.issue.id)
    if cause := refusal or pull_obstacle(draft.durable.tasks[task.issue.id]):
        reply = PullReply(
            f"{draft.now}-{len(pull.handled_comments)}", f"Lorenz did not land this: {cause}", comment.thread
        )
        draft.change_pull(task.issue.id, replies=(*pull.replies, reply))


def _send_back_if_needed(draft: Draft, task: Task, reading: PullReading, authors: list[str]) -> None:
    pull, seen, submission = task.pull, reading.pull, task.chosen
    assert pull and seen and submission
    failed = [check for check in seen.checks if check.state == "failed" and check.name not in pull.reported_failures]
    conflicts = reading.conflicts if CONFLICT not in pull.reported_failures else ()
    has_final_failures = failed and _have_all_reported(pull, seen.checks, draft.now)
    if not (authors or conflicts or has_final_failures):
        return
    causes, parts = [], []
    if failed:
        causes.append(f"fails {file_list([check.name for check in failed])}")
        parts.append(texts.checks_for_agent(failed, reading.excerpts))
    if authors:
        causes.append(f"has comments by {file_list(authors)}")
        parts.append("It has the comments above. Make each change that is right, and say why where you make none.")
    if conflicts:
        causes.append(f"conflicts with {pull.base} in {file_list(conflicts)}")
        parts.append(f"It {rounds.about_conflict(pull.base, conflicts)}")
    reported = (*pull.reported_failures, *(check.name for check in failed), *[CONFLICT] * bool(conflicts))
    task = draft.change_pull(task.issue.id, reported_failures=reported)
    lead = f"Your work is in {pull.name}, which cannot be merged yet."
    text = "\n\n".join([lead, *parts, f"Leave the pushing to Lorenz. {rounds.AGAIN}"])
    rounds.begin(draft, task, submission, f"{pull.name} {', and '.join(causes)}", text)


def _have_all_reported(pull: Pull, checks: Sequence[ForgeCheck], now: int) -> bool:
    return all(check.state != "pending" for check in checks) or now - pull.checks_since >= OTHER_CHECKS_MS
