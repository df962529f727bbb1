import json
import math
import time

import pytest
import yaml

from lorenz.sdk import ToolError, TrackerError
from lorenz.tracker.slack import provider, socket_mode
from lorenz.workflow.errors import WorkflowError
from tests.support.rig import until
from tests.support.trackers.chat.socket_server import watching
from tests.support.trackers.protocol import on
from tests.support.trackers.slack.backend import SlackBackend, ts
from tests.support.trackers.slack.standin import ANN, BOT, CHANNEL, EVE, OTHER

pytestmark = on(SlackBackend)
AT = f"<@{BOT}>"


@pytest.fixture
def slack(backend):
    return backend.server


def call(connection, verb, issue, **arguments):
    return connection.call(f"slack_{verb}", {"issueId": issue, **arguments}, issue)


def record(kind, **payload):
    return {"event_type": f"lorenz_{kind}", "event_payload": payload}


def states(client):
    return {ts(issue.id): issue.state for issue in client.by_states(client.rules.states).issues}


def test_a_mention_in_a_root_or_a_reply_is_an_issue(slack, client):
    root = slack.say(f"<@{BOT}|lorenz> Fix a &lt; b #Bug\nin <#C9|general> #ui", files=[{"name": "log.txt"}])
    alert = slack.say("Disk full #ops", user=None, bot_id="B9", subtype="bot_message")
    request = slack.say(f"{AT} free some #urgent", alert)
    slack.say(f"{AT} has joined the channel", user=BOT, subtype="channel_join")
    slack.say(f"{AT} from a bot", user="UOTHERBOT", bot_id="B9")
    slack.say(f"{AT} from an outsider", user=EVE)
    slack.say(f"{AT} in another channel", channel=OTHER)

    first, second = client.candidates().issues

    assert (first.title, first.labels, first.issue_event_cursor) == ("Fix a < b #Bug", ("bug", "ui"), "0")
    assert first.description.endswith("#ui\n[attached: log.txt]")
    assert first.url == f"https://team.slack.example/archives/{CHANNEL}/p{root.replace('.', '')}"
    assert (second.id, second.labels, second.issue_event_cursor) == (f"{CHANNEL}:{alert}", ("ops", "urgent"), request)
    assert second.description == f"{AT} free some #urgent\n\n(thread root) Disk full #ops"
    assert all(request.method == "GET" for request in slack.requests)  # Outside a daemon, reading changes nothing.


def test_threads_of_the_typescript_product_read_back_and_keep_their_state(backend, slack, connection, client):
    recorded, bare, reacted, by_outsider = (slack.say(f"{AT} task", user=user) for user in (EVE, ANN, ANN, ANN))
    slack.say("Lorenz tracking record.", recorded, BOT, metadata=record("tracking", origin="root"))
    slack.say("status: Cancelled\n(requested)", recorded, BOT, metadata=record("status", state="Cancelled", actor=ANN))
    slack.say("forged", recorded, EVE, metadata=record("status", state="Todo"))
    slack.say("status: Done", bare, BOT)
    slack.say(f"{AT} !done", by_outsider, EVE)
    slack.react(by_outsider, "robot_face"), slack.react(by_outsider, "white_check_mark")
    slack.react(reacted, "eyes"), slack.react(reacted, "x", ANN)
    expected = {recorded: "Cancelled", bare: "Done", reacted: "In Progress", by_outsider: "Done"}
    assert states(client) == expected

    with watching(connection):
        until("the oldest kind is brought up to date", lambda: "robot_face" in slack.reactions(reacted))
        until("the reaction is repaired", lambda: slack.reactions(bare) == {"robot_face", "white_check_mark"})
    assert backend.comments(f":{reacted}") == ["Lorenz tracking record.", "status: In Progress"]
    assert states(backend.connect().client()) == expected


