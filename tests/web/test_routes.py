import asyncio
import json
import socket
from types import SimpleNamespace

import pytest
from tornado.httpclient import AsyncHTTPClient, HTTPClientError
from tornado.websocket import websocket_connect

from actors.tree import Crash, ServiceStatus
from lorenz.ledger.control_token import ControlToken
from lorenz.web import routes
from lorenz.web.api.route import Context, Route
from lorenz.web.guard import Guard
from tests.support.feed import frame


def test_a_new_route_is_closed():
    assert routes.access_to(type("New", (Route,), {})) == "closed"


def test_on_a_network_address_reads_need_the_token(monkeypatch, tmp_path):
    """The socket is on loopback all the same; only the guard takes it for a network's."""

    async def nothing():
        return None

    monkeypatch.setattr(routes, "_guard", lambda *_: Guard("network"))
    peers = SimpleNamespace(
        recent_snapshot=nothing, services=[ServiceStatus("pool", None, 0, 9, Crash(0, "boom"), True)]
    )
    vars(peers).update(watch=asyncio.Event, snapshot=nothing, status=lambda _: None)
    boot = SimpleNamespace(lock=SimpleNamespace(workflow_path="w"))
    boot.workflow = SimpleNamespace(secrets=())
    context = Context(boot, peers, ControlToken(tmp_path, "key"))

    async def check(listener):
        server = routes.listen(listener, routes.ALL_ROUTES, context.token.current, context=context)
        base = f"127.0.0.1:{listener.getsockname()[1]}"

        async def get(path, token="wrong"):
            headers = {"Authorization": f"Bearer {token}"}
            return await AsyncHTTPClient().fetch(f"http://{base}{path}", headers=headers, raise_error=False)

        private = ["/api/v1/state", "/api/v1/about", "/api/v1/runs", "/api/v1/issues/x/timeline", "/metrics", "/ws"]
        assert {(await get(path)).code for path in private} == {401}
        assert {(await get(path)).code for path in ("/", "/assets/main.js")} == {200}
        assert json.loads((await get("/health")).body) == {"status": "degraded"}
        assert b"boom" in (await get("/health", "key")).body
        assert json.loads((await get("/api/v1/about", "key")).body)["can_act"] is True
        with pytest.raises(HTTPClientError, match="401"):
            await websocket_connect(f"ws://{base}/ws", subprotocols=["lorenz", "bearer.wrong"])
        ws = await websocket_connect(f"ws://{base}/ws", subprotocols=["lorenz", "bearer.key"])
        assert ws.selected_subprotocol == "lorenz"
        assert (await frame(ws, "ops_state"))["state"]["error"]["code"] == "snapshot_timeout"
        ws.close()
        server.stop()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        asyncio.run(check(listener))
