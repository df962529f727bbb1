import fcntl
import json
import os
import pty
import signal
import struct
import subprocess
import termios
import threading
from contextlib import suppress

import psutil
import pytest

from lorenz.cli.client import connect
from lorenz.cli.top import screens
from tests.support.projects import as_json, blocked_by, landed, listed, project, reaches
from tests.support.repos import git
from tests.support.rig import alive, until
from tests.support.stage import ask, choices, linked_board, stage_agent
from tests.support.top import drive, screen_text, see

HOSTILE = "[bold]x[/] [@click=app.quit]y \x1b]0;owned\x07\x1b[2J"
SMALL = (80, 24)
ENTER_VIEW, LEAVE_VIEW = b"\x1b[?1049h", b"\x1b[?1049l"


@pytest.fixture(autouse=True)
def lasting_notices(monkeypatch):
    """On a slow machine, one could fade before the test has looked."""
    monkeypatch.setattr(screens, "NOTICE_SECONDS", float("inf"))


@pytest.mark.slow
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
        until("the message", lambda: any("quick" in prompt["text"] for prompt in rig.events("prompt")), 60)

        await pilot.press("escape", "p")
        await see(app, "Paused: no new run", "DETAIL")
        for answer in "ny":
            assert not rig.events("cancel")
            await pilot.press("up", "c")
            await see(app, "Stop BOARD-1 and park it?")
            await pilot.press(answer)
        await see(app, "park  BOARD-1", "canceled by the operator")
        await pilot.press("r")
        await see(app, "BOARD-1 runs again")

        await pilot.resize_terminal(60, 20)
        await see(app, "DETAIL", "q quit", without="HOST")
        rig.daemon.terminate()
        await see(app, "No contact")
        rig.daemon.wait()
        rig.serve()
        await see(app, "Paused: no new run", without="No contact")
        await pilot.press("p")
        await see(app, "1 of 1 active")
        await pilot.press("q")

    assert drive(lambda: connect(str(rig.workflow)), story).return_value is True
    assert rig.daemon.poll() is None


def test_an_operator_reads_each_request_whole_and_the_agent_gets_the_answer(make_rig):
    rig = make_rig()
    settings = {"agents": {"probe": stage_agent(rig)}, "approvals": {"ask": ["*rm -rf*"]}}
    rig.configure(settings | linked_board(rig, "https://board.example/\x1b[2Jours"))
    rig.issue(1, ask("ls \u202e; rm -rf x"), "permission", "wait never")
    rig.serve()

    async def story(app, pilot):
        await see(app, "asks (key a shows all): ls", "a approve", "board https://board.example/")
        for key, question, answer in (("a", "Approve", "escape"), ("d", "Deny", "y")):
            await pilot.press(key)
            await see(app, f"{question} this for BOARD-1?", r"ls \u202e; rm -rf x")
            await pilot.press(answer)
        await see(app, "shows all): rm -rf build")
        await pilot.press("a")
        await see(app, "Approve this for BOARD-1?")
        await pilot.press("y")
        await see(app, "approval_granted", without="a approve")
        await pilot.press("a")
        await see(app, "BOARD-1 waits for no approval.")

    drive(lambda: connect(str(rig.workflow)), story)
    until("the agent goes on", lambda: rig.events("waiting"), 60)
    assert choices(rig, "BOARD-1") == ["no", "yes"]


def test_a_long_command_is_approved_only_once_its_end_is_in_view(make_rig):
    rig = make_rig()
    rig.configure({"agents": {"probe": stage_agent(rig)}, "approvals": {"ask": ["git push"]}})
    rig.issue(1, ask(f'TOKEN="$(any command)" echo {"padding " * 24_000}; git push the-end'), "wait never")
    rig.serve()

    async def story(app, pilot):
        await see(app, "a approve")
        await pilot.press("a")
        await see(app, "Rule: approvals.ask: git push", 'TOKEN="$(any command)" echo', without="the-end")
        await pilot.press("y")
        await see(app, "Read to the end first")
        assert not rig.logged("approval_granted")
        await pilot.press("end")
        await see(app, "the-end", "y yes")
        await pilot.wait_for_scheduled_animations()
        await pilot.press("y")
        await see(app, "approval_granted", without="a approve")

    drive(lambda: connect(str(rig.workflow)), story)


def test_work_in_review_and_a_malformed_card_need_a_person(make_rig):
    rig = project(make_rig, {"hooks": {"verify": "true"}})
    name = rig.issue(1, "commit seq 3 > app", "done Review")
    rig.save(rig.board / "BOARD-2.md", "---\nstatus: [\n---\n# Broken\n")
    rig.serve()

    async def story(app, pilot):
        await see(app, "review  BOARD-1", "1 file +3 -0, verified", "broken  BOARD-2", "Needs you (2)", "2 for you")
        assert "Waiting" not in screen_text(app) and "not verified" not in screen_text(app)
        await pilot.press("1", "f")
        await see(app, "+++ b/app")
        await pilot.press("o")
        await see(app, "it waits for a person in Review", "lorenz/BOARD-1", "Read `lorenz diff BOARD-1`")
        rig.set_status(name, "Done")
        await see(app, "It is no longer in the list.", without="Read `lorenz diff")
        # The selection does not pass to the issue that has taken its place.
        await pilot.press("escape")
        await see(app, "BOARD-1 has left the list", "1 closed", without="c cancel")
        await pilot.press("c", "down")
        await see(app, "c cancel", without="and park it?")

    drive(lambda: connect(str(rig.workflow)), story)


