"""An issue's conversation, from the ledger's entries and the tracker's comments."""

from lorenz.model.conversation import Entry, fingerprint
from lorenz.model.issue import Comment
from lorenz.model.messages import IssueMessage
from lorenz.web.views.conversation import conversation_view
from tests.support.projects import project, reaches
from tests.support.records import task_record
from tests.support.rig import until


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


def test_it_outlasts_a_restart_and_its_card_and_a_new_card_under_that_number_starts_afresh(make_rig):
    rig = project(make_rig, {"delivery": {"via": "merge"}})
    rig.env["SERVICE_API_KEY"] = secret = "k3y-0123456789abcdef"
    name = rig.issue(1, "commit touch new", "submit Adds it.")
    rig.serve()

    def said():
        reply = rig.http(f"/api/v1/issues/{name}/conversation")[1]
        return [(each["kind"], each["text"], each.get("delivery")) for each in reply.get("entries", ())]

    reaches(rig, name, "review")
    assert rig.run("say", name, f"Use {secret}").returncode == 0
    rig.replace_service("coordinator")
    told = [("submission", "Adds it.", None), ("message", "Use [REDACTED]", "waiting")]
    until("the conversation", lambda: said() == told)
    rig.set_status(name, "Cancelled")
    reaches(rig, name, "closed")
    until("its workspace has gone", lambda: rig.logged("workspace_removed"))
    (rig.board / f"{name}.md").unlink()
    assert said() == [told[0], ("message", "Use [REDACTED]", "dropped")]

    rig.issue(1, "wait never", title="Something else entirely")
    until("its agent works", lambda: rig.events("waiting"))
    assert said() == []
    assert rig.http(f"/api/v1/issues/{name}/review")[1]["files"] == []
