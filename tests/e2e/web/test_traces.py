"""The timeline, /ws and who may read them, through a real daemon."""

import asyncio
import json

import pytest
from tornado.httpclient import HTTPClientError, HTTPRequest
from tornado.websocket import websocket_connect

from tests.support.feed import frame
from tests.support.rig import until
from tests.support.traces import append, call, chunk, line, result, turn

USAGE = {"inputTokens": 3, "outputTokens": 1, "totalTokens": 4}


def old(second):
    """As Lorenz 0.1 wrote it."""
    return {"run": None, "issue": "old/1", "issueIdentifier": "OLD-1", "at": f"2025-01-01T00:00:{second:02}.000Z"}


async def connect(rig, headers=None):
    headers = rig.authorization() if headers is None else headers
    return await websocket_connect(HTTPRequest(f"ws://127.0.0.1:{rig.port}/ws", headers=headers))


async def subscribe(ws, issue, **queries):
    await ws.write_message(json.dumps({"type": "subscribe", "issue": issue, **queries}))
    return await frame(ws, "timeline")


def test_the_socket_gives_the_timeline_routes_pages_of_an_old_trace(make_rig):
    rig = make_rig()
    trace = rig.home / ".lorenz/issues/old%2F1/trace.jsonl"
    append(trace, turn(**old(1)), line("turn_failed", "no login", **old(2)), line("stderr", "x", **old(2)))
    append(trace, turn(**old(3)), chunk("Hel", **old(4)), chunk("lo", **old(4)), call("a", **old(5)))
    rig.serve()

    def route(query=""):
        return {"type": "timeline", **rig.http(f"/api/v1/issues/old%2F1/timeline?{query}")[1]}

    async def listen():
        with pytest.raises(HTTPClientError, match="403"):
            await connect(rig, headers={"Origin": "http://other.example"})
        ws = await connect(rig)
        assert json.loads(await ws.read_message())["state"]["running"] == []
        first = await subscribe(ws, "old/1")
        assert first == route()
        assert [item["kind"] for item in first["items"]] == ["turn", "turn_end", "stderr", "turn", "message", "tool"]

        append(trace, result("a", "files", **old(7)) + line("turn_completed", {}, usage=USAGE, **old(9)))
        news = await frame(ws, "timeline")
        assert news == route(f"after={first['end']}")
        tool, end = news["items"]
        assert (tool["id"], tool["status"], end["usage"]) == (first["items"][-1]["id"], "completed", USAGE)
        assert await subscribe(ws, "old/1", after=first["end"]) == news
        assert await subscribe(ws, "old/1", markdown=True) == route("markdown=true")
        assert (await subscribe(ws, "old/1", run="run-9"))["items"] == []
        ws.close()

    asyncio.run(listen())
    assert rig.http("/api/v1/issues/old%2F1/timeline?after=-1")[1]["error"]["code"] == "invalid_query"


def test_a_subscriber_is_told_of_its_mistakes_and_may_leave(make_rig):
    rig = make_rig()
    trace = rig.home / ".lorenz/issues/a/trace.jsonl"
    append(trace, turn())
    (rig.home / ".lorenz/issues/folder/trace.jsonl").mkdir(parents=True)
    rig.serve()

    async def listen():
        ws, witness = await connect(rig), await connect(rig)
        for junk in ("{", "[]", '{"type": "dance"}', '{"type": "subscribe", "issueId": "a"}'):
            await ws.write_message(junk)
            assert (await frame(ws, "error"))["error"]["code"] == "invalid_frame"
        await ws.write_message('{"type": "subscribe", "issue": "folder"}')
        assert (await frame(ws, "error"))["error"]["code"] == "trace_unavailable"
        assert (await subscribe(ws, "../a"))["items"] == []

        await subscribe(ws, "a")
        await ws.write_message('{"type": "unsubscribe"}')
        await ws.write_message("{")
        await frame(ws, "error")  # Frames are read in order, so the subscription has ended.
        await subscribe(witness, "a")
        for _ in range(2):
            append(trace, turn())
            await frame(witness, "timeline")
        assert (await subscribe(ws, "other"))["issue_id"] == "other"
        for each in (ws, witness):
            each.close()

    asyncio.run(listen())


def test_an_issue_can_be_followed_by_any_spelling_before_it_has_run(make_rig):
    rig = make_rig()
    rig.serve()

    async def listen():
        ws = await connect(rig)
        assert (await subscribe(ws, "board-1"))["items"] == []
        rig.issue(1, "say hi", "wait go", "done")
        while '"hi"' not in json.dumps(news := await frame(ws, "timeline")):
            pass
        assert news["issue_id"] == "BOARD-1"
        ws.close()

    asyncio.run(listen())
    until("its words are on the timeline", lambda: '"hi"' in json.dumps(rig.http("/api/v1/issues/board-1/timeline")))


def test_a_subscriber_that_never_reads_holds_up_nobody(make_rig):
    rig = make_rig()
    append(rig.home / ".lorenz/issues/big/trace.jsonl", *(call(f"{n}", "x" * 10_000) for n in range(1500)))
    rig.serve()

    async def listen():
        stuck, quick = await connect(rig), await connect(rig)
        await stuck.write_message('{"type": "subscribe", "issue": "big", "after": 0}')
        pages = [await subscribe(quick, "big", after=0)]
        while pages[-1]["more"]:
            pages.append(await frame(quick, "timeline"))
        assert len({item["id"] for page in pages for item in page["items"]}) == 1500
        assert max(len(json.dumps(page)) for page in pages) < 4 << 20
        for ws in (stuck, quick):
            ws.close()

    asyncio.run(listen())
