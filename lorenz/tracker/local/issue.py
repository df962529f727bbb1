"""A card as an issue. Pure."""

import os
import re
from contextlib import suppress
from datetime import UTC, date, datetime

from lorenz.model.issue import StateType
from lorenz.model.time import iso
from lorenz.sdk import Blocker, Issue
from lorenz.tracker.issues import clean_labels
from lorenz.tracker.local import comments
from lorenz.tracker.local.card import Card
from lorenz.tracker.local.files import CardFile
from lorenz.tracker.local.statuses import REVIEW, Statuses, meaning


def issue_of(issue_id: str, path: str, file: CardFile, card: Card, statuses: Statuses, claimant: str) -> Issue:
    """Without the blockers that are other cards. `claimant` is the name under which a card is claimed for Lorenz."""
    fields = card.fields
    return Issue(
        id=issue_id,
        identifier=issue_id,
        title=card.title or _title_in_name(issue_id, path) or issue_id,
        description=card.description or None,
        state=statuses.state_of(fields.status),
        state_type=_state_type(card, statuses),
        priority=fields.priority,
        labels=clean_labels(fields.labels),
        blockers=(Blocker(None, "its `blocked` key", f"reason: {card.hold}"),) if card.hold else (),
        created_at=iso(_created(card.created, file.created_ns // 1_000_000)),
        updated_at=iso(file.status.st_mtime_ns // 1_000_000),
        assignee_id=card.claimed_by or None,
        assigned_to_worker=card.claimed_by.lower() in ("", claimant.lower()),
        issue_event_cursor=comments.cursor(card),
    )


def _state_type(card: Card, statuses: Statuses) -> StateType:
    """The card's state type.

    One marked as blocked counts as unstarted, since only those are held back, and people most often mark work in
    progress.
    """
    by_status = statuses.type_of(card.fields.status)
    is_handed_back = by_status in ("completed", "canceled") or meaning(card.fields.status) == REVIEW
    return "unstarted" if card.hold and not is_handed_back else by_status


def _title_in_name(issue_id: str, path: str) -> str:
    stem = os.path.splitext(os.path.basename(path))[0]
    return " ".join(re.split(r"[\s_-]+", re.sub(rf"(?i)^0*{re.escape(issue_id)}", "", stem))).strip()


def _created(stated: str, born: int) -> int:
    """The card's own date, which survives a checkout. Within that day, the file's birth time orders two cards."""
    with suppress(ValueError, OverflowError):
        if stated and stated != date.fromtimestamp(born // 1000).isoformat():
            at = datetime.fromisoformat(stated)
            return max(round(at.replace(tzinfo=at.tzinfo or UTC).timestamp() * 1000), 0)
    return born
