import asyncio
import fcntl
import os
import pty
import signal
import struct
import subprocess
import termios
import threading
import time
from contextlib import suppress

import psutil
import pytest

from lorenz.cli.client import Client, connect
from lorenz.cli.top.app import TopApp
from tests.support.rig import alive, until

HOSTILE = "[bold]x[/] [@click=app.quit]y \x1b]0;owned\x07\x1b[2J"
ENTER_VIEW, LEAVE_VIEW = b"\x1b[?1049h", b"\x1b[?1049l"


def screen_text(app):
    return "\n".join(strip.text for strip in app.screen._compositor.render_strips())


async def see(app, *texts):
    deadline = time.monotonic() + 30
    while not all(text in screen_text(app) for text in texts):
        assert time.monotonic() < deadline, f"{texts} not in:\n{screen_text(app)}"
        await asyncio.sleep(0.05)
    assert "\x1b" not in screen_text(app)


def drive(find_daemon, story):
    async def run():
        app = TopApp(find_daemon)
        async with app.run_test(size=(150, 40)) as pilot:
            await story(app, pilot)
        return app

    return asyncio.run(run())


def test_an_operator_watches_and_steers(make_rig):
    rig = make_rig({"agent": {"max_concurrent_agents": 1}})
    rig.serve()

    async def story(app, pilot):
        await see(app, "LORENZ · local/probe", "Nothing is running.", '"Todo"')
        rig.issue(
            1, *["work"] * 40, f"say {HOSTILE}", "usage 1500 500", "turn", "wait go", "say Later", "turn", "wait never"
        )
        await see(app, "BOARD-1", "2.0k", "1 of 1 active")
        rig.issue(2, "wait never", title=HOSTILE)
        await see(app, "block", "[bold]x[/] [@click", "1 of 1 slots are in use", "HOST")

        await pilot.press("2", "w")
        await see(app, "global_concurrency_cap", "agent.max_concurrent_agents")
        await pilot.press("t", "left")
        await see(app, "run run-1", f"pid {rig.events('start')[0]['pid']}", "agent    [bold]x[/]")
        await pilot.press("s")
        await see(app, "Say to BOARD-1's agent")
        await pilot.press(*"quick", "enter")
        await see(app, "Sent to run-1")
        rig.open_gate("go")
        await see(app, "agent    Later")
        until("the message", lambda: any("quick" in prompt["text"] for prompt in rig.events("prompt")))

        await pilot.press("escape", "p")
        await see(app, "Paused: no new run", "LAST ACTIVITY")
        for answer in "ny":
            assert not rig.events("cancel")
            await pilot.press("up", "c")
            await see(app, "Stop BOARD-1 and park it?")
            await pilot.press(answer)
        await see(app, "park ", "canceled by the operator")
        await pilot.press("r")
        await see(app, "BOARD-1 runs again")

        await pilot.resize_terminal(60, 20)
        await see(app, "LAST ACTIVITY", "q quit")
        assert "HOST" not in screen_text(app)
        rig.daemon.terminate()
        await see(app, "No contact")
        rig.daemon.wait()
        rig.serve()
        await pilot.press("p")
        await see(app, "1 of 1 active")
        await pilot.press("q")

    assert drive(lambda: connect(str(rig.workflow)), story).return_value is True
    assert rig.daemon.poll() is None


def test_an_approval_is_shown_whole_and_answered_by_its_id(make_rig):
    rig = make_rig()
    name = rig.issue(1, "wait never")
    rig.serve()
    posted = []

    class WithRequest(Client):
        """The daemon, as if its run were asking."""

        def get(self, path):
            reply = super().get(path)
            if path == "/api/v1/top":
                issue = {"id": name, "identifier": name, "title": "", "state": "Todo"}
                asked = {"id": "a-7", "kind": "execute", "title": "", "command": "ls \x1b[8m; rm -r x", "asked_at": 0}
                reply["snapshot"]["approvals"] = [{"issue": issue, "run": "run-1", "approval": asked}]
            return reply

        def post(self, path, body=None):
            posted.append((path.rpartition("/")[2], body))
            return super().post(path, body)

    async def story(app, pilot):
        await see(app, "asks: ls", "a approve")
        for key, question, answer in (("a", "Approve", "escape"), ("d", "Deny", "y")):
            await pilot.press(key)
            await see(app, f"{question} this for BOARD-1?", r"ls \x1b[8m; rm -r x")
            await pilot.press(answer)
        await see(app, "has no such request")

    real = connect(str(rig.workflow))
    drive(lambda: WithRequest(real.endpoint, real.token), story)
    assert posted == [("deny", {"request": "a-7"})]


