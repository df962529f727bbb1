"""The trace routes, /ws and who may read them, through a real daemon."""

import asyncio
import json
import socket
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest
from tornado.httpclient import AsyncHTTPClient, HTTPClientError, HTTPRequest
from tornado.websocket import websocket_connect

from actors.tree import Crash, ServiceStatus
from lorenz.web import routes
from lorenz.web.api.route import Context
from lorenz.web.guard import Guard
from tests.support.rig import until
from tests.support.traces import append, call, chunk, line, result, turn

USAGE = {"inputTokens": 3, "outputTokens": 1, "totalTokens": 4}


def old(second):
    """As Lorenz 0.1 wrote it."""
    return {"run": None, "issue": "old/1", "issueIdentifier": "OLD-1", "at": f"2025-01-01T00:00:{second:02}.000Z"}


async def connect(rig, **options):
    return await websocket_connect(HTTPRequest(f"ws://127.0.0.1:{rig.port}/ws", **options))


async def frame(ws, kind):
    while (found := json.loads(await asyncio.wait_for(ws.read_message(), 60)))["type"] != kind:
        pass
    return found


def test_scripts_written_for_the_old_product_read_its_traces_and_ours(make_rig):
    rig = make_rig()
    trace = rig.home / ".lorenz/issues/old%2F1/trace.jsonl"
    append(trace, turn(**old(1)), line("turn_failed", "no login", **old(2)), line("stderr", "x", **old(2)))
    append(trace, turn(**old(3)), chunk("Hel", **old(4)), chunk("lo", **old(4)), call("a", **old(5)))
    with closing(sqlite3.connect(rig.home / ".lorenz/issues.db")) as db, db:
        db.execute(
            "CREATE TABLE issues (id INTEGER PRIMARY KEY, issueId UNIQUE, issueIdentifier, title, url, updatedAt)"
        )
        db.execute("INSERT INTO issues VALUES (1, 'old/1', 'OLD-1', 'Änderung 100%', NULL, 5)")
    rig.serve()

    async def listen():
        with pytest.raises(HTTPClientError, match="403"):
            await connect(rig, headers={"Origin": "http://other.example"})
        ws = await connect(rig)
        ticket = {"issueId": "old/1", "identifier": "OLD-1", "turnCount": 2, "status": "running"}
        first = json.loads(await ws.read_message())
        assert first == {"type": "init", "tickets": [ticket | {"startedAt": old(1)["at"]}]}
        assert json.loads(await ws.read_message())["state"]["running"] == []
        for junk in ("{", "[]", '{"type": "dance", "issueId": "x"}', '{"type": "subscribe", "issueId": "../nope"}'):
            await ws.write_message(junk)
        assert await frame(ws, "events") == {"type": "events", "issueId": "../nope", "events": []}
        await ws.write_message('{"type": "subscribe", "issueId": "old/1"}')
        events = (await frame(ws, "events"))["events"]
        assert (len(events), events[-1]["toolName"], events[-1]["output"]) == (5, "ls", None)

        append(trace, result("a", "files", **old(7)) + line("turn_completed", {}, usage=USAGE, **old(9)))
        news = await frame(ws, "events_append")
        assert news["fromIndex"] == 4
        rig.issue(1, "say hi", "wait go", "done")
        while not (await frame(ws, "ops_state"))["state"]["running"]:
            pass
        append(rig.home / ".lorenz/issues/new/trace.jsonl", line("stderr", "x", issue="new"))
        while (update := await frame(ws, "update"))["issueId"] != "new":
            pass
        assert {"old/1": "completed", "new": "idle"}.items() <= {
            t["issueId"]: t["status"] for t in update["tickets"]
        }.items()
        ws.close()
        return events[:4] + news["events"]

    events = asyncio.run(listen())
    assert rig.http("/api/v1/tickets/old%2F1/events")[1] == {
        "issueId": "old/1",
        "identifier": "OLD-1",
        "events": events,
    }
    wanted = [
        {"kind": "turn_started", "turnIndex": 1},
        {"kind": "turn_failed", "text": "no login"},
        {"kind": "turn_started", "turnIndex": 2},
        {"kind": "message", "text": "Hello", "timestamp": old(4)["at"]},
        {"kind": "tool_call", "input": {"command": "ls"}, "output": "files", "isError": False, "durationMs": 2000},
        {"kind": "turn_completed", "usage": USAGE, "durationMs": 6000},
    ]
    assert [{key: event[key] for key in shape} for event, shape in zip(events, wanted, strict=True)] == wanted
    assert rig.http("/api/v1/tickets/nope/events") == (404, {"error": "Ticket not found"})
    assert [rig.http(f"/api/v1/tickets/{name}/exists")[1]["exists"] for name in ("old%2F1", "..")] == [True, False]
    assert {t["issueId"]: t.get("title") for t in rig.http("/api/v1/tickets")[1]["tickets"]}["old/1"] == "Änderung 100%"

    def issues(route):
        return [issue["issueIdentifier"] for issue in rig.http(f"/api/v1/issues/{route}")[1]["issues"]]

    assert (issues("recent"), issues("recent?limit=0")) == (["BOARD-1", "OLD-1"], ["BOARD-1"])
    assert issues("search?q=%C3%A4nd") == issues("search?q=%25") == issues("search?q=old-") == ["OLD-1"]
    until("the agent waits", lambda: rig.events("waiting"), 60)
    until("its words are on the timeline", lambda: '"hi"' in json.dumps(rig.http("/api/v1/issues/board-1/timeline")))
    assert rig.http("/api/v1/issues/BOARD-1/timeline?after=-1")[1]["error"]["code"] == "invalid_query"


