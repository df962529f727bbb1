"""The user's login works in a run, is renewed by the real CLIs at a mock of their services, and is never spent."""

import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil
import pytest

from actors.locks import is_locked
from lorenz.sandbox import logins
from lorenz.sandbox.kernel import landlock_abi
from lorenz.sandbox.logins import LentLogin
from tests.support.agents import published
from tests.support.agents.logged_in import FILES, User
from tests.support.agents.published import gate
from tests.support.login_service import LoginService
from tests.support.rig import until

pytestmark = pytest.mark.agents
renewed_outside = pytest.mark.parametrize("family", ["claude", "codex"])
EXPIRED, NEARLY_EXPIRED = -60, 200  # Seconds of life.


class Borrower:
    """A run that has a LentLogin and no agent."""

    def __init__(self, user, folder):
        self.folder, self.warnings, self.learned = folder, [], []
        self.file = folder / user.file.name
        folder.mkdir()
        self.loan = LentLogin(
            user.family, folder, user.bridge, user.env, warn=self.warnings.append, on_secret=self.learned.append
        )


@pytest.fixture
def service(tmp_path):
    with LoginService({}, tmp_path) as service:
        yield service


@pytest.fixture
def user(family, tmp_path, service):
    return User(family, tmp_path / "home", service)


@pytest.fixture
def borrow(user, tmp_path):
    with ExitStack() as stack:

        def borrow(name="lent"):
            borrower = Borrower(user, tmp_path / name)
            stack.callback(borrower.loan.close)
            stack.callback(user.service.may_answer.set)
            return borrower

        yield borrow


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


@renewed_outside
def test_runs_that_start_together_with_an_expired_login_renew_it_once(user, service, borrow, tmp_path):
    _, refresh = user.log_in(EXPIRED)
    starts = tmp_path / "starts"
    counted = tmp_path / "counted"
    counted.write_text(f'#!/bin/sh\npwd >> {starts}\nexec {logins.find_program(user.family, user.bridge, {})} "$@"\n')
    counted.chmod(0o755)
    user.env |= {"CLAUDE_CODE_EXECUTABLE": str(counted), "CODEX_PATH": str(counted)}

    with ThreadPoolExecutor(3) as threads:
        runs = list(threads.map(borrow, "abc"))

    assert starts.read_text() == "/\n"
    assert service.refreshes[0] == (refresh, True) and all(was_good for _, was_good in service.refreshes)
    (unspent,) = user.refresh_tokens()
    for run in runs:
        until("it has the new token", lambda run=run: service.live_in(run.file.read_text()))
        assert unspent not in run.file.read_text() and not run.warnings
        assert set(service.access) <= set(run.learned)


@renewed_outside
def test_the_end_of_a_run_waits_for_a_renewal_to_be_saved(user, service, borrow):
    user.log_in(NEARLY_EXPIRED)
    service.may_answer.clear()
    run = borrow()
    until("the refresh token is spent", lambda: service.refreshes)
    closing = threading.Thread(target=run.loan.close)
    closing.start()
    closing.join(1)
    assert closing.is_alive()

    service.may_answer.set()
    closing.join()
    assert user.refresh_tokens() and not is_locked(user.file.with_name(logins.LOCK))


@renewed_outside
def test_a_renewal_outlives_a_run_that_is_killed(user, service, tmp_path):
    user.log_in(EXPIRED)
    service.may_answer.clear()
    code = "import os, sys, pathlib; from lorenz.sandbox.logins import LentLogin; "
    code += "LentLogin(sys.argv[1], *map(pathlib.Path, sys.argv[2:]), os.environ, warn=print, on_secret=len)"
    with subprocess.Popen([sys.executable, "-c", code, user.family, tmp_path, user.bridge], env=user.env) as run:
        until("the refresh token is spent", lambda: service.refreshes)
        leftovers = psutil.Process(run.pid).children()
        run.kill()
    try:
        for process in leftovers:  # As its keeper does. Claude would answer that with a timer of 2 s.
            if process.name() != "claude":
                process.terminate()
        assert is_locked(user.file.with_name(logins.LOCK))
        service.may_answer.set()
        until("the new refresh token is saved", user.refresh_tokens)
    finally:
        for process in filter(psutil.Process.is_running, leftovers):
            process.kill()


@renewed_outside
def test_a_login_that_was_revoked_says_how_to_log_in_and_the_run_follows(user, service, borrow):
    user.log_in(EXPIRED)
    service.unspent.clear()
    run = borrow()
    (warning,) = run.warnings
    assert "could not be renewed" in warning and f"Run `{user.family}" in warning

    access, _ = user.log_in()
    until("it has the new login", lambda: access in run.file.read_text())
    user.file.unlink()
    until("it is logged out too", lambda: not run.file.exists())


@renewed_outside
def test_a_renewal_is_tried_again_after_an_outage(user, service, borrow, monkeypatch):
    monkeypatch.setattr(logins, "RETRY_SECONDS", 0)
    user.log_in(EXPIRED)
    service.is_down = True
    run = borrow()
    assert user.refresh_tokens()

    service.is_down = False
    until("it has a new token", lambda: service.live_in(run.file.read_text()))
    run.loan.close()
    assert len(run.warnings) == 1 and user.refresh_tokens()


@pytest.mark.parametrize("family", ["claude"])
def test_a_renewal_runs_none_of_the_users_hooks(user, borrow, tmp_path):
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {tmp_path}/hooked"}]}]}
    user.file.with_name("settings.json").write_text(json.dumps({"hooks": hooks}))
    _, refresh = user.log_in(EXPIRED)
    borrow()
    assert user.service.refreshes == [(refresh, True)]
    assert not (tmp_path / "hooked").exists() and not user.service.requests