class Window:
    """A terminal whose foreground job is the daemon."""

    def __init__(self, rig, *flags):
        self.rig, self.output = rig, bytearray()
        self.keyboard, self.device = pty.openpty()
        fcntl.ioctl(self.device, termios.TIOCSWINSZ, struct.pack("4H", 30, 120, 0, 0))
        self.modes = termios.tcgetattr(self.keyboard)
        self.daemon = rig.daemon = subprocess.Popen(
            [rig.lorenz, *flags], cwd=rig.root, env=rig.env | {"TERM": "xterm"}, start_new_session=True,
            stdin=self.device, stdout=self.device, stderr=self.device,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )  # fmt: skip
        os.close(self.device)
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with suppress(OSError):
            while chunk := os.read(self.keyboard, 65536):
                self.output += chunk

    def views(self):
        found = []
        for pid in self.rig.processes():
            with suppress(psutil.Error):
                found += [pid] if "--own-daemon" in psutil.Process(pid).cmdline() else []
        return found

    def after_the_view(self):
        return bytes(self.output).rpartition(LEAVE_VIEW)[2] if LEAVE_VIEW in self.output else b""


@pytest.fixture
def window(make_rig):
    rig = make_rig()
    rig.issue(1, "wait never")
    window = Window(rig)
    until("the view shows a run", lambda: b"BOARD-1" in window.output and rig.events("waiting"), 60)
    window.agent = rig.events("waiting")[0]["pid"]
    return window


@pytest.mark.parametrize("key", [b"q", b"\x03"])
def test_the_daemons_view_outlasts_a_restart_and_its_key_stops_the_daemon(window, key):
    assert b"/#token=" in window.output.partition(ENTER_VIEW)[0]
    view = window.views()
    assert window.rig.run("restart").returncode == 0
    assert window.views() == view and len(view) == 1 and b"Restarting" not in window.output

    os.write(window.keyboard, key)
    assert window.daemon.wait(30) == 0 and not alive(window.agent)
    until("the held lines", lambda: b"Stopping the runs" in window.after_the_view())
    assert b"Restarting" in window.after_the_view() and b"appStatus" not in window.output
    until("nothing is left", lambda: not window.rig.processes())


def test_a_killed_view_touches_no_run_and_leaves_the_terminal_usable(window):
    assert termios.tcgetattr(window.keyboard) != window.modes
    os.kill(window.views()[0], signal.SIGKILL)
    until("the notice", lambda: b"The daemon goes on" in window.after_the_view())
    assert termios.tcgetattr(window.keyboard) == window.modes
    assert alive(window.agent) and window.rig.state()["counts"]["running"] == 1
    os.write(window.keyboard, b"\x03")
    assert window.daemon.wait(30) == 0


def test_a_killed_daemon_takes_its_view_along_but_not_its_agent(window):
    window.daemon.kill()
    until("the view is gone", lambda: not window.views() and LEAVE_VIEW in window.output)
    assert alive(window.agent)


def test_a_dry_run_has_no_view_and_a_log_file_gets_no_token(make_rig):
    rig = make_rig()
    rig.issue(1)
    window = Window(rig, "--once", "--dry-run")
    assert window.daemon.wait(30) == 0
    until("the plan", lambda: b"BOARD-1: would start" in window.output)
    assert ENTER_VIEW not in window.output and b"appStatus" not in window.output
    rig.serve()
    assert "token" not in rig.log.read_text()
    assert "needs a terminal" in rig.run("top").stderr