def heard(rig, text):
    return any(text in turn["text"] for turn in rig.events("prompt"))


async def select(app, pilot, name):
    while app.screen.row is None or app.screen.row.name != name:
        names = [row.name for row in app.daemon.rows]
        await pilot.press("down" if (app.screen.position() or 0) < names.index(name) else "up")


def test_an_operator_reads_a_long_question_whole_and_loses_no_answer(make_rig):
    rig = project(make_rig, {"delivery": {"via": "merge"}})
    question = f"Tabs? {HOSTILE}\n" + "One more thought.\n" * 40 + "Or spaces?"
    rig.issue(1, f"once tool lorenz_ask {json.dumps({'question': question})}")
    rig.issue(2, "wait never")
    rig.serve()

    async def story(app, pilot):
        await see(app, "ask   BOARD-1", "run   BOARD-2")
        await pilot.press("1", "end")
        await see(app, "Or spaces?", "s answer")
        await pilot.press("escape", "s")
        await see(app, "Answer BOARD-1's agent", "Tabs? [bold]x[/]", "enter send")
        await pilot.press(*["pagedown"] * 4, "a", "ctrl+j", "b")
        await see(app, "Or spaces?")

        # What is put aside waits for its own issue.
        await pilot.press("escape", "down", "s")
        await see(app, "Say to BOARD-2's agent")
        assert app.screen.draft == ""
        await pilot.press("escape", "up", "s")
        await see(app, "Answer BOARD-1's agent")
        rig.daemon.kill()
        rig.daemon.wait()
        await pilot.press("enter")
        await see(app, "Not sent: daemon_")
        rig.serve()
        await pilot.press("c", "enter")
        await see(app, "BOARD-1 goes on with that answer.")

    drive(lambda: connect(str(rig.workflow)), story, SMALL)
    until("the answer", lambda: heard(rig, "a\nbc"))


def test_only_the_commit_that_was_on_screen_lands(make_rig):
    rig = project(make_rig, {"delivery": {"via": "merge"}})
    name = rig.issue(1, "commit echo line >> new", f"submit {HOSTILE}")
    rig.serve()

    def next_commit(before):
        return until("new work", lambda: (it := reaches(rig, name, "review")["commit"]) != before and it)

    async def story(app, pilot):
        first = next_commit(None)
        await see(app, "review  BOARD-1", "Summary: [bold]x[/]", "l land")
        await pilot.press("f")
        await see(app, f"Commit {first[:8]}", "@@ -0,0 +1 @@")
        await pilot.press("b")
        await see(app, "Send BOARD-1 back")
        await pilot.press(*"again", "enter")
        await see(app, "goes back to its agent")
        second = next_commit(first)
        assert heard(rig, "again")
        await see(app, f"{second[:8]} has replaced it", "@@ -0,0 +1 @@")
        await pilot.press("l")
        await see(app, f"the diff that you read was of {first[:8]}", without="y yes")

        await pilot.press("f")
        await see(app, f"Commit {second[:8]}", "@@ -0,0 +1,2 @@")
        await pilot.press("l")
        await see(app, f"BOARD-1 at {second[:8]}", "y yes")
        assert rig.run("rework", name, "once more").returncode == 0
        third = next_commit(second)
        await pilot.press("y")
        await see(app, f"BOARD-1 was refused. Its submission is now {third[:8]}", f"{third[:8]} has replaced it")
        assert listed(rig, name)["phase"] == "review"

        await pilot.press("f")
        await see(app, f"Commit {third[:8]}")
        await pilot.press("l")
        await see(app, "y yes")
        await pilot.press("y", "escape")
        await see(app, "1 landed", "no issue is left", without="spelling")  # One issue, which took three runs.

    drive(lambda: connect(str(rig.workflow)), story, SMALL)
    assert landed(rig, name) == ["new"] and (rig.repo / "new").read_text() == "line\n" * 3


