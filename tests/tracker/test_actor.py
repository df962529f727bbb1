import logging
import sys
import tempfile
import threading
from pathlib import Path
from types import SimpleNamespace

import pykka
import pytest

from actors.link import Link
from actors.tree import Tree
from actors.wire import Tick
from lorenz.model import messages as m
from lorenz.sdk import Issue, Listing, Move, Tool, ToolError, TrackerClient, TrackerError, TrackerSettings
from lorenz.tracker import actor, feed
from lorenz.tracker.actor import Tracker
from lorenz.workflow import plugins
from tests.support.rig import until

ISSUE = Issue(id="1", identifier="T-1", title="One", state="Todo", state_type="unstarted")
SCRIPTED = TrackerSettings(provider="scripted", packs={"scripted": {}})


class Peer:
    """Another process's end of a real link."""

    def __init__(self, name, folder):
        self.link, self.letters = Link(name, folder, (m.TRACKER, m.COORDINATOR)), []
        self.thread = threading.Thread(target=self.link.run, args=(self.letters.append,))
        self.thread.start()

    def send(self, message, ref=""):
        self.link.send(m.TRACKER, message, ref)

    def answer(self, ref):
        return until(f"the answer to {ref}", lambda: [each.message for each in self.letters if each.ref == ref])[0]

    def ask(self, message):
        ref = f"ask-{len(self.letters)}"
        self.send(message, ref)
        return self.answer(ref)

    def call(self, call_id, name, tracker=SCRIPTED):
        return m.CallTool(call_id, self.ask(m.ListTools(tracker)).incarnation, tracker, "1", name, {})

    def got(self, kind):
        return [letter.message for letter in self.letters if isinstance(letter.message, kind)]

    def notices(self, kind):
        return [notice.message for notice in self.got(m.Notice) if notice.type == kind]


@pytest.fixture
def peers():
    with tempfile.TemporaryDirectory() as folder:
        link = Link(m.TRACKER, Path(folder), (m.TRACKER, m.COORDINATOR))
        serving = threading.Thread(target=Tracker.serve, args=(link,))
        serving.start()
        coordinator, web = Peer(m.COORDINATOR, Path(folder)), Peer("visitor", Path(folder))
        yield coordinator, web
        for each, thread in ((link, serving), (coordinator.link, coordinator.thread), (web.link, web.thread)):
            each.close()
            thread.join()
        pykka.ActorRegistry.stop_all()


@pytest.fixture
def script(monkeypatch):
    """The `scripted` tracker and pack, whose behaviour each test sets."""

    class Client(TrackerClient):
        tools, connected = [], []
        by_states = by_ids = lambda self, _: Listing((ISSUE,))

    provider = SimpleNamespace(connect=lambda settings: Client.connected.append(settings) or Client(settings))
    monkeypatch.setattr(plugins, "tracker_provider", lambda _: provider)
    monkeypatch.setattr(plugins, "tool_pack", lambda _: SimpleNamespace(tools=lambda *_: Client.tools))
    return Client


def tool(name, call, read_only=False):
    return Tool(name, "", {"type": "object"}, call, read_only)


def raising(error):
    def fail(*_):
        raise error

    return fail


def test_a_polled_board_reports_a_saved_card_and_serves_its_tools(peers, tmp_path):
    coordinator, web = peers
    options = {"path": str(tmp_path), "id_prefix": "BOARD-"}
    settings = TrackerSettings(provider="local", options=options, packs={"local": options})
    coordinator.send(Tree("run", ()))
    assert coordinator.ask(m.Fetch("1", settings)) == m.Fetched("1")
    until("a poll is asked for once the watch is open", lambda: coordinator.got(m.TrackerChanged))
    assert coordinator.notices("tracker_watch_started") == ["local"]

    (tmp_path / "BOARD-1.md").write_text("---\nstatus: Todo\n---\n# One\n")
    until("the save is reported", lambda: len(coordinator.got(m.TrackerChanged)) > 1)
    (tmp_path / "BOARD-2.md").write_text("oops")
    listing = coordinator.ask(m.Fetch("2", settings)).listing
    assert ([issue.title for issue in listing.issues], list(listing.unreadable)) == (["One"], ["BOARD-2"])

    assert web.ask(web.call("a", "local_query", settings)).payload["total"] == 1
    unknown = web.ask(web.call("b", "nope", settings))
    assert unknown.is_error and unknown.payload["error"]["message"] == 'Unsupported tool: "nope".'
    assert "local_comment" in unknown.payload["error"]["supportedTools"]


