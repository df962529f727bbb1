"""What a caller on loopback gets without the control token, and the life of that token, through a real daemon."""

import asyncio
import json
import re
import stat

import httpx2
import pytest

from lorenz.ledger.control_token import ensure_token, token_file
from lorenz.web import routes
from lorenz.web.views.withholding import WITHHELD, without_private_text
from tests.e2e.web.test_traces import connect, subscribe
from tests.support.feed import frame
from tests.support.rig import until
from tests.support.stage import ask, control_token, edit, stage_agent

OPEN = {
    *("/", "/assets/main.js", "/ws", "/health", "/metrics"),
    *(f"/api/v1/{name}" for name in ("about", "state", "daemon", "actors", "tasks", "runs", "overview", "history")),
    "/api/v1/BOARD-1",
}
CLOSED_READ = "/api/v1/issues/BOARD-1/timeline"
NOBODY = {}


def every_path():
    for pattern, _ in routes.ALL_ROUTES:
        path = pattern.replace("([^/]+)", "BOARD-1").replace("(.+)", "main.js")
        verbs = re.search(r"\((.+)\)", path)
        yield from (path.replace(verbs[0], verb) for verb in verbs[1].split("|")) if verbs else [path]


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def differences(whole, shown, place=""):
    """The places at which a reply was withheld."""
    if isinstance(shown, dict):
        return {found for name in shown for found in differences(whole[name], shown[name], f"{place}.{name}")}
    if isinstance(shown, list):
        return {found for pair in zip(whole, shown, strict=True) for found in differences(*pair, place)}
    return set() if whole == shown else {place[1:]}


@pytest.fixture
def busy_rig(make_rig):
    """Whatever starts with `private-` is not for a caller without the token."""
    rig = make_rig()
    settings = {"agents": {"probe": stage_agent(rig)}, "approvals": {"ask": ["git push"]}}
    rig.configure(settings | {"budget": {"failures": 1}, "agent": {"max_concurrent_agents": 3}})
    rig.issue(1, edit("a.txt", "private-code"), ask("git push private-command"), "wait never")
    rig.issue(2, "crash its-output")
    rig.issue(3, "say private-speech", "wait never")
    rig.save(rig.board / "BOARD-9.md", "---\nstatus: [broken-card\n---\n# Broken\n")
    rig.serve()
    until("a park and a request", lambda: rig.state()["parked"] and rig.state()["approvals"], 60)
    until("the speech", lambda: "private-speech" in str(rig.state()["running"]), 60)
    assert rig.run("pause").returncode == 0
    rig.issue(4, "say private-description")
    assert rig.run("refresh").returncode == 0
    until("it waits", lambda: "BOARD-4" in str(rig.state()["waiting"]))
    assert rig.run("say", "BOARD-4", "private-message").returncode == 0
    return rig


def test_every_route_is_closed_or_gives_nothing_private(busy_rig):
    rig, token = busy_rig, control_token(busy_rig)
    assert {"command", "speech", "message"} <= set(re.findall(r"private-(\w+)", str(rig.state())))

    for headers in (NOBODY, bearer("0" * 64)):
        statuses = {path: rig.http(path, None, headers)[0] for path in every_path() if path != "/mcp"}
        assert {path for path, status in statuses.items() if status != 401} == OPEN
        assert {rig.http(path, {}, headers)[0] for path in every_path()} == {401, 405}

    views = [f"/api/v1/runs?{query}" for query in ("cost=1", "retries=1", "failed=1", "id=run-1", "id=run-2")]
    for path in (*OPEN, *views, *(f"/api/v1/BOARD-{number}" for number in (2, 3, 4, 9))):
        reply = str(rig.http(path, None, NOBODY))
        assert "private-" not in reply and token not in reply, path

    async def listen():
        ws = await connect(rig, NOBODY)
        state = (await frame(ws, "ops_state"))["state"]
        assert state["counts"]["running"] == 2 and "private-" not in str(state)
        await ws.write_message('{"type": "subscribe", "issue": "BOARD-1"}')
        assert (await frame(ws, "error"))["error"]["code"] == "unauthorized"
        ws.close()

    asyncio.run(listen())


def test_the_open_routes_withhold_only_pieces_of_transcripts_and_comments(busy_rig):
    def withheld(route):
        whole = busy_rig.http(f"/api/v1/{route}")[1]
        return differences(whole, without_private_text(whole))

    quoting = {"approvals.command", "approvals.title", "running.last_message", "recent_events.message", "tasks.detail"}
    assert withheld("state") == quoting
    assert withheld("runs") == {"runs.last_message"} and withheld("tasks") == {"issues.detail"}
    assert withheld("about") == withheld("daemon") == withheld("actors") == set()
    state = busy_rig.http("/api/v1/state", None, NOBODY)[1]
    assert "its-output" in state["parked"][0]["reason"] and state["approvals"][0]["command"] == WITHHELD


def test_the_control_socket_needs_the_token_too(make_rig):
    rig = make_rig()
    rig.start("--no-dashboard")
    status = until("the daemon", lambda: (done := rig.run("status", "--json")).returncode == 0 and done.stdout, 60)

    with httpx2.Client(transport=httpx2.HTTPTransport(uds=json.loads(status)["endpoint"]["address"])) as http:
        replies = (http.get("http://localhost/api/v1/events", headers=it) for it in (NOBODY, rig.authorization()))
        assert [reply.status_code for reply in replies] == [401, 200]


def test_the_token_outlasts_the_daemon_and_a_rotation_holds_at_once_and_for_good(make_rig):
    rig = make_rig()
    rig.issue(1, "wait never")
    old = rig.run("token").stdout.strip()
    assert stat.S_IMODE(token_file(rig.state_folder).stat().st_mode) == 0o600

    def statuses(*tokens):
        return [rig.http(CLOSED_READ, None, bearer(token))[0] for token in tokens]

    def stop_and_start():
        assert rig.run("stop").returncode == 0
        rig.serve()

    rig.serve()
    stop_and_start()
    assert statuses(old) == [200] and rig.run("token").stdout.strip() == old

    async def rotate_under_a_subscriber():
        ws = await connect(rig)
        await subscribe(ws, "BOARD-1")
        new = ensure_token(rig.state_folder, rotate=True)
        assert statuses(old, new) == [401, 200]
        rig.http("/api/v1/issues/BOARD-1/say", {"text": "after the rotation"}, bearer(new))
        while (text := await asyncio.wait_for(ws.read_message(), 60)) is not None:
            assert "after the rotation" not in text
        assert ws.close_code == 1008
        return new

    between = asyncio.run(rotate_under_a_subscriber())
    new = json.loads(rig.run("token", "--rotate", "--json").stdout)["token"]
    assert control_token(rig) == new and rig.run("logs", "BOARD-1").returncode == 0
    assert rig.run("say", "BOARD-1", f"it is {new} now").returncode == 0
    assert "it is [REDACTED] now" in rig.run("logs").stdout

    for change in (lambda: rig.replace_service("web"), lambda: rig.run("restart").check_returncode(), stop_and_start):
        change()
        assert statuses(old, between, new) == [401, 401, 200]