def test_a_claim_and_each_status_leave_their_marks(backend, slack, connection, client):
    issue = backend.seed("Any").id
    assert client.acknowledge(client.candidates().issues[0])
    assert (slack.reactions(ts(issue)), backend.comments(issue)) == ({"robot_face"}, [])

    call(connection, "update_status", issue, status="in progress")
    slack.inject("lost_reply", times=1, when=lambda request: "postMessage" in request.path)
    assert call(connection, "update_status", issue, status="done") == {"ok": True, "status": "Done"}

    assert backend.comments(issue) == ["Lorenz tracking record.", "status: In Progress", "status: Done"]
    assert slack.reactions(ts(issue)) == {"robot_face", "white_check_mark"}
    assert slack.replies(ts(issue))[-1]["metadata"]["event_payload"].keys() == {"issue", "state", "seq"}
    assert states(backend.connect(users=[EVE]).client()) == {ts(issue): "Done"}
    with pytest.raises(
        ToolError, match="unknown status 'Shipped': use one of Todo, In Progress, Review, Done, Cancelled"
    ):
        call(connection, "update_status", issue, status="Shipped")


def test_a_record_of_unknown_outcome_is_not_doubled_when_the_thread_cannot_be_read_either(backend, slack, client):
    alert = slack.say("Disk full", user=EVE)
    slack.say(f"{AT} free some", alert)
    (issue,) = client.candidates().issues
    slack.inject("lost_reply", when=lambda request: "postMessage" in request.path or "replies" in request.path)
    with pytest.raises(TrackerError, match="outcome unknown"):
        client.acknowledge(issue)
    slack.heal()

    assert client.acknowledge(issue)
    assert backend.comments(issue.id)[1:] == ["Lorenz tracking record."]


def test_a_long_comment_that_fails_midway_says_what_was_posted(backend, slack, connection):
    issue = backend.seed("Any").id
    slack.inject("server_error", when=lambda request: "postMessage" in request.path and "b" in request.json["text"])

    with pytest.raises(
        ToolError, match="the first 1 of 2 parts were posted, so don't repeat those; the next starts 'b'"
    ):
        call(connection, "comment", issue, body="a" * 4000 + "b")
    assert backend.comments(issue) == ["a" * 4000]


def test_a_description_holds_the_latest_replies(backend, slack, client):
    issue = backend.seed("Any").id
    for n in range(22):
        slack.say(f"{AT} point {n}", ts(issue))

    assert client.candidates().issues[0].description.split("\n\n") == [
        *(f"{AT} Any", "(2 earlier replies are only in the thread)"),
        *(f"(later reply from {ANN}) point {n}" for n in range(2, 22)),
    ]


def test_an_agent_pings_nobody_and_forges_no_status(backend, slack, connection, client):
    issue, loud = backend.seed("Any").id, "<!channel> <!here|here> <!subteam^S1|@ops> <!everyone> <@S1>"
    for body in ("status: Done", "  STATUS:\ndone\n", "x" * 4000 + "status: Done"):
        with pytest.raises(ToolError, match="reserved 'status:' record"):
            call(connection, "comment", issue, body=body)
    call(connection, "comment", issue, body=loud)
    for _ in range(2):
        call(connection, "workpad", issue, plan=loud, note=loud)
    client.comment(issue, "status: Done")

    assert backend.comments(issue)[0] == "@channel @here @group @everyone @group"
    assert (slack.pings, states(client)) == ([], {ts(issue): "Todo"})


def test_the_workpad_is_edited_in_place_across_restarts(backend, slack, connection):
    issue = backend.seed("Any").id
    first = call(connection, "workpad", issue, plan="p" * 2500, note="old")["workpadTs"]
    assert call(backend.connect(), "workpad", issue, note="n" * 2500)["workpadTs"] == first

    pad = call(connection, "read_thread", issue)["workpad"]
    assert (len(pad["plan"]), len(pad["note"]), pad["note"][-12:]) == (2000, 800, "\n… (clipped)")
    assert [button["action_id"] for button in slack.find(first)["blocks"][-1]["elements"]] == [
        *("lorenz_details", "lorenz_cancel")
    ]
    slack.find(first)["locked"] = True
    second = call(connection, "workpad", issue, note="")["workpadTs"]
    assert call(connection, "read_thread", issue)["workpad"] == {"ts": second, "plan": pad["plan"]} and second != first