def test_marked_work_lands_together_with_its_blockers_and_the_chosen_slot(make_rig):
    rig = project(make_rig, {"delivery": {"via": "merge"}})
    base = rig.issue(1, "commit echo 1 > base", "submit")
    stacked = blocked_by(rig, base, 2, "commit echo 2 > stacked", "submit")
    ensemble = rig.issue(3, "commit pwd > slot", "submit", labels=("ensemble:2",))
    left = rig.issue(4, "commit echo 4 > left", "submit")
    rig.serve()
    commits = {name: reaches(rig, name, "review")["commit"] for name in (base, stacked, ensemble, left)}
    chosen = listed(rig, ensemble)["slots"][1]["commit"]
    its_text = git(rig.repo, "show", f"{chosen}:slot")

    async def story(app, pilot):
        await see(app, "Needs you (4)", "BOARD-3/0", "BOARD-3/1")
        for name in ("BOARD-3/0", "BOARD-3/1", "BOARD-2"):  # The second slot's mark replaces the first one's.
            await select(app, pilot, name)
            await pilot.press("space")
        await select(app, pilot, "BOARD-2")
        await see(app, "l land 2 marked", "stacked on BOARD-1")
        await pilot.press("l")
        await see(app, "Land these 2 issues, with 1 blocker", f"BOARD-1 at {commits[base][:8]}", f"3/1 at {chosen[:8]}")
        await pilot.press("y")
        await see(app, "3 landed", "Needs you (1)", "BOARD-2 has left the list", without="marked")

    drive(lambda: connect(str(rig.workflow)), story, SMALL)
    assert sorted(landed(rig, base, stacked, ensemble)) == ["base", "slot", "stacked"]
    assert (rig.repo / "slot").read_text().strip() == its_text and listed(rig, left)["phase"] == "review"


def test_an_answer_and_its_draft_belong_to_one_slot(make_rig):
    rig = project(make_rig, {"delivery": {"via": "merge"}})
    name = rig.issue(1, 'tool lorenz_ask {"question": "Which colour?"}', labels=("ensemble:2",))
    rig.serve()
    reaches(rig, name, "asking")

    async def story(app, pilot):
        await see(app, "BOARD-1/0", "BOARD-1/1")
        await pilot.press("s")
        await see(app, "Answer BOARD-1/0's agent")
        await pilot.press(*"red", "escape", "down", "s")
        await see(app, "Answer BOARD-1/1's agent")
        assert app.screen.draft == ""
        await pilot.press(*"mauve", "enter")
        await see(app, "goes on with that answer")

    drive(lambda: connect(str(rig.workflow)), story)
    until("the answer", lambda: heard(rig, "mauve"))
    assert listed(rig, name)["slots"][0]["question"] == "Which colour?"
    assert {turn["cwd"][-1] for turn in rig.events("prompt") if "mauve" in turn["text"]} == {"1"}


def test_the_kept_branch_of_a_parked_issue_lands_under_its_agents_name(make_rig):
    rig = project(make_rig, {"delivery": {"via": "merge"}})
    name = rig.issue(1, "commit echo kept > new", "wait never")
    rig.serve()
    until("the commit", lambda: rig.events("waiting"), 60)
    assert rig.run("cancel", name).returncode == 0

    async def story(app, pilot):
        await see(app, "park  BOARD-1", "not handed off", "l land", "lorenz retry")
        await pilot.press("f")
        await see(app, "Commit ", "+kept")
        await pilot.press("l")
        await see(app, "Land BOARD-1?", "y yes")
        await pilot.press("y", "escape")
        await see(app, "1 landed")

    drive(lambda: connect(str(rig.workflow)), story)
    assert landed(rig, name) == ["new"]
    assert [each["agent_kind"] for each in as_json(rig, "runs", "--outcomes")["landings"]] == ["probe"]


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

    def answer_quit(self, answer):
        os.write(self.keyboard, b"q")
        until("the question", lambda: b"Stop Lorenz? 1 run is live." in self.output)
        assert self.daemon.poll() is None and alive(self.agent)
        os.write(self.keyboard, answer)

    def after_the_view(self):
        return bytes(self.output).rpartition(LEAVE_VIEW)[2] if LEAVE_VIEW in self.output else b""


@pytest.fixture
def window(make_rig):
    rig = make_rig()
    rig.issue(1, "wait go", "done")
    window = Window(rig)
    until("the view shows a run", lambda: b"1 of 10 active" in window.output and rig.events("waiting"), 60)
    window.agent = rig.events("waiting")[0]["pid"]
    return window


@pytest.mark.parametrize("key", ["q", "ctrl-c"])
@pytest.mark.slow
def test_the_daemons_view_outlasts_a_restart_and_its_key_stops_the_daemon(window, key):
    assert b"/#token=" in window.output.partition(ENTER_VIEW)[0]
    view = window.views()
    assert window.rig.run("restart").returncode == 0
    assert window.views() == view and len(view) == 1 and b"Restarting" not in window.output

    if key == "q":
        window.answer_quit(b"s")
    else:
        os.write(window.keyboard, b"\x03")
    assert window.daemon.wait(30) == 0 and not alive(window.agent)
    until("the held lines", lambda: b"Stopping the runs" in window.after_the_view())
    assert b"Restarting" in window.after_the_view() and b"appStatus" not in window.output
    until("nothing is left", lambda: not window.rig.processes())


def test_quitting_can_leave_the_runs_going(window):
    window.answer_quit(b"k")
    assert window.daemon.wait(30) == 0 and alive(window.agent)
    until("the view is gone", lambda: not window.views() and LEAVE_VIEW in window.output)


def test_quitting_can_wait_for_the_runs(window):
    window.answer_quit(b"d")
    until("it drains", lambda: b"Stopping: no new run starts" in window.output)
    window.rig.open_gate("go")
    assert window.daemon.wait(30) == 0
    assert window.rig.is_done("BOARD-1") and not window.rig.events("cancel")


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
