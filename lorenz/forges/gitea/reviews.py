"""What people have said about a pull request. Pure, apart from the `standing` that it is given."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal

from lorenz.forges.gitea import records
from lorenz.forges.gitea.records import Comment, User
from lorenz.model.forge import Review, ReviewComment, Standing

StandingOf = Callable[[User | None], Standing]
# A comment with its position in the conversation, since times are in whole seconds.
Ordered = tuple[int, ReviewComment]

_VERDICTS: dict[str, Literal["approve", "changes"]] = {"APPROVED": "approve", "REQUEST_CHANGES": "changes"}


def is_submitted(review: records.Review) -> bool:
    """False for a request for a review, and for the token's own unfinished review. The list has those too."""
    return review.state in (*_VERDICTS, "COMMENT")


def verdicts_of(reviews: Sequence[records.Review], standing: StandingOf) -> tuple[Review, ...]:
    return tuple(
        Review(author=author, verdict=_VERDICTS[review.state], commit=review.commit_id or None)
        for author, review in _standing_verdicts(reviews).items()
        if standing(review.user) == "writer"
    )


def official_approvals(reviews: Sequence[records.Review]) -> int:
    return sum(review.official and review.state == "APPROVED" for review in _standing_verdicts(reviews).values())


def comments_of(
    plain: Sequence[Comment],
    reviews: Sequence[records.Review],
    on_lines: Mapping[int, Sequence[Comment]],
    standing: StandingOf,
) -> tuple[ReviewComment, ...]:
    """`on_lines` has the comments of each review, by its id."""
    placed = [(each.id, _comment(f"c{each.id}", each.created_at, each, standing)) for each in plain]
    objectors = {author for author, review in _standing_verdicts(reviews).items() if review.state != "APPROVED"}
    for review in reviews:
        # A new verdict dismisses its author's earlier ones, but a second objection does not take back the first.
        is_taken_back = review.dismissed and _login(review.user) not in objectors
        placed += _of_review(review, on_lines.get(review.id, ()), is_taken_back, standing)
    return tuple(comment for _, comment in sorted(placed, key=lambda each: (each[1].at, each[0])))


def _of_review(
    review: records.Review, on_lines: Sequence[Comment], is_taken_back: bool, standing: StandingOf
) -> Iterator[Ordered]:
    if review.body.strip():
        anchor = re.search(r"#issuecomment-(\d+)$", review.html_url)
        is_settled = is_taken_back or review.state == "APPROVED"
        text = _comment(f"r{review.id}", review.submitted_at, review, standing, is_settled=is_settled)
        yield int(anchor[1]) if anchor else 0, text
    # Only the first comment of a conversation says that it is resolved.
    resolved = {_line_of(each) for each in on_lines if each.resolver}
    for each in on_lines:
        line = {"path": each.path, "line": each.position or each.original_position or None}
        is_closed = is_taken_back or _line_of(each) in resolved
        yield each.id, _comment(f"c{each.id}", each.created_at, each, standing, is_settled=is_closed, **line)


def _comment(
    key: str, at: datetime, record: Comment | records.Review, standing: StandingOf, **fields: Any
) -> ReviewComment:
    return ReviewComment(
        id=key,
        at=int(at.timestamp() * 1000),
        author=_login(record.user),
        text=record.body,
        standing=standing(record.user),
        **fields,
    )


def _standing_verdicts(reviews: Sequence[records.Review]) -> dict[str, records.Review]:
    in_order = sorted(reviews, key=lambda review: review.id)
    latest = {_login(review.user): review for review in in_order if review.state in _VERDICTS}
    return {author: review for author, review in latest.items() if not review.dismissed}


def _line_of(comment: Comment) -> tuple[str, int, int]:
    return comment.path, comment.position, comment.original_position


def _login(user: User | None) -> str:
    return user.login if user else "Ghost"  # Gitea's name for an account that was deleted.
