import json

import jsonschema
import pytest
from msgspec.structs import replace

from lorenz.sdk import ToolError, TrackerError, TrackerSettings
from lorenz.tracker import local
from lorenz.tracker.connection import Connection


def configured(options, pack_options=None, environ=None):
    settings = TrackerSettings(provider="local", options=options)
    settings = replace(settings, options=local.provider.configure(settings, environ or {}))
    return replace(settings, packs={"local": local.pack.configure(pack_options or {}, settings, environ or {})})


def tools_of(folder, **pack_options):
    connection = Connection(configured({"path": str(folder)}, pack_options))

    def call(tool, **arguments):
        jsonschema.Draft202012Validator.check_schema(connection.tool(f"local_{tool}").input_schema)
        return json.loads(json.dumps(connection.call(f"local_{tool}", arguments, "BOARD-1")))

    return call


def test_options_expand_and_the_pack_inherits_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert configured({}).options == {"path": str(tmp_path / ".lorenz/local"), "id_prefix": "BOARD-"}
    settings = configured({"path": "~/${A}/$A$UNSET", "id_prefix": "T"}, environ={"HOME": "/h", "A": "a"})
    assert settings.packs["local"] == {"path": "/h/a/a", "id_prefix": "T", "scope": None}


def test_all_wrong_options_are_named_at_once():
    with pytest.raises(ExceptionGroup) as caught:
        configured({"path": "$UNSET", "id_prefix": "../"})
    path, prefix = map(str, caught.value.exceptions)
    assert path == "tracker.path (board directory) is required for the local tracker"
    assert prefix.startswith('tracker.id_prefix "../" is invalid')
    with pytest.raises(ExceptionGroup) as caught:
        configured({}, {"scope": "mine", "path": " ", "id_prefix": "-"})
    assert {error.key for error in caught.value.exceptions} == {"scope", "path", "id_prefix"}


def test_an_agent_works_a_board_through_the_tools(tmp_path):
    call = tools_of(tmp_path / "new")
    created = call("create_issue", title="First", body="Do it.", status=None)["issue"]
    assert " ".join(sorted(created)) == (
        "assignedToWorker assigneeId blockers branchName createdAt description id identifier issueEventCursor "
        "labels priority raw state stateType title updatedAt url"
    )
    call("create_issue", title="Second", status="Idea")
    (tmp_path / "new" / "BOARD-3.md").write_text("no front matter")

    assert call("comment", issueId="BOARD-1", body="two\n- lines") == {"ok": True}
    assert call("update_status", issueId="BOARD-1", status=" Done ")["issue"]["stateType"] == "completed"
    read = call("read_issue", issueId="BOARD-1")
    assert read["issue"] == {"id": "BOARD-1", "status": "Done", "title": "First", "description": "Do it."}
    assert [comment.partition(" agent: ")[2] for comment in read["comments"]] == ["two\n- lines"]

    done = call("query", where={"field": "state", "op": "eq", "value": "Done"}, select=["title", "comments"])
    assert (done["rows"], done["total"]) == ([{"title": "First", "comments": read["comments"]}], 1)
    assert [skipped["id"] for skipped in done["skipped"]] == ["BOARD-3"]
    assert call("query", offset=1)["rows"] == [
        {"id": "BOARD-2", "title": "Second", "state": "Idea", "stateType": "backlog", "labels": []}
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"issueId": "../BOARD-1", "status": "Done"}, 'invalid board issue id: "../BOARD-1" (expected BOARD-<n>)'),
        ({"issueId": "BOARD-2", "status": "Done"}, "board issue BOARD-2 not found"),
        ({"issueId": "BOARD-1", "status": " "}, "'status' is required"),
        ({"issueId": "BOARD-1", "status": "Done\nx: 1"}, "the status must be one line of text."),
    ],
)
def test_a_bad_call_says_why(tmp_path, arguments, message):
    call = tools_of(tmp_path)
    call("create_issue", title="First")
    with pytest.raises((ToolError, TrackerError)) as caught:
        call("update_status", **arguments)
    assert str(caught.value) == message


def test_scope_confines_a_run_to_its_own_issue(tmp_path):
    call = tools_of(tmp_path, scope="issue")
    call("create_issue", title="Mine")
    call("create_issue", title="Another's")
    assert call("comment", issueId="board-1", body="hi") == {"ok": True}
    assert call("query", select=["id"])["rows"] == [{"id": "BOARD-1"}]
    for tool in ("comment", "update_status", "read_issue"):
        with pytest.raises(ToolError, match="only use its own issue, BOARD-1"):
            call(tool, issueId="BOARD-2", body="hi", status="Done")


def test_a_card_on_a_second_board_is_not_taken_for_the_trackers_card_of_that_id(tmp_path):
    connection, made = Connection(configured({"path": str(tmp_path / "a")}, {"path": str(tmp_path / "b")})), {}

    connection.call("local_create_issue", {"title": "A note"}, "BOARD-1", made.__setitem__)
    move = connection.describe_call("local_update_status", {"issueId": "board-1", "status": "Done"}, "BOARD-1")

    assert made == {move.moved: "BOARD-1"} and move.moved != "BOARD-1"


def test_a_new_card_takes_blockers_a_priority_and_labels(tmp_path):
    call = tools_of(tmp_path)
    call("create_issue", title="First")
    call("create_issue", title="Second")

    issue = call("create_issue", title="Third", blockers=["board-1", 1], blockedBy=[2], priority=2, labels=["UI, web"])

    shown = issue["issue"]
    assert [blocker["id"] for blocker in shown["blockers"]] == ["BOARD-1", "BOARD-2"]
    assert (shown["priority"], shown["labels"]) == (2, ["ui, web"])


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"blockers": ["BOARD-1"]}, "the board has no BOARD-1"),
        ({"blockers": ["ENG-1"]}, "invalid board issue id"),
        ({"blockers": "BOARD-1"}, "'blockers' must be an array of strings"),
        ({"priority": 0}, "'priority' must be 1"),
        ({"priority": True}, "'priority' must be 1"),
        ({"priority": "high"}, "'priority' must be 1"),
        ({"labels": ["a\nb"]}, "must be one line"),
        ({"labels": [{"name": "a"}]}, "'labels' must be an array of strings"),
    ],
)
def test_a_card_with_a_wrong_argument_is_not_made(tmp_path, arguments, error):
    with pytest.raises((ToolError, TrackerError), match=error):
        tools_of(tmp_path)("create_issue", title="Any", **arguments)
    assert not list(tmp_path.glob("*.md"))
