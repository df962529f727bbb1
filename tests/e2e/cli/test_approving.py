"""Whoever approves in a terminal, or hears of a request by `hooks.notify`, gets all of the command and its rule."""

import json
import os
import pty
import subprocess
from contextlib import suppress

import pytest

from tests.support.rig import until
from tests.support.stage import ask, choices, stage_agent

RULE = "approvals.ask: git push"
SHORT = 'TOKEN="$(any command)" git push'
LONG = f'TOKEN="$(any command)" echo {"x" * 190_000}; git push the-end'


def asking(make_rig, command):
    rig = make_rig()
    hooks = {"notify": f"cat > {rig.root}/draft && mv {rig.root}/draft {rig.root}/told"}
    rig.configure({"agents": {"probe": stage_agent(rig)}, "approvals": {"ask": ["git push"]}, "hooks": hooks})
    rig.issue(1, ask(command), "wait never")
    rig.serve()
    until("the notification", (rig.root / "told").exists, 60)
    return rig


@pytest.mark.parametrize("command", [SHORT, LONG], ids=["short", "long"])
def test_each_view_has_the_whole_command_and_the_rule(make_rig, command):
    rig = asking(make_rig, command)

    (request,) = rig.state()["approvals"]
    assert (request["command"], request["rule"]) == (command, RULE)
    assert rig.http("/api/v1/issues/board-1/approvals")[1] == {"approvals": [request]}
    told = json.loads((rig.root / "told").read_text())
    assert (told["message"], told["rule"]) == (f"execute ({RULE}): {command}", RULE)
    summary = rig.run("list").stdout
    assert RULE in summary and (SHORT if command == SHORT else "more characters; see `lorenz why`]") in summary

    for arguments in (["why"], ["why", "BOARD-1"], ["logs", "BOARD-1"], ["approve", "BOARD-1"]):
        shown = rig.run(*arguments).stdout
        assert command in shown and RULE in shown, arguments
        assert "[REDACTED]" not in shown or arguments[0] == "logs"  # The prompt has the agent's script.
    until("the agent goes on", lambda: rig.events("waiting"), 60)
    assert choices(rig, "BOARD-1") == ["yes"]


def test_on_a_terminal_approve_shows_the_command_and_then_asks(make_rig):
    rig = asking(make_rig, SHORT)

    def answer(key):
        keyboard, device = pty.openpty()
        streams, shown = dict.fromkeys(("stdin", "stdout", "stderr"), device), b""
        with subprocess.Popen([rig.lorenz, "approve", "BOARD-1"], cwd=rig.root, env=rig.env, **streams) as command:
            os.close(device)
            with suppress(OSError):  # It has exited.
                while b"Approve it?" not in shown:
                    shown += os.read(keyboard, 4096)
                os.write(keyboard, key + b"\n")
        os.close(keyboard)
        assert SHORT in shown.decode() and "Approve it?" in shown.decode()
        return command.returncode

    assert answer(b"") == 1 and rig.state()["approvals"]
    assert answer(b"y") == 0
    until("the agent goes on", lambda: rig.events("waiting"), 60)
    assert choices(rig, "BOARD-1") == ["yes"]