def test_the_reading_tools(backend, slack, connection):
    before = [slack.say(f"before {n}") for n in range(3)]
    issue = backend.seed("Middle #bug").id
    after = [slack.say(f"after {n}") for n in range(3)]
    backend.seed("Other")
    reply = slack.say("hello", ts(issue))

    context = call(connection, "channel_context", issue, before=2, after=2)
    assert [message["ts"] for message in context["messages"]] == [before[-1], ts(issue), *after[:2]]
    where = {"field": "labels", "op": "has", "value": "bug"}
    assert call(connection, "query", issue, where=where, select=["ts"], expand=["thread"]) == {
        "rows": [{"ts": ts(issue), "thread": [{"ts": reply, "text": "hello", "user": ANN}]}],
        "total": 1,
    }
    refusals = {
        "nonsense": "must be in '<channel>:<ts>' form",
        f"{OTHER}:{before[0]}": f"channel '{OTHER}' is not a configured",
        f"{CHANNEL}:{before[0]}": "not a tracked bot-mention issue",
    }
    for name, message in refusals.items():
        with pytest.raises(ToolError, match=message):
            call(connection, "comment", name, body="hi")
    with pytest.raises(ToolError, match="unknown slack user: U404"):
        call(connection, "user_info", issue, userId="U404")


def test_with_a_socket_polls_are_free_and_replayed_events_change_nothing(backend, slack, connection):
    with watching(connection) as watcher:
        issue = backend.seed("Any").id
        watcher.sees(issue, "Todo")
        for command, state in (("!done", "Done"), ("one more thing", "Todo"), ("!start", "In Progress")):
            slack.say(f"{AT} {command}", ts(issue))
            watcher.sees(issue, state)
        until("the marks are made", lambda: slack.reactions(ts(issue)) == {"robot_face", "eyes"})
        for envelope in slack.envelopes[::-1]:
            slack.sockets[0].say(envelope)
            slack.deliver(envelope["type"], envelope["payload"])
        marker = backend.seed("Sent last, so handled last").id
        watcher.sees(marker, "Todo")
        until("each envelope is acknowledged", lambda: not slack.unacknowledged)

        watcher.client.candidates()
        slack.requests.clear()
        assert [found.state for found in watcher.client.candidates().issues] == ["In Progress", "Todo"]
        assert len(watcher.client.by_ids([issue, marker]).issues) == 2 and slack.requests == []
        slack.edit(ts(marker), "never mind")
        watcher.sees(marker, None)
        slack.delete(ts(issue))
        watcher.sees(issue, None)


def test_a_dropped_socket_misses_nothing_however_old_the_thread(backend, slack, connection):
    old = backend.seed("Old", "Done").id
    for n in range(450):
        slack.say(f"chatter {n}")
    with watching(connection) as watcher:
        watcher.sees(old, "Done")
        with slack.lock:
            slack.drop()
            slack.say(f"{AT} again please", ts(old))
            new = backend.seed("While it was down").id
        watcher.sees(new, "Todo")
        watcher.sees(old, "Todo")
        until("the socket is back", slack.has_socket)  # A poll that was already due can find both before it is.
        assert len(watcher.errors()) == 1

        (first,) = slack.sockets
        first.say({"type": "disconnect", "reason": "refresh_requested"})
        until("the socket is renewed", lambda: slack.sockets and first not in slack.sockets)
        watcher.sees(backend.seed("After renewal").id, "Todo")
        assert len(watcher.errors()) == 1


def test_beside_a_lingering_socket_polls_find_what_it_takes(backend, slack, connection):
    slack.lingering = 1
    with watching(connection) as watcher:
        issue = backend.seed("Any").id
        assert [found.id for found in watcher.client.candidates().issues] == [issue]
        assert len(slack.sockets) == 1 and not watcher.errors()


