"""Which of an issue's comments are new, and may steer its agent.

A cursor is the id of the last comment seen, or at first the issue's last change and its count of comments.
"""

import logging
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta

from lorenz.model.forge import Standing
from lorenz.remote.signature import is_signed, user_name
from lorenz.sdk import Comment, NewComments
from lorenz.tracker.repository.records import CommentRecord

log = logging.getLogger(__name__)


def steering_since(
    cursor: str,
    comments: Sequence[CommentRecord],
    standing: Callable[[CommentRecord], Standing],
    update_lag: timedelta,
    repo: str,
) -> NewComments:
    last = int(cursor) if cursor.isdecimal() else _last_before(cursor, comments, update_lag)
    steering = []
    for comment in comments:
        if comment.id <= last or not comment.body or is_signed(comment.body):
            continue
        if (by := standing(comment)) == "writer":
            steering.append(Comment(comment.at, user_name(comment.author), comment.body))
        elif by == "outsider":
            log.warning("%s is ignored, since %s may not push to %s", comment.html_url, comment.author, repo)
    return NewComments(tuple(steering), str(max([last, *(comment.id for comment in comments)])))


def _last_before(cursor: str, comments: Sequence[CommentRecord], update_lag: timedelta) -> int:
    """The id of the last comment that the issue had then. Times are coarse, so the count breaks ties."""
    time, count = cursor.split()
    changed = datetime.fromisoformat(time)

    def was_there(position: int, comment: CommentRecord) -> bool:
        is_counted = position <= int(count) and comment.created_at <= changed + update_lag
        return comment.created_at < changed or is_counted

    return max((each.id for position, each in enumerate(comments, 1) if was_there(position, each)), default=0)