def test_a_slow_poll_runs_once_and_holds_up_no_tool(peers, script):
    coordinator, _ = peers
    polls, release = [], threading.Event()
    script.by_states = lambda self, _: polls.append(1) or (release.wait() and Listing((ISSUE,)))
    script.tools.append(tool("whoami", lambda call: call.issue_id))

    for ref in ("first", "again"):
        coordinator.send(m.Fetch("poll", SCRIPTED), ref)
    assert coordinator.ask(coordinator.call("a", "whoami")) == m.ToolResult("1", call="a")
    release.set()
    assert coordinator.answer("again") == m.Fetched("poll", Listing((ISSUE,)))
    assert (len(polls), len(script.connected)) == (1, 1)


def test_a_repeated_write_runs_once_and_answers_whoever_asked_last(peers, script):
    first, second = peers
    writes, release = [], threading.Event()
    script.tools.append(tool("write", lambda _: writes.append(1) or (release.wait() and len(writes))))
    call = first.call("a", "write")

    first.send(call, "first")
    until("the write began", lambda: writes)
    second.send(call, "second")
    second.ask(m.ListTools(SCRIPTED))  # The repeat is ahead of this in the inbox.
    release.set()
    assert second.answer("second") == first.ask(call) == m.ToolResult(1, call="a")
    assert len(writes) == 1


def test_after_a_restart_a_read_runs_again_and_a_write_is_of_unknown_outcome(peers, script):
    _, web = peers
    writes = []
    script.tools += [tool("write", writes.append), tool("read", lambda _: "seen", read_only=True)]
    assert web.ask(m.CallTool("a", "earlier", SCRIPTED, "1", "read", {})) == m.ToolResult("seen", call="a")
    result = web.ask(m.CallTool("b", "earlier", SCRIPTED, "1", "write", {}))
    assert result.is_error and result.payload["error"]["message"].startswith("outcome unknown")
    assert not writes


def test_a_write_whose_result_was_forgotten_is_not_repeated(monkeypatch, script, request):
    monkeypatch.setattr(actor, "RECALLED_BYTES", 1)
    _, web = request.getfixturevalue("peers")
    writes = []
    script.tools.append(tool("write", lambda _: writes.append(1)))
    results = [web.ask(web.call(call_id, "write")) for call_id in "aba"]
    assert [result.is_error for result in results] == [False, False, True]
    assert len(writes) == 2


def test_nothing_that_a_plugin_raises_or_returns_ends_the_tracker(peers, script):
    coordinator, web = peers
    script.by_states = raising(TrackerError("the token has expired"))
    script.by_ids = lambda self, _: Listing(("not an issue",))
    assert coordinator.ask(m.Fetch("1", SCRIPTED)).error == "the token has expired"
    assert "issues[0]" in coordinator.ask(m.Fetch("2", SCRIPTED, ("1",))).error

    script.tools += [
        tool("refuses", raising(ToolError("no", status=403))),
        tool("odd_details", raising(ToolError("no \ud800", thing=object()))),
        tool("exits", lambda _: sys.exit(3)),
        tool("no_json", lambda _: object()),
    ]
    refuses, odd, exits, no_json = (web.ask(web.call(each.name, each.name)) for each in script.tools)
    assert refuses == m.ToolResult({"error": {"message": "no", "status": 403}}, is_error=True, call="refuses")
    assert odd.payload == {"error": {"message": "no ?"}}
    assert exits.payload["error"]["message"].startswith(f"SystemExit: 3 (in {__file__}, line ")
    assert no_json.is_error


