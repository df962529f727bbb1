"""What people said of a merge request: comments, approvals and requests for changes. Pure."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta

from lorenz.forges.gitlab.records import Approval, Discussion, Note, Position, Reviewer, User, Version
from lorenz.model.forge import Review, ReviewComment, Standing

# The texts of system notes, which are in English whatever a user's language.
APPROVED, REQUESTED_CHANGES = "approved this merge request", "requested changes"
_JOINED_TRAIN = re.compile(r"(started a|added this merge request to the) \[?merge train")
_LEFT_TRAIN = re.compile(r"removed this merge request from the merge train(?P<why>.*?)(\. \[Learn more\].*)?", re.S)
NOTE_DELAY = timedelta(seconds=30)  # A background job writes an approval's note, so a push can come in between.


def comments_of(
    discussions: Sequence[Discussion], head: str, standing: Callable[[int], Standing]
) -> tuple[ReviewComment, ...]:
    """The comments, without internal notes, since an agent could repeat one in an answer that everyone sees."""
    notes = [(note, each) for each in discussions for note in each.notes if not (note.system or note.internal)]
    notes.sort(key=lambda pair: (pair[0].created_at, pair[0].id))
    return tuple(_comment(note, discussion, head, standing(note.author.id)) for note, discussion in notes)


def _comment(note: Note, discussion: Discussion, head: str, standing: Standing) -> ReviewComment:
    position = note.position or Position()
    # GitLab moves a position along with each push, unless the push changed that line.
    is_outdated = position.head_sha != head
    return ReviewComment(
        id=str(note.id),
        at=round(note.created_at.timestamp() * 1000),
        author=note.author.username,
        text=note.body,
        standing=standing,
        path=position.new_path or position.old_path,
        line=None if is_outdated else position.new_line or position.old_line,
        # A reply would turn a plain comment into an unresolved thread, which can block the merge.
        thread=None if discussion.individual_note else discussion.id,
        is_settled=bool(note.resolved),
    )


def system_notes(discussions: Sequence[Discussion]) -> list[Note]:
    """Oldest first."""
    notes = (note for discussion in discussions for note in discussion.notes if note.system)
    return sorted(notes, key=lambda note: (note.created_at, note.id))


def objectors(reviewers: Sequence[Reviewer], events: Sequence[Note]) -> list[User]:
    """Who has requested changes.

    A reviewer's state also changes when they begin or send a review with no verdict, and that does not withdraw the
    request.
    """
    verdicts = {note.author.id: note.body for note in events if note.body in (APPROVED, REQUESTED_CHANGES)}

    def objects(reviewer: Reviewer) -> bool:
        if reviewer.state in ("review_started", "reviewed"):
            return verdicts.get(reviewer.user.id) == REQUESTED_CHANGES
        return reviewer.state == "requested_changes"

    return [reviewer.user for reviewer in reviewers if objects(reviewer)]


def reviews_of(
    approvals: Sequence[Approval], objecting: Sequence[User], events: Sequence[Note], versions: Sequence[Version]
) -> tuple[Review, ...]:
    """GitLab keeps an approval through later pushes, so only its time shows which commit was approved."""

    def head_at_note(user: User, text: str, delay: timedelta) -> str | None:
        times = [note.created_at for note in events if note.author.id == user.id and note.body == text]
        return head_at(times[-1], versions, delay) if times else None

    reviews = {}
    for approval in approvals:
        user, at = approval.user, approval.approved_at
        commit = head_at(at, versions) if at else head_at_note(user, APPROVED, NOTE_DELAY)
        reviews[user.username] = Review(author=user.username, verdict="approve", commit=commit)
    for user in objecting:
        commit = head_at_note(user, REQUESTED_CHANGES, timedelta())
        reviews[user.username] = Review(author=user.username, verdict="changes", commit=commit)
    return tuple(reviews[author] for author in sorted(reviews))


def head_at(moment: datetime, versions: Sequence[Version], delay: timedelta = timedelta()) -> str | None:
    """The head at an event that was recorded at `moment`, at most `delay` late. None: it can't be told."""
    ordered = sorted(versions, key=lambda version: version.id)
    settled = [version for version in ordered if version.created_at < moment - delay]
    recent = [version for version in ordered if moment - delay <= version.created_at <= moment]
    heads = {version.head_commit_sha for version in settled[-1:] + recent}
    return heads.pop() if len(heads) == 1 else None


def last_drop(events: Sequence[Note]) -> tuple[datetime, str] | None:
    """When and why the merge request left a merge train, unless it has joined one since."""
    for note in reversed(events):
        if _JOINED_TRAIN.match(note.body):
            return None
        if left := _LEFT_TRAIN.fullmatch(note.body):
            return note.created_at, f"it was taken off the merge train{left['why']}"
    return None
