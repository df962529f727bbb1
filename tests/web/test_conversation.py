"""An issue's conversation, from the ledger's entries and the tracker's comments."""

from lorenz.model.conversation import Entry, fingerprint
from lorenz.model.issue import Comment
from lorenz.model.messages import IssueMessage
from lorenz.web.views.conversation import conversation_view
from tests.support.records import task_record


def entry(at, kind, text="", **facts):
    return Entry(issue_id="1", generation=0, at=at, kind=kind, author="operator", text=text, **facts)


def test_a_comment_is_left_out_only_as_often_as_the_ledger_has_it():
    entries = [entry(10, "copy", fingerprint("Yes")), entry(10, "message", "Yes", message=1), entry(30, "note", "Late")]
    comments = [
        Comment(0, "a", "Typed first"),
        Comment(0, "a", "Yes"),
        Comment(0, "a", "Then"),
        Comment(40, "b", "Yes"),
    ]

    shown = conversation_view(None, entries, comments, (), str)
    assert [(each["kind"], each["text"]) for each in shown] == [
        *(("comment", "Typed first"), ("message", "Yes"), ("comment", "Then"), ("note", "Late"), ("comment", "Yes"))
    ]


def test_a_message_is_delivered_only_once_the_slots_that_are_owed_it_have_it():
    to_all, to_one = IssueMessage(1, 0, "operator", "All"), IssueMessage(2, 0, "operator", "One", 1)
    said = [
        entry(0, "message", message=1),
        entry(0, "message", message=2, slot=1),
        entry(1, "heard", message=1, slot=0),
    ]

    def marks(messages, undelivered):
        shown = conversation_view(task_record(size=2, messages=messages), said, [], undelivered, str)
        return [each["delivery"] for each in shown]

    assert marks((to_all, to_one), (1, 2)) == ["waiting", "waiting"]
    assert marks((to_all, to_one), ()) == ["delivered", "waiting"]  # Slot 0 was chosen.
    assert marks((), ()) == ["delivered", "dropped"]


def test_a_message_from_before_the_upgrade_is_shown_as_waiting():
    task = task_record(messages=(IssueMessage(7, 5, "operator", "Old"),))
    assert [(each["text"], each["delivery"]) for each in conversation_view(task, [], [], (7,), str)] == [
        ("Old", "waiting")
    ]