def test_colliding_packs_are_named_and_polls_go_on(peers, script):
    coordinator, web = peers
    script.tools.append(tool("same", print))
    settings = TrackerSettings(provider="scripted", packs={"a": {}, "b": {}})
    assert web.ask(m.ListTools(settings)).tools == ()
    assert until("the notice", lambda: coordinator.notices("tool_mount_failed")) == [
        'tool name collision: same is declared by both the "a" and "b" packs'
    ]
    assert coordinator.ask(m.Fetch("1", settings)).listing.issues == (ISSUE,)


def test_a_failed_feed_is_reopened_and_only_the_last_polled_tracker_is_watched(peers, script, monkeypatch):
    coordinator, _ = peers
    monkeypatch.setattr(feed, "FIRST_PAUSE_SECONDS", 0.01)
    failures, stops = [TrackerError("refused")], []

    def watch(self, changed, stop):
        if failures:
            raise failures.pop()
        stops.append(stop)
        changed()
        stop.wait()

    script.watch = watch
    coordinator.ask(m.Fetch("1", SCRIPTED))
    until("the feed is open", lambda: coordinator.got(m.TrackerChanged))
    assert coordinator.notices("tracker_watch_error") == ["refused"]

    other = TrackerSettings(provider="scripted", assignee="me")
    coordinator.ask(m.Fetch("2", other, ("1",)))
    assert not stops[0].is_set()
    coordinator.ask(m.Fetch("3", other))
    until("the other feed is open", lambda: len(stops) == 2)
    assert [stop.is_set() for stop in stops] == [True, False]


def test_an_unused_connection_is_dropped_but_not_the_watched_one(peers, script, monkeypatch):
    coordinator, _ = peers
    monkeypatch.setattr(actor, "IDLE_SECONDS", 0)
    old = TrackerSettings(provider="scripted", assignee="me")
    coordinator.ask(m.Fetch("1", SCRIPTED))
    coordinator.ask(m.Fetch("2", old, ("1",)))
    coordinator.send(Tick())
    coordinator.ask(m.Fetch("3", SCRIPTED))
    coordinator.ask(m.Fetch("4", old, ("1",)))
    assert script.connected == [SCRIPTED, old, old]


def test_a_pickup_is_acknowledged_or_its_failure_is_logged(peers, script):
    coordinator, _ = peers
    script.acknowledge = lambda self, issue: True
    coordinator.send(m.Acknowledge(SCRIPTED, ISSUE))
    assert until("the notice", lambda: coordinator.notices("tracker_acknowledged")) == ["T-1"]
    script.acknowledge = raising(TrackerError("forbidden"))
    coordinator.send(m.Acknowledge(SCRIPTED, ISSUE))
    assert until("the notice", lambda: coordinator.notices("tracker_acknowledge_failed")) == ["T-1 forbidden"]


def test_a_clients_warning_reaches_the_event_log(peers, script):
    coordinator, _ = peers
    script.acknowledge = lambda self, issue: logging.getLogger("lorenz.tracker.any").warning("%s is ignored", "It")
    coordinator.send(m.Acknowledge(SCRIPTED, ISSUE))
    assert until("the notice", lambda: coordinator.notices("tracker_warning")) == ["It is ignored"]


