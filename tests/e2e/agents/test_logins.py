"""The user's login works in a run, is renewed by the real CLIs at a mock of their services, and is never spent."""

import pytest

from lorenz.sandbox.kernel import landlock_abi
from tests.support.agents import published
from tests.support.agents.logged_in import FILES, User
from tests.support.agents.published import gate
from tests.support.login_service import LoginService
from tests.support.rig import until

pytestmark = pytest.mark.agents
EXPIRED, NEARLY_EXPIRED = -60, 200  # Seconds of life.


@pytest.fixture
def service(tmp_path):
    with LoginService({}, tmp_path) as service:
        yield service


@pytest.fixture
def serve(family, service, make_rig):
    """`serve(steps)` gives a project whose daemon is yet to start, and its user."""
    if landlock_abi() < 2:
        pytest.skip("this kernel has no usable Landlock")

    def serve(steps, **config):
        rig = make_rig()
        user = User(family, rig.home, service)
        rig.env = user.env
        service.scripts = {"Work until": steps}
        agents = {family: {"bridge_command": published.command(family)}}
        rig.configure({"agent": {"kind": family, "max_turns": 1}, "agents": agents, "sandbox": {"write": []}, **config})
        return rig, user

    return serve


def lent_files(rig, name):
    """The copies of the runs that are at work."""
    folders = [*rig.home.glob(".lorenz/sandboxes/*-login"), *rig.workspaces.glob(".lorenz/workspaces/*/*-login")]
    return [folder / name for folder in folders]


def finish(rig, *cards):
    until("the runs end", lambda: [run["outcome"] != "running" for run in rig.runs()] == [True] * len(cards), 60)
    assert [run["outcome"] for run in rig.runs()] == ["success"] * len(cards), rig.runs()
    assert all(map(rig.is_done, cards))


def done(card):
    return [{"tool": "local_update_status", "arguments": {"issueId": card, "status": "Done"}}, {"text": "Finished."}]


@pytest.mark.parametrize("family", ["claude", "codex", "gemini"])
def test_a_login_that_expires_in_mid_run_is_renewed_and_stays_the_users(family, service, serve):
    look = {"shell": f"cat ~/{FILES[family]} || echo refused-$?"}
    tools = [{"tool": "whoami"}] if family == "claude" else []
    rig, user = serve([look, *tools, gate("a"), *tools, *done("BOARD-1")])
    if family == "gemini":  # It keeps the time of expiry in memory. With so short a life, it renews for each call.
        service.life_seconds = NEARLY_EXPIRED
    first, refresh = user.log_in(service.life_seconds, **(user.mcp_login(EXPIRED) if tools else {}))
    lent = refresh if family == "gemini" else first
    look["shell"] += f"; echo I have {lent}"
    rig.issue(1, title="Work until it is done")
    rig.serve()
    until("the agent's command waits", (rig.workspaces / "BOARD-1/a.waiting").exists, 60)
    before = set(service.access)
    assert family == "gemini" or set(service.callers) == {first}

    service.access.clear()  # Hours pass.
    if family != "gemini":
        user.log_in(EXPIRED, **(user.mcp_login(EXPIRED) if tools else {}))
        (copy,) = lent_files(rig, user.file.name)
        until("it has new tokens", lambda: len(service.live_in(copy.read_text())) == 1 + len(tools))
        assert not any(token in copy.read_text() for token in user.refresh_tokens())
    (rig.workspaces / "BOARD-1/a.open").touch()

    finish(rig, "BOARD-1")
    assert service.callers[-1] not in before and "refused-1" in str(service.requests)
    assert len(set(service.tool_callers)) == 2 * len(tools)
    assert all(was_good for _, was_good in service.refreshes)
    assert len(user.refresh_tokens()) == 1 + len(tools)
    trace = rig.trace("BOARD-1")
    assert "I have" in trace and lent not in trace and "could not be renewed" not in trace
    assert not list(rig.workspaces.rglob(user.file.name))


@pytest.mark.parametrize("family", ["codex"])
def test_runs_in_a_shared_workspace_follow_a_new_login_when_the_last_to_start_has_ended(service, serve):
    rig, user = serve([gate("a"), *done("BOARD-1")], workspace={"isolation": "none"})
    service.scripts["Be quick"] = done("BOARD-2")
    user.log_in()
    rig.issue(1, title="Work until it is done")
    rig.serve()
    until("the agent's command waits", (rig.workspaces / "a.waiting").exists, 60)
    rig.issue(2, title="Be quick")
    until("the second run ends", lambda: [run for run in rig.runs() if run["outcome"] != "running"], 60)

    service.access.clear()
    access, _ = user.log_in()
    (rig.workspaces / "a.open").touch()  # Codex may be refused before its copy has followed.
    finish(rig, "BOARD-1", "BOARD-2")
    assert service.callers[-1] == access and not service.refreshes
