"""The real CLIs renew the user's login at a mock of their services."""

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
from lorenz.sandbox.logins import LentLogin
from tests.support.agents.logged_in import User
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