def test_a_declared_move_is_described_and_one_that_cannot_be_told_is_refused(peers, script):
    _, web = peers
    declarations = {
        "ship": lambda call: Move(call.issue_id, "Review"),
        "idle": lambda _: None,
        "unsure": raising(ToolError("which one?", choices=[1, 2])),
        "broken": lambda _: Move(None, "Done"),
    }
    script.tools += [Tool(name, "", {}, print, move=move) for name, move in declarations.items()]
    script.tools.append(tool("plain", print))

    ship, idle, unsure, broken, plain = (
        web.ask(m.DescribeCall(t.name, SCRIPTED, "1", t.name, {})) for t in script.tools
    )

    assert [spec.changes_issues for spec in web.ask(m.ListTools(SCRIPTED)).tools] == [True, True, True, True, False]
    assert (ship, idle, plain) == (m.CallDescribed("1", "Review"), m.CallDescribed(), m.CallDescribed())
    assert unsure.refusal == m.ToolResult({"error": {"message": "which one?", "choices": [1, 2]}}, is_error=True)
    assert broken.refusal.is_error


def test_a_tool_named_update_status_moves_without_declaring_it(peers, script):
    _, web = peers
    issues = (ISSUE, Issue(id="2", identifier="T-2", title="Two", state="Todo", state_type="unstarted"))
    script.by_ids = lambda self, ids: Listing(tuple(i for i in issues if {i.id, i.identifier} & set(ids)))
    own_only = Tool("own_update_status", "", {"type": "object", "properties": {"status": {}}}, print)
    script.tools += [tool("any_update_status", print), own_only]

    def described(issue, name="any_update_status"):
        return web.ask(m.DescribeCall("a", SCRIPTED, "1", name, {"issueId": issue, "status": "Review"}))

    assert {described(name) for name in (None, "", 1, "T-1", "t-1", "#1")} == {m.CallDescribed("1", "Review")}
    assert (described("T-2").moved, described("T-2", own_only.name).moved) == ("2", "1")
    assert 'no issue "the first"' in described("the first").refusal.payload["error"]["message"]


def test_a_tool_named_create_issue_tells_of_its_issue_without_declaring_it(peers, script):
    _, web = peers
    script.by_ids = lambda self, ids: Listing((ISSUE,) if "T-1" in ids else ())
    script.tools.append(tool("any_create_issue", lambda call: call.arguments.get("answer")))
    incarnation, numbers = web.ask(m.ListTools(SCRIPTED)).incarnation, iter(range(10))

    def title(**arguments):
        return web.ask(m.DescribeCall("a", SCRIPTED, "1", "any_create_issue", arguments)).new_title

    def made(answer):
        call = m.CallTool(str(next(numbers)), incarnation, SCRIPTED, "1", "any_create_issue", {"answer": answer})
        result = web.ask(call)
        assert (result.payload, result.is_error) == (answer, False)
        return result.made

    assert title(title=" Mend it ") == title(summary="Mend it") == "Mend it"
    assert title(a=1, b=2) == title(b=2, a=1) != title(a=1, b=3)
    assert made({"issue": {"identifier": "T-1"}}) == made({"key": "T-1"}) == m.MadeIssue("1", "T-1")
    assert (made({"id": 7}), made({"ok": True})) == (m.MadeIssue("7", "7"), None)
    script.by_ids = raising(TrackerError("down"))
    assert made({"id": "9"}) == m.MadeIssue("9", "9")


def test_a_move_runs_once_while_under_way_and_brings_on_a_poll(peers, script):
    coordinator, web = peers
    assert "plug-in has no `move`" in coordinator.ask(m.MoveIssue("a", SCRIPTED, "1", "Done")).error
    moves, release = [], threading.Event()
    script.move = lambda self, *move: moves.append(move) or release.wait()

    for ref in ("first", "again"):
        web.send(m.MoveIssue("b", SCRIPTED, "1", "Done"), ref)
    web.ask(m.ListTools(SCRIPTED))  # The repeat is ahead of this in the inbox.
    assert not coordinator.got(m.TrackerChanged)
    release.set()

    assert (web.answer("again"), moves) == (m.IssueMoved("b"), [("1", "Done")])
    until("a poll is asked for", lambda: coordinator.got(m.TrackerChanged))
