"""An issue's conversation: what the ledger has recorded, and the tracker's comments that add to it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence

from lorenz.model.conversation import Entry, fingerprint
from lorenz.model.issue import Comment
from lorenz.model.json_values import Json
from lorenz.model.task import Task
from lorenz.model.time import iso_or_none
from lorenz.web.views.markdown import markdown_tree

MARKDOWN_CHARACTERS = 300_000  # Of one reply, from its end. Older entries are shown as plain text.


def conversation_view(
    task: Task | None,
    entries: Sequence[Entry],
    comments: Sequence[Comment],
    undelivered: Collection[int],
    mask: Callable[[str], str],
) -> list[Json]:
    """Oldest first. `undelivered` are the numbers of the messages that still wait."""
    heard = _last_heard(task, entries)
    own = [*_unrecorded_messages(task, entries), *(each for each in entries if each.kind not in ("heard", "copy"))]
    recorded = [(each.at, _entry_view(each) | {"delivery": _delivery(each, task, heard, undelivered)}) for each in own]
    items = sorted([*recorded, *_other_comments(comments, entries)], key=lambda item: item[0])
    views, budget = [], MARKDOWN_CHARACTERS
    for _, item in reversed(items):
        budget -= len(text := mask(item["text"]))
        views.append(item | {"text": text, "markdown": markdown_tree(text) if budget > 0 else [["pre", {}, text]]})
    return views[::-1]


def _last_heard(task: Task | None, entries: Sequence[Entry]) -> dict[int, int]:
    """By slot, the number of the last message that any of its agents has got."""
    heard = {index: max(slot.heard, slot.delivered) for index, slot in task.slots.items()} if task else {}
    for entry in entries:
        if entry.kind == "heard" and entry.slot is not None:
            heard[entry.slot] = max(heard.get(entry.slot, 0), entry.message or 0)
    return heard


def _delivery(entry: Entry, task: Task | None, heard: dict[int, int], undelivered: Collection[int]) -> str | None:
    if entry.message is None or task is None:
        return None
    recipients = range(task.size) if entry.slot is None else [entry.slot]
    have_it = [heard.get(slot, 0) >= entry.message for slot in recipients]
    # Once an ensemble has a choice, its other slots get no more messages.
    if all(have_it) or (any(have_it) and entry.message not in undelivered):
        return "delivered"
    return "waiting" if any(message.number == entry.message for message in task.messages) else "dropped"


def _entry_view(entry: Entry) -> Json:
    facts = {field: getattr(entry, field) for field in ("kind", "author", "text", "slot", "commit", "outcome")}
    return {"at": iso_or_none(entry.at), **facts}


def _unrecorded_messages(task: Task | None, entries: Sequence[Entry]) -> list[Entry]:
    """Those that already waited when the ledger was upgraded."""
    recorded = {entry.message for entry in entries if entry.kind != "heard"}
    return [
        Entry(
            issue_id=task.issue.id,
            generation=task.generation,
            at=message.at,
            kind="message",
            author=message.author,
            text=message.text,
            slot=message.slot,
            message=message.number,
        )
        for message in (task.messages if task else ())
        if task and message.number not in recorded
    ]


def _other_comments(comments: Sequence[Comment], entries: Sequence[Entry]) -> Iterator[tuple[int, Json]]:
    """With the time by which each is sorted. They keep their order, whatever times they have or lack."""
    copies: dict[str, list[int]] = {}
    for entry in (entry for entry in entries if entry.kind == "copy"):
        copies.setdefault(entry.text, []).append(entry.at)
    seen: Counter[str] = Counter()
    at = 0
    for comment in comments:
        seen[key := fingerprint(comment.text)] += 1
        if seen[key] <= len(copies.get(key, ())):
            at = max(at, copies[key][seen[key] - 1])
            continue
        at = max(at, comment.at)
        view = {"kind": "comment", "author": comment.author, "text": comment.text}
        yield at, {"at": iso_or_none(comment.at or None), **view}