def test_once_a_dead_socket_has_expired_events_are_trusted_again(backend, slack, connection, monkeypatch, caplog):
    monkeypatch.setattr(socket_mode, "RECOUNT_SECONDS", 0.05)
    slack.lingering = 1
    with watching(connection) as watcher:
        slack.lingering = 0
        until("it has counted again", lambda: watcher.client.mirror.live_since < math.inf)
        watcher.sees(backend.seed("Any").id, "Todo")
        assert not watcher.errors() and caplog.text.count("or dead ones") == 1


def test_an_app_with_too_many_sockets_is_told_so(slack, connection):
    slack.lingering = 10
    assert "too many sockets" in connection.client().check()[-1].message
    with watching(connection, wait=False) as watcher:
        assert "too many sockets" in until("it is refused", watcher.errors)[0]


def test_without_a_socket_a_poll_costs_two_requests_and_the_sweep_comes_round(backend, slack, client):
    old = backend.seed("Old", "Done").id
    for n in range(1000):
        slack.say(f"chatter {n}")
    assert not client.candidates().issues
    slack.say(f"{AT} again please", ts(old))
    slack.requests.clear()

    polls = [len(client.candidates().issues) for _ in range(6)]

    assert polls == [0, 0, 0, 0, 1, 1] and len(slack.requests) <= 6 * 2 + 2  # Also the thread, and auth.test.


def test_long_finished_threads_do_not_hold_up_the_first_poll(backend, slack, client):
    roots = [slack.say(f"{AT} task", days_ago=30) for _ in range(9)]
    for root in roots:
        slack.react(root, "white_check_mark"), slack.say("status: Done", root, BOT, days_ago=29)
    slack.say(f"{AT} again, while Lorenz was down", roots[0], days_ago=10)
    new = backend.seed("New").id

    assert [issue.id for issue in client.candidates().issues] == [new]
    assert sum("replies" in request.path for request in slack.requests) == 3
    client.candidates()
    assert len(client.candidates().issues) == 2
    assert [issue.id for issue in backend.connect(scan_lookback_days=7).client().candidates().issues] == [new]


def test_commands_that_do_nothing_say_so_once(backend, slack, connection):
    issue = backend.seed("Any").id
    with watching(connection) as watcher:
        command = slack.say(f"{AT} !done", ts(issue))
        watcher.sees(issue, "Done")
        slack.say(f"{AT} !reopne", ts(issue))
        slack.edit(command, f"{AT} !cancel")

        def notes():
            return sorted(text[:14] for text in backend.comments(issue) if "command" in text)

        until("both are answered", lambda: watcher.states() and notes() == ["That is not a ", "note: an edite"])
        assert watcher.states() == {issue: "Done"}
    restarted = backend.connect().client()
    restarted.update_display(restarted.key(issue))
    assert len(notes()) == 2


def test_buttons_and_the_busy_notice_are_for_allowed_people(backend, slack, connection):
    issue = backend.seed("Mend the fence", "In Progress").id
    call(connection, "workpad", issue, plan="Buy nails", note="See <https://example.com/pr/1|the PR>")
    with watching(connection) as watcher:
        for user in (EVE, ANN, ANN):
            slack.say(f"{AT} any news?", ts(issue), user)
        slack.click("lorenz_cancel", issue, EVE)
        slack.click("lorenz_details", issue, EVE)
        until("three are told", lambda: len(slack.whispers) == 3)
        assert sorted((user, text[:17]) for user, text in slack.whispers) == [
            *((ANN, "Lorenz is already"), (EVE, "You are not in th"), (EVE, "You are not in th"))
        ]
        assert not slack.views and backend.state(issue) == "In Progress"

        slack.click("lorenz_details", issue)
        shown = until("the modal is filled", lambda: "Buy nails" in (text := json.dumps(slack.views)) and text)
        assert "Mend the fence" in shown and "<https://example.com/pr/1>" in shown
        slack.click("lorenz_cancel", issue)
        watcher.sees(issue, "Cancelled")
        slack.click("lorenz_modal_refresh", issue, view={"id": "V0"})
        until("the modal is refreshed", lambda: f"Cancelled by <@{ANN}>" in json.dumps(slack.views["V0"]))


