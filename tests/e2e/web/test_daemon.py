"""The routes and /mcp of a real daemon."""

import asyncio
import json
import os
import signal

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.support import specs
from tests.support.rig import alive, until
from tests.support.stage import control_token


def lock_of(rig):
    return json.loads(next((rig.root / ".lorenz/daemon").glob("*.lock.json")).read_text())


def live_run(rig, *flags):
    """Start a daemon whose one agent waits. Returns that run's MCP address and headers."""
    rig.issue(1, "wait go")
    rig.start(*flags)
    until("the agent is at work", lambda: rig.events("waiting"), 60)
    (server,) = rig.events("session/new")[0]["params"]["mcpServers"]
    return server["url"], {header["name"]: header["value"] for header in server["headers"]}


@pytest.mark.core
def test_an_operator_follows_two_issues_and_stops_the_daemon(make_rig):
    rig = make_rig({"agent": {"max_concurrent_agents": 1}})
    first = rig.issue(1, "usage 30 12", "say hello", "wait go", "done")
    second = rig.issue(2, "wait never")
    rig.serve()
    until("the first agent speaks", lambda: any(run["last_message"] == "hello" for run in rig.state()["running"]), 60)

    state = rig.state()
    assert state["counts"] == {"running": 1, "retrying": 0, "blocked": 1}
    assert [(row["issue_identifier"], row["reason"]) for row in state["waiting"]] == [
        (second, "global_concurrency_cap")
    ]
    assert "run_started" in [event["event"] for event in state["recent_events"]]
    assert rig.http(f"/api/v1/{first}")[1]["workspace"] == {"path": str(rig.workspaces / first), "host": ""}
    assert rig.http(f"/api/v1/{second}")[0] == 404
    assert rig.http("/health") == (200, {"status": "ok"})
    assert rig.http("/api/v1/daemon")[1]["pid"] == rig.daemon.pid
    services = {"supervisor", "tracker", "coordinator", "dispatcher", "pool", "delivery", "web"}
    assert set(rig.actors()) == {*services, "session:run-1"}
    assert "/assets/main.js" in rig.http("/")[1] and rig.http("/assets/main.js")[0] == 200

    control = {"Authorization": f"Bearer {control_token(rig)}"}
    for foreign in ({"Host": f"other.example:{rig.port}"}, {"Origin": "http://other.example"}):
        for path, body in [("/", None), ("/api/v1/state", None), ("/nope", None), ("/mcp", {}), ("/api/v1/stop", {})]:
            assert rig.http(path, body, control | foreign)[0] == 403
    assert rig.http("/api/v1/refresh", {}, control)[1]["queued"] is True

    rig.open_gate("go")
    until("the second run follows the first", lambda: [run["outcome"] for run in rig.runs()] == ["running", "success"])
    assert rig.http("/api/v1/runs?cost=1")[1]["summary"]["totals"]["total_tokens"] == 42

    assert rig.http("/api/v1/stop", {}, control)[0] == 202
    assert rig.daemon.wait(60) == 0


def test_the_official_client_uses_the_tools_while_services_are_killed(make_rig):
    rig = make_rig()
    url, headers = live_run(rig)

    async def use_tools():
        async with (
            httpx2.AsyncClient(headers=headers, trust_env=False, timeout=60) as http,
            Client(streamable_http_client(url, http_client=http)) as client,
        ):
            assert "local_comment" in [tool.name for tool in (await client.list_tools()).tools]
            for service in ("web", "coordinator", "tracker"):
                pid = rig.actors()[service]
                os.kill(pid, signal.SIGKILL)
                until("it is dead", lambda pid=pid: not alive(pid), pause=0.001)
                result = await client.call_tool("local_comment", {"issueId": "BOARD-1", "body": f"outlived {service}"})
                assert not result.is_error, result
            assert (await client.call_tool("local_read_issue", {"issueId": "BOARD-404"})).is_error

    asyncio.run(use_tools())

    assert rig.card("BOARD-1").count("outlived") == 3
    rig.set_status("BOARD-1", "Done")
    rig.open_gate("go")  # So soon after its write, the move may pass for the agent's, which then gets to end its turn.
    until("the token dies with its run", lambda: rig.http("/mcp", {"id": 1, "method": "ping"}, headers)[0] == 401)


def test_with_no_dashboard_the_port_serves_only_mcp_and_the_socket_the_rest(make_rig):
    rig = make_rig()
    _, headers = live_run(rig, "--no-dashboard")

    assert rig.http("/mcp", {"jsonrpc": "2.0", "id": 1, "method": "ping"}, headers)[1]["result"] == {}
    assert rig.http("/api/v1/state")[0] == 404
    with httpx2.Client(transport=httpx2.HTTPTransport(uds=lock_of(rig)["endpoint"]["address"])) as http:
        assert http.get("http://localhost/api/v1/state").json()["counts"]["running"] == 1


@pytest.mark.parametrize("version", ["2025-06-18", "2025-11-25"])
def test_our_replies_fit_the_mcp_schema(make_rig, version):
    rig = make_rig()
    _, headers = live_run(rig)

    def check(value, kind):
        specs.validate(value, f"mcp-{version}.schema.json", kind)

    def ask(kind, method, **params):
        status, reply = rig.http("/mcp", {"jsonrpc": "2.0", "id": 0, "method": method, "params": params}, headers)
        assert (status, reply["id"]) == (200, 0)
        check(reply, "JSONRPCMessage")
        if kind:
            check(reply["result"], kind)
        return reply["result" if kind else "error"]

    assert ask(None, "server/discover")["code"] == -32601
    assert ask("InitializeResult", "initialize", protocolVersion=version)["protocolVersion"] == version
    assert ask("InitializeResult", "initialize", protocolVersion="2099-01-01")["protocolVersion"] == "2025-11-25"
    assert rig.http("/mcp", {"jsonrpc": "2.0", "method": "notifications/initialized"}, headers) == (202, "")
    assert ask("EmptyResult", "ping") == {}
    assert all(tool["_meta"]["anthropic/alwaysLoad"] for tool in ask("ListToolsResult", "tools/list")["tools"])
    assert not ask("CallToolResult", "tools/call", name="local_query", arguments=None)["isError"]
    assert ask("CallToolResult", "tools/call", name="nope")["isError"]
    assert ask(None, "tools/call")["code"] == -32602