def test_a_subscriber_that_never_reads_holds_up_nobody(make_rig):
    rig = make_rig()
    append(rig.home / ".lorenz/issues/big/trace.jsonl", *(call(f"{n}", "x" * 10_000) for n in range(1500)))
    rig.serve()

    async def listen():
        stuck, quick = await connect(rig), await connect(rig)
        for ws in (stuck, quick):
            await ws.write_message('{"type": "subscribe", "issueId": "big"}')
        events, largest = (await frame(quick, "events"))["events"], 0
        while len(events) < 1500:
            news = await frame(quick, "events_append")
            events[news["fromIndex"] :] = news["events"]
            largest = max(largest, len(json.dumps(news)))
        assert largest < 4 << 20
        assert rig.http("/api/v1/tickets/big/events")[1]["events"] == events
        for ws in (stuck, quick):
            ws.close()

    asyncio.run(listen())


def test_on_a_network_address_reads_need_the_token(monkeypatch):
    """The socket is on loopback all the same; only the guard takes it for a network's."""

    async def nothing():
        return None

    monkeypatch.setattr(routes, "_guard", lambda *_: Guard("network"))
    peers = SimpleNamespace(glance=nothing, services=[ServiceStatus("pool", None, 0, 9, Crash(0, "boom"), True)])
    vars(peers).update(watch=asyncio.Event, snapshot=nothing, status=lambda _: None)
    boot = SimpleNamespace(lock=SimpleNamespace(control_token="key", workflow_path="w"))
    boot.workflow = SimpleNamespace(secrets=())
    context = Context(boot, peers, SimpleNamespace(scan=dict))

    async def check(listener):
        server = routes.listen(listener, routes.ALL_ROUTES, context=context, token="key")
        base = f"127.0.0.1:{listener.getsockname()[1]}"

        async def get(path, token="wrong"):
            headers = {"Authorization": f"Bearer {token}"}
            return await AsyncHTTPClient().fetch(f"http://{base}{path}", headers=headers, raise_error=False)

        private = ["/api/v1/state", "/api/v1/about", "/api/v1/tickets", "/api/v1/issues/x/timeline", "/metrics", "/ws"]
        assert {(await get(path)).code for path in private} == {401}
        assert {(await get(path)).code for path in ("/", "/assets/main.js")} == {200}
        assert json.loads((await get("/health")).body) == {"status": "degraded"}
        assert b"boom" in (await get("/health", "key")).body
        assert json.loads((await get("/api/v1/about", "key")).body)["can_act"] is True
        with pytest.raises(HTTPClientError, match="401"):
            await websocket_connect(f"ws://{base}/ws", subprotocols=["lorenz", "bearer.wrong"])
        ws = await websocket_connect(f"ws://{base}/ws?only=state", subprotocols=["lorenz", "bearer.key"])
        assert ws.selected_subprotocol == "lorenz"
        assert (await frame(ws, "ops_state"))["state"]["error"]["code"] == "snapshot_timeout"
        ws.close()
        server.stop()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        asyncio.run(check(listener))