def test_approvals_and_files_steer_and_change_no_state(backend, slack, client):
    issue = backend.seed("Any", "Done").id
    slack.say(f"{AT} !approve", ts(issue), EVE)
    slack.say(f"{AT} !approve", ts(issue))
    slack.say("!deny a &amp; b", ts(issue))
    slack.say("see", ts(issue), subtype="file_share", files=[{"name": "a.png", "permalink": "https://x/a"}])

    said = [(comment.author, comment.text) for comment in client.new_comments(issue, "0").comments]
    assert said == [(ANN, "!approve"), (ANN, "!deny a & b"), (ANN, "see\n[attached: a.png https://x/a]")]
    assert states(client) == {ts(issue): "Done"}


def test_a_channel_that_fails_is_named_and_its_issues_are_not_gone(backend, slack):
    client, kept = backend.connect(channels=[CHANNEL, OTHER]).client(), backend.seed("Kept").id
    lost = f"{OTHER}:{slack.say(f'{AT} task', channel=OTHER)}"
    assert len(client.candidates().issues) == 2
    slack.joined.remove(OTHER)

    listing = client.candidates()
    assert [issue.id for issue in listing.issues] == [kept] and "/invite" in listing.error
    assert "not_in_channel" in client.by_ids([kept, lost]).unreadable[lost]
    slack.scopes.remove("chat:write")
    findings = {finding.id: finding.message for finding in client.check() if finding.status == "error"}
    assert "lacks chat:write" in findings["scope"] and OTHER in findings["channels"]
    slack.joined.clear()
    with pytest.raises(TrackerError, match=r"slack conversations\.history failed for all channels"):
        client.candidates()


def test_a_rate_limit_is_waited_out(backend, slack, client):
    for n in range(60):
        backend.seed(f"Task {n}", "In Progress")
    slack.minute, began = 2, time.monotonic()

    assert len(client.candidates().issues) == 60
    assert time.monotonic() - began >= 2 and len(slack.requests) <= 63


def test_faulty_options_are_refused(backend):
    faults = [
        ({"users": ["$UNSET"]}, r"tracker.users\[0\] resolved to an empty value"),
        ({"users": []}, "tracker.users is empty"),
        ({"users": ANN}, "tracker.users must be a list of strings"),
        ({"channels": ["$UNSET"]}, "tracker.channels is required for the slack tracker"),
        ({"channels": ["#general"]}, r"channels\[0\] must be a channel's id"),
        ({"api_key": None}, r"tracker.api_key \(or SLACK_BOT_TOKEN\) is required"),
        ({"marker_emoji": ":eyes:"}, "'eyes' must not also map"),
        ({"emoji_states": ["eyes"]}, "tracker.emoji_states must be a mapping"),
        ({"assignee": "me"}, "tracker.assignee is not supported by the slack tracker"),
    ]
    for options, message in faults:
        with pytest.raises(WorkflowError, match=message):
            backend.connect(**options)
    assert backend.connect(users=["$UNSET", ANN]).settings.options["users"] == [ANN]
    assert provider.board_url(backend.connect().settings) == f"https://slack.com/app_redirect?channel={CHANNEL}"


def test_the_starters_manifest_asks_for_what_the_check_wants(backend, slack, client):
    manifest = yaml.safe_load(provider.starter.next_steps.split("\n\n")[1])
    slack.scopes = manifest["oauth_config"]["scopes"]["bot"]

    assert {finding.status for finding in client.check()} == {"ok"}
    assert manifest["settings"]["socket_mode_enabled"]
